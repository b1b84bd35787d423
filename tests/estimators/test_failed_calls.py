"""Calls that fail, are interrupted or diverge, in every estimator."""

import copy

import numpy as np
import pytest
from every_estimator import (
    NETWORKS,
    assert_same,
    data,
    every,
    make,
    partial_fit,
    weights,
)
from sklearn.exceptions import ConvergenceWarning

from skort._steps.trainer import Trainer


@every
def test_ctrl_c_undoes_a_partial_fit_and_reaches_the_caller(name, monkeypatch):
    model = make(name, random_state=np.random.RandomState(0))
    partial_fit(model, *data(name))
    twin = copy.deepcopy(model)

    def interrupted(*args, run=Trainer.run, **kwargs):
        run(*args, **kwargs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run", interrupted)
        partial_fit(model, *data(name))
    for each in (model, twin):
        partial_fit(each, *data(name))
    assert_same(weights(model), weights(twin))


@pytest.mark.filterwarnings("ignore:overflow")
def test_divergence_under_early_stopping_is_reported():
    X, y = data("ORTMLPRegressor")
    model = make("ORTMLPRegressor", solver="sgd", early_stopping=True, max_iter=30)
    with pytest.warns(ConvergenceWarning, match="Training diverged"):
        model.set_params(learning_rate_init=10.0).fit(X, 1e6 * y)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("name", [name for name in NETWORKS if "Classifier" in name])
@pytest.mark.parametrize("weight", [np.nan, -1.0])
def test_a_bad_class_weight_is_named(name, weight):
    X, y = data(name)
    with pytest.raises(ValueError, match="class_weight must hold finite"):
        make(name, class_weight={y[0]: weight}).fit(X, y)


@every
def test_a_bad_loss_set_after_the_fit_is_named(name):
    model = make(name).fit(*data(name)).set_params(loss="nope")
    with pytest.raises(ValueError, match="The 'loss' parameter"):
        model.loss_samples(*data(name))
