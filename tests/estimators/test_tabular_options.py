"""Monotonic constraints, refitting, and conformal intervals."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from flats import classifier, fitted, flats, regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

import skort
from skort._solvers import ensemble

X, Y = flats()


def default(**params):
    return skort.ORTTabularRegressor(n_estimators=3, random_state=0, **params)


def steps(predict, X, name, values):
    """Return how each row's prediction changes from one of the values to the next."""
    grid = X.loc[X.index.repeat(len(values))].assign(**{name: np.tile(values, len(X))})
    return np.diff(predict(grid).reshape(len(X), len(values), -1), axis=1)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (regressor(), Y),
        (regressor(hidden_layer_sizes=(), loss="poisson"), Y),
        (regressor(loss="quantile", quantile=[0.1, 0.9]), Y),
        (classifier(), Y > 1200),
    ],
)
def test_a_constraint_holds_for_every_row_also_against_the_data(model, y):
    signs = {"area": 1, "lift": -1, "rooms": -1, "listed": 1}
    model = pickle.loads(pickle.dumps(model.set_params(monotonic_cst=signs).fit(X, y)))
    predict = getattr(model, "predict_proba", model.predict)
    grids = {
        "area": np.r_[-np.inf, np.linspace(0, 200, 150), np.inf],
        "lift": [False, True],
        "rooms": np.linspace(0, 7, 30),
        "listed": pd.date_range("2020", "2024", periods=150),
    }
    for name, values in grids.items():
        found = steps(predict, flats(40, seed=1)[0], name, values)[:, :, -1]
        assert (signs[name] * found >= 0).all()
        assert name != "area" or (found.sum(axis=1) > 0).all()


def test_a_constraint_holds_in_the_export():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(500, 3)))
    y = np.sin(3 * x[0]) + x[0] - x[1] * x[2]
    x.columns = list("abc")
    model = regressor(monotonic_cst=[1, -1, 0]).fit(x, y)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())

    def served(x):
        return session.run(None, {"X": x.to_numpy()})[0][:, 0]

    assert_allclose(served(x), model.predict(x), atol=1e-5)
    for name, sign in ("a", 1), ("b", -1):
        assert (sign * steps(served, x[:50], name, np.linspace(-4, 4, 99)) >= 0).all()
    free = regressor().fit(x, y)
    assert steps(free.predict, x[:50], "a", np.linspace(-4, 4, 99)).min() < 0
    assert skort.to_onnx(model, x).graph.output


def test_a_true_constraint_costs_little():
    random = np.random.default_rng(0)
    x = random.uniform(size=(5000, 5))
    a, b, c, d, _ = x.T
    y = 4 * a * b - c**2 * (1 + 2 * d) + np.sin(6 * d) + random.normal(0, 0.3, 5000)
    signs = [1, 1, -1, 0, 0]
    free, bound = (
        root_mean_squared_error(y[1500:], m.fit(x[:1500], y[:1500]).predict(x[1500:]))
        for m in (default(), default(monotonic_cst=signs))
    )
    assert bound < 1.02 * free
    boosting = HistGradientBoostingRegressor(monotonic_cst=signs)
    with threadpool_limits(1):
        theirs = boosting.fit(x[:1500], y[:1500]).predict(x[1500:])
    assert bound < root_mean_squared_error(y[1500:], theirs)


def test_a_missing_value_is_not_constrained():
    x = np.tile([0, 1, 2, np.nan], 50)[:, None]
    model = default(monotonic_cst=[1]).fit(x, np.tile([0, 1, 2, 9], 50))
    assert_allclose(model.predict(x[:4]), [0, 1, 2, 9], atol=0.2)


def test_zeros_constrain_nothing():
    model = regressor(monotonic_cst=[0] * X.shape[1]).fit(X, Y)
    assert_array_equal(model.predict(X), fitted().predict(X))


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"district": 1}, "'district', which holds categories"),
        ({"size": 1}, r"unexpected feature names: \['size'\]"),
        ({"area": 2}, "must be either -1, 0 or 1"),
        ([1, 0], "has 7 features"),
        ({"area": 1}, "more than two classes"),
    ],
)
def test_a_bad_constraint_is_named(signs, message):
    y = np.digitize(Y, [900, 1700] if "classes" in message else [1200])
    with pytest.raises(ValueError, match=message):
        classifier(monotonic_cst=signs).fit(X, y)


def test_refitting_learns_the_latest_year():
    random = np.random.default_rng(0)
    days = pd.DataFrame({"day": pd.date_range("2015-01-01", periods=4 * 365)})
    years = days.index.to_numpy() / 365
    y = 1.3**years * (5 + np.sin(2 * np.pi * years)) + random.normal(0, 0.3, len(days))
    given = {"X_val": days[730:1095], "y_val": y[730:1095]}
    without, refitted, both = (
        root_mean_squared_error(y[1095:], model.predict(days[1095:]))
        for model in (
            default().fit(days[:730], y[:730], **given),
            default(refit=True).fit(days[:730], y[:730], **given),
            default(max_iter=32).fit(days[:1095], y[:1095]),
        )
    )
    assert refitted < min(0.7 * without, 1.1 * both)


def test_a_refit_trains_for_the_chosen_epochs_on_all_rows():
    new, y = flats(seed=1)
    given = {"X_val": new, "y_val": (y + Y.mean()) / 2}  # it gets worse on these
    curve = regressor(n_estimators=1).fit(X, Y, **given).validation_loss_curve_
    model = regressor(n_estimators=1, refit=True).fit(X, Y, **given)
    assert model.n_iter_ == 1 + np.argmin(curve) < len(curve)
    assert model.validation_loss_curve_ == curve[: model.n_iter_]
    total = model.predict(pd.concat([X, new])).sum()
    assert total == pytest.approx(Y.sum() + given["y_val"].sum())


@pytest.mark.parametrize("n_rows", [5, 400])
def test_a_refit_needs_no_given_rows(n_rows):
    model = regressor(refit=True, max_iter="auto").fit(X[:n_rows], Y[:n_rows])
    assert model.score(X[:n_rows], Y[:n_rows]) > 0.9


@pytest.mark.parametrize("block_bytes", [ensemble.BLOCK_BYTES, 100_000])
def test_a_refit_reads_the_given_rows_in_any_types(block_bytes, monkeypatch):
    monkeypatch.setattr(ensemble, "BLOCK_BYTES", block_bytes)
    old, (new, y) = X.assign(note=None), flats(200, seed=1)
    new = new.assign(district="harbour", note=np.arange(200) % 2)
    weight = np.r_[0, np.ones(199)]
    others = new.assign(listed=new["listed"].astype(str), rooms=new["rooms"].map(str))
    first, second = (
        regressor(refit=True).fit(old, Y, X_val=x, y_val=y, sample_weight_val=weight)
        for x in (new, pl.from_pandas(others))
    )
    assert_array_equal(first.predict(new), second.predict(new))
    assert first.columns_[3]["n_levels"] == 4
    assert first.columns_[-1]["kind"] == "numbers"


def test_refitted_quantiles_cover_new_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(9000, 3))
    y = x[:, 0] + random.normal(size=9000)
    model = default(loss="quantile", quantile=[0.05, 0.95], refit=True)
    model.fit(x[:1000], y[:1000], X_val=x[1000:3000], y_val=y[1000:3000])
    low, high = model.predict(x[3000:]).T
    assert 0.88 < np.mean((low <= y[3000:]) & (y[3000:] <= high)) < 0.93


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_mapie_takes_a_fitted_model_of_text_and_dates():
    regression = pytest.importorskip("mapie.regression")
    (calibration, y), (new, y_new) = flats(500, seed=1), flats(2000, seed=2)
    conformal = regression.SplitConformalRegressor(fitted(), confidence_level=0.9)
    centre, ends = conformal.conformalize(calibration, y).predict_interval(new)
    low, high = ends[:, :, 0].T
    assert_array_equal(centre, fitted().predict(new))
    assert 0.86 < np.mean((low <= y_new) & (y_new <= high)) < 0.94
    with pytest.raises(ValueError, match="held dates"):
        fitted().predict(np.ones((1, X.shape[1])))


@pytest.mark.parametrize("model", [regressor(), classifier()])
def test_they_show_nothing_that_they_lack(model):
    lacking = "warm_start device gradients early_stopping set_partial_fit_request"
    assert not [name for name in lacking.split() if hasattr(model, name)]
    assert hasattr(model, "set_fit_request")
    assert hasattr(skort.ORTMLPRegressor(), "set_partial_fit_request")
