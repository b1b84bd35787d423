"""One small instance of each estimator, with data to suit it."""

import numpy as np
from graph_examples import dense
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import skort

X = np.random.default_rng(0).normal(size=(40, 3))
VALUES = np.sin(X[:, 0]) + X[:, 1]
CLASSES = X.argmax(axis=1)
KINDS = [
    f"{family}{task}"
    for family in ("MLP", "Graph", "SGD")
    for task in ("Regressor", "Classifier")
]
NETWORK_KINDS = KINDS[:4]


def make(kind, dtype=np.float64, **params):
    params = {"max_iter": 3, "batch_size": 16, "random_state": 0, **params}
    if kind.startswith("Graph"):
        params["model"] = dense(3, 3 if kind.endswith("Classifier") else 1, dtype)
    else:
        params["dtype"] = dtype
    if kind.startswith("MLP"):
        params["hidden_layer_sizes"] = (5,)
    return getattr(skort, f"ORT{kind}")(**params)


def target_of(est):
    return CLASSES if is_classifier(est) else VALUES


def fit(kind, **params):
    est = make(kind, **params)
    return est.fit(X, target_of(est))


def weights_of(est):
    """Return all weights in one vector."""
    if hasattr(est, "weights_"):
        arrays = est.weights_.values()
    elif hasattr(est, "coefs_"):
        arrays = est.coefs_ + est.intercepts_
    else:
        arrays = [est.coef_, est.intercept_]
    return np.concatenate([array.ravel() for array in arrays])


def assert_same_model(a, b, tolerance=1e-10):
    assert_allclose(weights_of(a), weights_of(b), rtol=tolerance, atol=tolerance)
