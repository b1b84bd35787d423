"""Data, and the comparison of skort's MLPs with scikit-learn's."""

import numpy as np
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neural_network import MLPClassifier, MLPRegressor

from skort import ORTMLPClassifier, ORTMLPRegressor

REGRESSION_TASKS = ("regression", "multioutput", "counts")
TASKS = (*REGRESSION_TASKS, "binary", "multiclass", "multilabel")
HISTORY = (
    *("loss_", "loss_curve_", "best_loss_"),
    *("validation_scores_", "best_validation_score_"),
)
# scikit-learn 1.8's MLP fails on text labels with early stopping.
YES, NO = (9, 4) if sklearn.__version__.startswith("1.8.") else ("yes", "no")
FACTS = ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_")


def make_target(task, X, seed=0):
    random = np.random.RandomState(seed)
    signal = X @ random.normal(size=(X.shape[1], 3))
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
    signal += 0.3 * random.normal(size=signal.shape)
    return {
        "regression": signal[:, 0] + np.sin(2 * signal[:, 1]),
        "multioutput": signal,
        "counts": random.poisson(np.exp(0.5 * signal[:, 0])).astype(float),
        "binary": np.where(signal[:, 0] > 0.3, YES, NO),
        "multiclass": 10 * signal.argmax(axis=1) - 3,
        "multilabel": (signal > 0).astype(int),
    }[task]


def make_data(task, n_samples=103, n_features=6, seed=0):
    X = np.random.RandomState(seed + 1).normal(size=(n_samples, n_features))
    return X, make_target(task, X, seed)


def make_weights(n_samples, seed=0):
    return np.random.RandomState(seed).uniform(0.1, 3, n_samples)


def twins(task, **params):
    """Return skort's estimator and scikit-learn's, with the same parameters."""
    params = {"hidden_layer_sizes": (7, 5), "max_iter": 20, "random_state": 0, **params}
    if task == "counts":
        params["loss"] = "poisson"
    if task in REGRESSION_TASKS:
        return ORTMLPRegressor(**params), MLPRegressor(**params)
    return ORTMLPClassifier(**params), MLPClassifier(**params)


def public_attributes(model):
    return {name for name in vars(model) if name.endswith("_") and name[0] != "_"}


def assert_same_weights(ours, theirs, atol=1e-6):
    pairs = zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    )
    for mine, expected in pairs:
        assert_allclose(mine, expected, rtol=0, atol=atol, strict=True)


def assert_same_model(ours, theirs, X, atol=1e-6):
    assert_same_weights(ours, theirs, atol)
    added = (
        {"engine_"} if ours.solver == "lbfgs" else {"engine_", "validation_loss_curve_"}
    )
    assert public_attributes(ours) == public_attributes(theirs) | added
    for name in FACTS:
        assert getattr(ours, name) == getattr(theirs, name), name
    for name in HISTORY:
        if (expected := getattr(theirs, name, None)) is None:
            assert getattr(ours, name, None) is None, name
        else:
            assert_allclose(getattr(ours, name), expected, 0, atol, err_msg=name)
    if hasattr(theirs, "classes_"):
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
        method = "predict_proba"
    else:
        method = "predict"
    mine, expected = (getattr(model, method)(X) for model in (ours, theirs))
    assert_allclose(mine, expected, rtol=0, atol=atol, strict=True)
