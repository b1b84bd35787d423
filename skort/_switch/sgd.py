"""`SGDRegressor` and `SGDClassifier` under the switch."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import compute_class_weight

from skort._estimators.public.sgd import ORTSGDClassifier, ORTSGDRegressor
from skort._solvers.linear import LinearSolver
from skort._switch.stand_in import (
    FEATURES,
    Declined,
    hand_back,
    overwrite,
    require,
    stand_in,
    training_dtype,
)

_WEIGHTS = "coef_", "intercept_"
_MODEL = *FEATURES, *_WEIGHTS, "classes_", "t_"
#: The table `loss_functions` as scikit-learn ships it, with the classes by name.
_LOSSES = {
    "hinge": ("Hinge", 1.0),
    "squared_hinge": ("SquaredHinge", 1.0),
    "perceptron": ("Hinge", 0.0),
    "log_loss": ("CyHalfBinomialLoss",),
    "modified_huber": ("ModifiedHuber",),
    "squared_error": ("CyHalfSquaredError",),
    "huber": ("CyHuberLoss", 0.1),
    "epsilon_insensitive": ("EpsilonInsensitive", 0.1),
    "squared_epsilon_insensitive": ("SquaredEpsilonInsensitive", 0.1),
}


class _AsScikitLearn:
    #: Whether this call may write into the `coef_` that it starts from.
    _overwrites = False

    def _solver(self, *args: Any, **kwargs: Any) -> LinearSolver:
        solver = super()._solver(*args, **kwargs)  # type: ignore[misc]
        solver.survives_interrupt, solver.overwrites_start = False, self._overwrites
        return solver


# Warnings name these classes.
class SGDRegressor(_AsScikitLearn, ORTSGDRegressor):
    pass


class SGDClassifier(_AsScikitLearn, ORTSGDClassifier):
    pass


def decision_function(cls: type, model: Any, X: Any) -> np.ndarray:
    _check_weights(cls, model)
    estimator = stand_in(cls, model, _MODEL)
    scores = (
        estimator.predict if cls is SGDRegressor else estimator.decision_function
    )(X)
    return scores.astype(np.result_type(scores, model.intercept_), copy=False)


def fit(
    cls: type,
    model: Any,
    X: Any,
    y: Any,
    *,
    coef_init: Any,
    intercept_init: Any,
    sample_weight: Any,
    **settings: Any,
) -> None:
    is_warm = model.warm_start and getattr(model, "coef_", None) is not None
    _check_settings(cls, model, y, **settings)
    is_given = coef_init is not None or intercept_init is not None
    if model.average and (is_warm or is_given):
        raise Declined("it has average, and starts from given weights")
    if is_warm:
        _check_weights(cls, model)
    if is_warm and cls is SGDRegressor:  # which then ignores `coef_init`
        estimator, coef_init, intercept_init = stand_in(cls, model, _MODEL), None, None
    else:
        estimator = stand_in(cls, model, [])
        estimator.dtype = training_dtype(X)
        if is_warm:  # a classifier takes only the weights along, not the classes
            is_warm = coef_init is None
            coef_init = model.coef_ if is_warm else coef_init
            if intercept_init is None:
                intercept_init = model.intercept_
    estimator.fit(X, y, coef_init, intercept_init, sample_weight)
    _hand_back(estimator, model, y, is_warm)


def partial_fit(
    cls: type,
    model: Any,
    X: Any,
    y: Any,
    alpha: float,
    *,
    max_iter: int,
    coef_init: Any,
    intercept_init: Any,
    sample_weight: Any,
    classes: Any = None,
    **settings: Any,
) -> None:
    _check_settings(cls, model, y, alpha, **settings)
    if max_iter != 1 or coef_init is not None or intercept_init is not None:
        raise Declined("its private _partial_fit was called directly")
    if resumes := getattr(model, "coef_", None) is not None:
        _check_weights(cls, model)
        estimator = stand_in(cls, model, _MODEL)
        if model.average:
            estimator._averaging = _averaging(cls, model)
        else:
            estimator._overwrites = model.coef_.flags.writeable
    elif hasattr(model, "classes_") or hasattr(model, "t_"):
        raise Declined("it has some fitted attributes, but no coef_")
    else:
        estimator = stand_in(cls, model, [])
        estimator.dtype = training_dtype(X)
    labels = {"classes": classes} if cls is SGDClassifier else {}
    estimator.partial_fit(X, y, sample_weight=sample_weight, **labels)
    _hand_back(estimator, model, y, resumes)


def _check_settings(
    cls: type, model: Any, y: Any, alpha: float, loss: str, learning_rate: str
) -> None:
    if (alpha, loss, learning_rate) != (model.alpha, model.loss, model.learning_rate):
        raise Declined("a private method was called with other settings than its own")
    function, *arguments = model.loss_functions[loss]
    if (function.__name__, *arguments) != _LOSSES[loss] or not _is_theirs(function):
        raise Declined("its loss_functions are not scikit-learn's")
    if model.early_stopping:
        raise Declined("it has early_stopping")
    if model.power_t < 0:
        raise Declined("its power_t is negative")
    if model.average and model.penalty in ("l1", "elasticnet"):
        raise Declined("it has average with an L1 penalty")
    if model.average > 1 and learning_rate == "pa1":
        raise Declined("it has a late average with learning_rate='pa1'")
    if cls is SGDClassifier and model.average > 1 and model.average > len(y):
        raise Declined("its average starts after the first epoch")


def _is_theirs(loss: type) -> bool:
    return loss.__module__.partition(".")[0] in ("sklearn", "_loss")


def _check_weights(cls: type, model: Any) -> None:
    require(model, (*_WEIGHTS, "n_features_in_"))
    if cls is SGDClassifier:
        require(model, ["classes_"])
    if not all(type(getattr(model, name)) is np.ndarray for name in _WEIGHTS):
        raise Declined("coef_ or intercept_ is not a plain array")


def _averaging(cls: type, model: Any) -> dict[str, np.ndarray]:
    """Return the iterate behind an averaged model, as skort's estimators keep it."""
    if cls is SGDClassifier:
        raise Declined("it is a classifier with average that trains on")
    require(model, ["t_", "_standard_coef", "_average_coef"])
    shown = "_average" if model.average <= model.t_ - 1 else "_standard"
    coef, intercept = (getattr(model, f"{shown}_{x}") for x in ("coef", "intercept"))
    if model.coef_ is not coef or not np.array_equal(model.intercept_, intercept):
        raise Declined("it has average, and that or its weights were changed")
    return {
        "coef": model._standard_coef,
        "intercept": model._standard_intercept.astype(coef.dtype),
        "average_coef": coef,
        "average_intercept": intercept.astype(coef.dtype),
    }


def _hand_back(estimator: Any, model: Any, y: Any, in_place: bool) -> None:
    hand_back(estimator, model, ["classes_"])
    is_classifier = isinstance(estimator, SGDClassifier)
    if is_classifier:
        model._loss_function_ = model._get_loss_function(model.loss)
        model._expanded_class_weight = _class_weights(model, y)
    if model.average:
        _hand_back_averaged(estimator, model, is_classifier, in_place)
        return
    if not (in_place and overwrite([model.coef_], [estimator.coef_])):
        model.coef_ = estimator.coef_
    if estimator.intercept_.size == 1:  # scikit-learn makes it anew, from a float
        model.intercept_ = estimator.intercept_.astype(np.float64)
    elif not (in_place and overwrite([model.intercept_], [estimator.intercept_])):
        model.intercept_ = estimator.intercept_


def _class_weights(model: Any, y: Any) -> np.ndarray:
    if model.class_weight is None:
        return np.ones(len(model.classes_))
    return compute_class_weight(
        model.class_weight, classes=model.classes_, y=np.ravel(y)
    )


def _hand_back_averaged(
    estimator: Any, model: Any, is_classifier: bool, in_place: bool
) -> None:
    """Set the iterate and the mean. `coef_` is the one or the other, not a copy."""
    has_started, state = model.average <= model.t_ - 1, estimator._averaging
    coefs = [state["coef"], state["average_coef"]]
    intercepts = [state["intercept"], state["average_intercept"]]
    if not has_started:
        coefs[1], intercepts[1] = np.zeros_like(coefs[1]), np.zeros_like(intercepts[1])
    if not is_classifier:
        intercepts = [intercept.astype(np.float64) for intercept in intercepts]
    elif len(model.classes_) == 2:
        coefs = [coef.ravel() for coef in coefs]
        if has_started:  # scikit-learn does not store this iterate
            intercepts[0] = np.zeros_like(intercepts[0])
    if not (in_place and overwrite([model._standard_coef, model._average_coef], coefs)):
        model._standard_coef, model._average_coef = coefs
    model._standard_intercept, model._average_intercept = intercepts
    coef = model._average_coef if has_started else model._standard_coef
    model.coef_ = np.atleast_2d(coef) if is_classifier else coef
    intercept = intercepts[1 if has_started else 0]
    # A classifier's next `partial_fit` writes to the private array through this name.
    model.intercept_ = intercept if is_classifier else intercept.copy()
