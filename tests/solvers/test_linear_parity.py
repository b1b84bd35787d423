"""skort's SGD is scikit-learn's, on both engines."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sweeps import sweep

from skort import ORTSGDClassifier, ORTSGDRegressor

pytestmark = pytest.mark.usefixtures("engine")

REGRESSION_LOSSES = [
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
]
MARGIN_LOSSES = ["hinge", "squared_hinge", "perceptron", "log_loss", "modified_huber"]
PENALTIES = ["l2", "l1", "elasticnet", None]
SCHEDULES = ["constant", "optimal", "invscaling", "adaptive"]
#: Regression, two classes and three.
TASKS = [0, 2, 3]


def make_data(n_classes, sparse=False):
    generator = np.random.default_rng(n_classes)
    X = 0.4 * generator.standard_normal((40, 6))
    X *= generator.random(X.shape) < 0.6
    X[7] = 0
    y = X @ [2, -3, 1, 0, 0, 0] + 0.5 + 0.3 * generator.standard_normal(len(X))
    if n_classes:
        y = y.argsort().argsort() * n_classes // len(y)
    return sp.csr_array(X) if sparse else X, y


def make_pair(n_classes, **params):
    params = {"alpha": 0.02, "max_iter": 25, "tol": 0.01, "random_state": 0} | params
    if n_classes:
        return ORTSGDClassifier(**params), SGDClassifier(**params)
    return ORTSGDRegressor(**params), SGDRegressor(**params)


def assert_same(ours, theirs):
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    for name in ("coef_", "intercept_"):
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), 0, 1e-8, strict=True
        )
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def check(n_classes, sparse=False, fit_params=None, **params):
    pair = make_pair(n_classes, **params)
    for model in pair:
        copies = {name: x.copy() for name, x in (fit_params or {}).items()}
        model.fit(*make_data(n_classes, sparse), **copies)
    assert_same(*pair)
    return pair


def schedule(name):
    # The first steps of "optimal" are of size alpha ** -0.25, and must not diverge.
    alpha = 0.5 if name == "optimal" else 0.02
    return {"learning_rate": name, "eta0": 0.05, "alpha": alpha}


@pytest.mark.parametrize(
    "n_classes, loss, penalty",
    sweep(
        [
            *product([0, 2], REGRESSION_LOSSES, PENALTIES),
            *product([2, 3], MARGIN_LOSSES, PENALTIES),
            *product([3], ["huber"], PENALTIES),
        ],
        3,
    ),
)
def test_every_loss_penalty_and_schedule(n_classes, loss, penalty):
    for name in SCHEDULES:
        check(n_classes, loss=loss, penalty=penalty, **schedule(name))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("n_classes", TASKS)
def test_passive_aggressive(n_classes, penalty):
    loss = "hinge" if n_classes else "epsilon_insensitive"
    for name in ("pa1", "pa2"):
        check(n_classes, loss=loss, penalty=penalty, learning_rate=name, eta0=0.3)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("n_classes", TASKS)
def test_average(n_classes, sparse):
    for average, penalty, name in product(
        [True, 55, 10_000], ["l2", None], ["invscaling", "adaptive"]
    ):
        check(n_classes, sparse, average=average, penalty=penalty, **schedule(name))


@pytest.mark.parametrize("name", ["pa1", "pa2"])
def test_average_of_passive_aggressive_steps(name):
    check(0, loss="epsilon_insensitive", learning_rate=name, eta0=0.3, average=True)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("n_classes", TASKS)
def test_sparse(n_classes, penalty):
    for name in SCHEDULES:
        check(n_classes, True, penalty=penalty, **schedule(name))


@pytest.mark.parametrize("name", ["pa1", "pa2"])
def test_sparse_passive_aggressive(name):
    check(3, True, learning_rate=name, eta0=0.3)


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize("n_classes", TASKS)
def test_sample_weight(n_classes, penalty):
    weight = np.random.default_rng(0).integers(4, size=40) / 2
    check(n_classes, fit_params={"sample_weight": weight}, penalty=penalty)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.3, 1: 2.0}, {1: 0.0}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weight(n_classes, class_weight):
    X, y = make_data(n_classes)
    y[:12] = 1
    weight = np.linspace(0.5, 2, len(y))
    pair = make_pair(n_classes, class_weight=class_weight, loss="log_loss")
    assert_same(*(model.fit(X, y, sample_weight=weight) for model in pair))


@pytest.mark.parametrize("n_classes", TASKS)
@pytest.mark.parametrize(
    "params",
    [
        {"fit_intercept": False},
        {"tol": None, "max_iter": 3},
        {"n_iter_no_change": 2},
        {"learning_rate": "invscaling", "power_t": 0.7, "eta0": 0.2},
        {"penalty": "elasticnet", "l1_ratio": 0.8},
        {"loss": "huber", "epsilon": 0.6},
        {"learning_rate": "constant", "eta0": 0.1, "alpha": 20},
    ],
    ids=str,
)
def test_other_parameters(n_classes, params):
    check(n_classes, **params)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("n_classes", TASKS)
def test_initial_weights_and_warm_start(n_classes, average):
    n_models = 3 if n_classes == 3 else 1
    initial = {
        "coef_init": np.linspace(-1, 1, 6 * n_models).reshape(n_models, 6),
        "intercept_init": np.full(n_models, 0.3),
    }
    pair = check(n_classes, fit_params=initial, warm_start=True, average=average)
    X, y = make_data(n_classes)
    for model in pair:
        model.set_params(alpha=0.05).fit(X[::-1], y[::-1])
    if n_classes or not average:  # SGDRegressor mixes the last fit's mean into this one
        assert_same(*pair)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "params", [{}, {"penalty": "l1"}, {"average": True}, {"average": 25}], ids=str
)
@pytest.mark.parametrize("n_classes", TASKS)
def test_stream(n_classes, params, sparse):
    X, y = make_data(n_classes, sparse)
    if n_classes and "average" in params:
        # Between calls, SGDClassifier loses the intercept that it averages.
        params = params | {"fit_intercept": False}
    pair = make_pair(n_classes, **params)
    for rows in (slice(0, 1), slice(1, 18), slice(18, 40), slice(0, 40)):
        for model in pair:
            classes = {"classes": np.unique(y)} if is_classifier(model) else {}
            model.partial_fit(X[rows], y[rows], **classes)
        assert_same(*pair)


@pytest.mark.parametrize("n_classes", TASKS)
def test_early_stopping_holds_out_the_same_rows(n_classes):
    # Without a penalty, scikit-learn too scores the true weights.
    params = {"early_stopping": True, "validation_fraction": 0.3, "penalty": None}
    ours, _ = check(n_classes, random_state=3, **params, **schedule("constant"))
    assert ours.n_iter_ < ours.max_iter


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions(n_classes, loss):
    ours, theirs = check(n_classes, loss=loss)
    X = 5 * make_data(n_classes)[0]
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    for method in ("decision_function", "predict_proba"):
        expected = getattr(theirs, method)(X)
        assert_allclose(getattr(ours, method)(X), expected, atol=1e-8, strict=True)
