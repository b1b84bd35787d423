"""One way to make, train and read each of the six estimators."""

from functools import cache

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper
from sklearn.base import is_classifier

import skort

N_FEATURES = 4
REGRESSORS = ("ORTMLPRegressor", "ORTSGDRegressor", "ORTGraphRegressor")
CLASSIFIERS = ("ORTMLPClassifier", "ORTSGDClassifier", "ORTGraphClassifier")
NAMES = REGRESSORS + CLASSIFIERS
NETWORKS = tuple(name for name in NAMES if "SGD" not in name)

every = pytest.mark.parametrize("name", NAMES)


@cache
def graph(n_outputs, n_hidden=5):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        net (double[N, {N_FEATURES}] x) => (double[N, {n_outputs}] y) {{
            z = Gemm(x, w1, b1)
            h = Tanh(z)
            y = Gemm(h, w2, b2)
        }}"""
    )
    random = np.random.RandomState(0)
    shapes = [(N_FEATURES, n_hidden), n_hidden, (n_hidden, n_outputs), n_outputs]
    for name, shape in zip(("w1", "b1", "w2", "b2"), shapes):
        weight = numpy_helper.from_array(random.normal(0, 0.5, shape), name)
        model.graph.initializer.append(weight)
    return model.SerializeToString()


def make(name, n_outputs=None, n_hidden=5, cls=None, **params):
    """Return an estimator for `data(name)` that runs exactly `max_iter` epochs."""
    defaults = {"random_state": 0, "max_iter": 3, "batch_size": 8}
    if "SGD" in name:
        defaults.update(tol=None, learning_rate="constant", eta0=0.01)
    else:
        defaults.update(n_iter_no_change=np.inf, learning_rate_init=0.01)
    if "MLP" in name:
        defaults["hidden_layer_sizes"] = (n_hidden,)
    if "Graph" in name:
        defaults["model"] = graph(
            n_outputs or (1 if name in REGRESSORS else 3), n_hidden
        )
    return (cls or getattr(skort, name))(**defaults | params)


def rate_name(name):
    return "eta0" if "SGD" in name else "learning_rate_init"


def data(name, n_samples=45, seed=0):
    """`X` holds small whole numbers, which every numeric type represents exactly."""
    random = np.random.RandomState(seed)
    X = random.randint(0, 3, (n_samples, N_FEATURES)).astype(float)
    signal = X[:, :3] + 0.3 * random.normal(size=(n_samples, 3))
    return X, signal[:, 0] - signal[:, 1] if name in REGRESSORS else signal.argmax(
        axis=1
    )


def partial_fit(model, X, y, **arguments):
    if is_classifier(model) and not hasattr(model, "classes_"):
        arguments.setdefault("classes", [0, 1, 2])
    return model.partial_fit(X, y, **arguments)


def weights(model):
    """Return a copy of all the weights, as one vector."""
    if hasattr(model, "coefs_"):
        arrays = model.coefs_ + model.intercepts_
    elif hasattr(model, "coef_"):
        arrays = [model.coef_, model.intercept_]
    else:
        arrays = model.weights_.values()
    return np.concatenate([np.ravel(array) for array in arrays])


def answers(model, X):
    """Return the most informative of the model's predictions."""
    for method in ("predict_proba", "decision_function", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X)


def assert_same(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-12, strict=True)
