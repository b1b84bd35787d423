"""Checking the fitted model that `init=` names."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator


def checked_init(estimator: Any, families: tuple[type, ...]) -> Any:
    """Return `estimator.init`, unwrapped, once it is known to suit the data."""
    model = estimator.init
    while isinstance(model, FrozenEstimator):
        model = model.estimator
    name = type(estimator).__name__
    if not isinstance(model, families) or is_classifier(model) != is_classifier(
        estimator
    ):
        raise TypeError(
            f"init must be a fitted model of the same kind as {name}, from scikit-learn "
            f"or skort. Got a {type(model).__name__}."
        )
    if not hasattr(model, estimator._weights_attribute):
        raise ValueError(
            "init is not fitted. A search clones the values in its parameter grid, which "
            "unfits them: there, wrap the model in sklearn.frozen.FrozenEstimator."
        )
    for attribute in (
        "n_features_in_",
        "feature_names_in_",
        "classes_",
        "out_activation_",
    ):
        if hasattr(model, attribute) and hasattr(estimator, attribute):
            require_equal(
                attribute, getattr(model, attribute), getattr(estimator, attribute)
            )
    return model


def require_equal(what: str, of_init: Any, of_estimator: Any) -> None:
    if not np.array_equal(of_init, of_estimator):
        raise ValueError(
            f"init must have the same features and architecture as the model being "
            f"fitted, but its {what} is {of_init!r}, not {of_estimator!r}."
        )
