"""Values that are no plain numbers, or are at the ends of a type's range."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_estimator import REGRESSORS, data, every, make, partial_fit

TIMES = pytest.mark.parametrize("kind", ["datetime64[ms]", "timedelta64[ms]"])


@every
@TIMES
def test_dates_and_durations_in_X(name, kind):
    X, y = data(name)
    model, times = make(name).fit(X, y), X.astype(int).astype(kind)
    columns = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "when": times[:, 3]}
    for bad in (times, list(times), pd.DataFrame(columns), pl.DataFrame(columns)):
        where = r", in the columns \['when'\]," * hasattr(bad, "columns")
        with pytest.raises(ValueError, match=f"X{where} holds dates or durations"):
            model.fit(bad, y)
        with pytest.raises(ValueError, match=f"X{where} holds dates or durations"):
            model.predict(bad)


@pytest.mark.parametrize("name", REGRESSORS)
@TIMES
def test_dates_and_durations_in_y(name, kind):
    X, y = data(name)
    times = y.astype(int).astype(kind)
    for bad in (times, list(times), pd.Series(times), pl.Series(times)):
        with pytest.raises(ValueError, match="y holds dates or durations"):
            make(name).fit(X, bad)


def test_overflowing_moments_are_an_error(engine):
    X, y = data("ORTMLPRegressor")
    model = make("ORTMLPRegressor", dtype="float32").partial_fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"scaling|preprocessed"):
        model.partial_fit(1e12 * X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", REGRESSORS)
def test_an_infinite_loss_is_an_error(name, engine):
    X, y = data(name)
    model = make(name, **{} if "SGD" in name else {"solver": "sgd"}).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"infinite|non-finite|overflow"):
        model.partial_fit(X[:8], 1e160 * y[:8])
    assert pickle.dumps(model) == before


@every
def test_weights_that_sum_to_zero(name):
    X, y = data(name)
    with pytest.raises(ValueError, match="weights sum to zero"):
        make(name).fit(X, y, sample_weight=np.arange(45) - 22)
    if "Graph" not in name:
        with pytest.raises(ValueError, match="weights sum to zero in float32"):
            make(name, dtype="float32").fit(X, y, sample_weight=np.full(45, 1e-60))


@every
def test_denormal_values_under_a_strict_error_state(name):
    X, y = data(name)
    X[0] = 1e-42
    model = make(name, **{} if "Graph" in name else {"dtype": "float32"})
    with np.errstate(all="raise"):
        assert len(partial_fit(model.fit(X, y), X, y).predict(X)) == len(X)


def test_early_stopping_has_nothing_to_keep_after_an_infinite_first_loss():
    X, y = data("ORTMLPRegressor")
    model = make("ORTMLPRegressor", early_stopping=True, dtype="float32")
    with pytest.raises(ValueError, match="loss became infinite"):
        model.fit(X, y * 1e20)
