import copy
import pickle

import every_estimator
import numpy as np
import pytest
from graph_examples import parse
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import clone
from small_fits import CLASSES, KINDS, VALUES, X, assert_same_model, fit, make

import skort
from skort import ops
from skort._runtime.session import Session


def squared_error(y_true, raw_prediction):
    return (raw_prediction - y_true) ** 2 / 2


def softmax_loss(y_true, raw_prediction):
    return -y_true * ops.log_softmax(raw_prediction)


def logistic_loss(y_true, raw_prediction):
    return ops.softplus(raw_prediction) - y_true * raw_prediction


def twin_of_builtin(kind):
    if kind.endswith("Regressor"):
        return "squared_error", squared_error
    return "log_loss", logistic_loss if kind.startswith("SGD") else softmax_loss


@pytest.mark.parametrize("kind", KINDS)
def test_loss_equal_to_a_builtin_gives_the_same_model(kind):
    builtin, custom = (fit(kind, loss=loss) for loss in twin_of_builtin(kind))
    assert_same_model(custom, builtin)
    assert_allclose(custom.loss_curve_, builtin.loss_curve_)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_custom_loss_with_several_outputs_and_sample_weight(solver):
    builtin, custom = (
        make("MLPRegressor", loss=loss, solver=solver).fit(X, X[:, :2], CLASSES)
        for loss in ("squared_error", squared_error)
    )
    assert_same_model(custom, builtin)
    assert custom.loss_ == pytest.approx(builtin.loss_)


def test_binary_classifier_gives_one_logit_and_indicators():
    labels = np.where(VALUES > 0, "yes", "no")
    builtin, custom = (
        make("MLPClassifier", loss=loss).fit(X, labels)
        for loss in ("log_loss", logistic_loss)
    )
    assert_same_model(custom, builtin)


class numpy_ops:
    abs, clip, exp, log, sign, sqrt = np.abs, np.clip, np.exp, np.log, np.sign, np.sqrt
    maximum, minimum, square, tanh = np.maximum, np.minimum, np.square, np.tanh
    mean, sum, where = np.mean, np.sum, np.where
    ones_like, zeros_like, sigmoid = np.ones_like, np.zeros_like, special.expit

    def relu(x):
        return np.maximum(x, 0)

    def softplus(x):
        return np.logaddexp(x, 0)

    def softmax(x):
        return special.softmax(x, axis=-1)

    def log_softmax(x):
        return special.log_softmax(x, axis=-1)


FORMULAS = {
    "smooth": lambda m, y, p: m.exp(-p) + m.log(1 + m.square(p - y)) + m.tanh(p) * y,
    "roots": lambda m, y, p: m.sqrt(1 + p**2) + m.abs(p - y) ** 1.5 + 2**p - m.log(2),
    "logistic": lambda m, y, p: m.sigmoid(p) * y + m.softplus(-p) + m.relu(p - y),
    "softmax": lambda m, y, p: y * m.log_softmax(p) + m.softmax(p) ** 2,
    "bounds": lambda m, y, p: m.maximum(p, y) - m.minimum(0, p) + m.clip(p, -1, y**2),
    "where": lambda m, y, p: m.where((p > y) & ~(y < 0) | (p <= -1), 3 * p, p * p),
    "masks": lambda m, y, p: (p > y) * p + m.sign(y) * p * (y != 0),
    "arrays": lambda m, y, p: np.array([1, 5]) * (p - y) ** 2 / np.float32(2),
    "by_row": lambda m, y, p: (p - m.mean(p * y, axis=1, keepdims=True)) ** 2,
    "fills": lambda m, y, p: m.sum(p * p, axis=-1, keepdims=True) * m.ones_like(y),
    "choice": lambda m, y, p: m.where(p > y, 0.2, 0.8) * abs(p - y) + m.zeros_like(p),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_functions_of_ops_have_numpys_values_and_slopes(name, dtype):
    formula, rows, targets = FORMULAS[name], X[:, :2], X[::-1, 1:]
    kind = "float" if dtype == np.float32 else "double"
    model = parse(
        f"f ({kind}[N, 2] x) => ({kind}[N, 2] y) {{ y = Add(x, b) }}",
        b=np.zeros(2, dtype),
    )
    est = skort.ORTGraphRegressor(
        model,
        loss=lambda y, p: formula(ops, y, p),
        solver="sgd",
        momentum=0,
        learning_rate_init=1,
    ).partial_fit(rows, targets)

    def total(b):
        return formula(numpy_ops, targets, rows + b).sum(axis=1).mean()

    slopes = [(total(step) - total(-step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_allclose(-est.weights_["b"], slopes, atol=1e-5)
    assert_allclose(est.loss_, total(0) / 2, rtol=0, atol=10 * np.finfo(dtype).eps)


@pytest.mark.parametrize("kind", ["MLPRegressor", "GraphClassifier", "SGDRegressor"])
@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda y, p: np.exp(p - y), TypeError, "skort.ops"),
        (lambda y, p: np.where(p > y, p, y), TypeError, "skort.ops"),
        (lambda y, p: p if p > y else y, TypeError, "skort.ops.where"),
        (lambda y, p: (p - y).mean(), TypeError, "skort.ops"),
        (lambda y, p: p[:, 0], TypeError, "skort.ops"),
        (lambda p: p, TypeError, r"take \(y_true, raw_prediction\)"),
        (lambda y, p: ops.mean((p - y) ** 2), ValueError, "a value per entry"),
        (lambda y, p: y**2, ValueError, "does not depend on raw_prediction"),
        (lambda y, p: None, ValueError, "does not depend on raw_prediction"),
        (lambda y, p: p > y, ValueError, "gradient of zero everywhere"),
    ],
)
def test_faulty_loss_names_the_cause(kind, loss, error, message):
    with pytest.raises(error, match=message):
        fit(kind, loss=loss)


@pytest.mark.parametrize("kind", KINDS)
def test_module_level_loss_pickles_and_a_lambda_names_the_remedy(kind):
    loss = twin_of_builtin(kind)[1]
    est = fit(kind, loss=loss)
    loaded = pickle.loads(pickle.dumps(est))
    assert_same_model(loaded.partial_fit(X, CLASSES), est.partial_fit(X, CLASSES))

    est.set_params(loss=lambda y, p: loss(y, p))
    with pytest.raises(
        (pickle.PicklingError, AttributeError), match="define it at module level"
    ):
        pickle.dumps(est)
    assert_same_model(copy.deepcopy(est), loaded)
    assert clone(est).loss is est.loss


@pytest.mark.parametrize("kind", ["MLPRegressor", "SGDRegressor"])
def test_cache_is_keyed_by_what_was_traced(kind, monkeypatch):
    def scaled(y, p):
        return factor * (p - y) ** 2

    factor = 0.25
    quarter = fit(kind, loss=scaled)
    factor = 0.5
    assert_same_model(fit(kind, loss=scaled), fit(kind))
    assert not np.allclose(quarter.predict(X), fit(kind).predict(X), rtol=1e-9, atol=0)

    monkeypatch.setattr(Session, "__init__", lambda *_: pytest.fail("Not cached."))
    assert_same_model(fit(kind, loss=lambda y, p: 0.25 * (p - y) ** 2), quarter, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_loss_samples(kind):
    builtin, custom = twin_of_builtin(kind)
    est = fit(kind, loss=builtin, alpha=0.1)
    if kind.endswith("Regressor"):
        target, expected = VALUES, (est.predict(X) - VALUES) ** 2 / 2
    elif kind.startswith("SGD"):
        margins = (2 * np.eye(3)[CLASSES] - 1) * est.decision_function(X)
        target, expected = CLASSES, np.logaddexp(0, -margins).sum(axis=1)
    else:
        target, expected = CLASSES, -np.log(est.predict_proba(X)[range(40), CLASSES])
    weight = np.arange(len(X))
    assert_allclose(est.loss_samples(X, target), expected, atol=1e-12, strict=True)
    assert_allclose(est.loss_samples(X, target, weight), expected * weight, atol=1e-12)
    est.set_params(loss=custom)
    assert_allclose(est.loss_samples(X, target), expected, atol=1e-12)


@pytest.mark.parametrize("undefined", [ops.log, lambda y: ops.sign(ops.log(y))])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, {}) for name in every_estimator.NAMES),
        ("ORTMLPRegressor", {"solver": "lbfgs"}),
        ("ORTMLPRegressor", {"early_stopping": True}),
        ("ORTSGDRegressor", {"batch_size": 1, "early_stopping": True}),
    ],
)
def test_a_loss_of_nan_is_an_error(name, params, undefined, engine):
    """Its gradient is finite, so the weights give no sign of it."""

    def loss(y_true, raw):
        return (raw - y_true) ** 2 + undefined(y_true - 0.5)

    model = every_estimator.make(name, loss=loss, **params)
    with pytest.raises(ValueError, match="The loss is NaN"):
        model.fit(*every_estimator.data(name))


@pytest.mark.parametrize("axis", [None, 0, -2])
def test_a_loss_that_mixes_rows_is_refused(axis):
    def loss(y_true, raw):
        return (raw - y_true) ** 2 / ops.mean(y_true**2, axis, keepdims=True)

    model = every_estimator.make("ORTMLPRegressor", loss=loss)
    with pytest.raises(ValueError, match="averages over rows"):
        model.fit(*every_estimator.data("ORTMLPRegressor"))
