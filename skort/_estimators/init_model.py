"""Checking the fitted model that `init=` names."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

#: What the estimator has learnt from the data by the time that it reads `init`.
_LEARNT = ("n_features_in_", "feature_names_in_", "classes_", "out_activation_")


def checked_init(estimator: Any, families: tuple[type, ...]) -> Any:
    """Return `estimator.init`, unwrapped, once it is known to suit the data."""
    model = estimator.init
    while isinstance(model, FrozenEstimator):
        model = model.estimator
    same_task = isinstance(model, families) and (
        is_classifier(model) == is_classifier(estimator)
    )
    if not same_task:
        hint = " Pass its last step." if isinstance(model, Pipeline) else ""
        raise TypeError(
            "init must be a fitted model of the same kind as "
            f"{type(estimator).__name__}, from scikit-learn or skort. Got a "
            f"{type(model).__name__}.{hint}"
        )
    if getattr(model, "init", None) is estimator.init:  # `estimator` is its draft
        raise ValueError(
            "init must be another model. To go on from an estimator's own weights, use "
            "warm_start=True."
        )
    if getattr(model, estimator._weights_attribute, None) is None:
        raise ValueError(
            "init is not fitted. A search clones the values in its parameter grid, "
            "which unfits them: there, wrap the fitted model in "
            "sklearn.frozen.FrozenEstimator."
        )
    for name in _LEARNT:
        if hasattr(model, name) and hasattr(estimator, name):
            require_equal(name, getattr(model, name), getattr(estimator, name))
    return model


def require_equal(what: str, of_init: Any, of_estimator: Any) -> None:
    if not np.array_equal(of_init, of_estimator):
        raise ValueError(
            f"init must have the same features and architecture as the model being "
            f"fitted, but its {what} is {of_init!r}, not {of_estimator!r}."
        )
