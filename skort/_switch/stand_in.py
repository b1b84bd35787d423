"""One of skort's estimators, standing in for a scikit-learn model during one call.

It shares the model's arrays, and lives no longer than the call. So the model is all the
state that there is, and can be edited, copied and pickled as ever.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skort._estimators.inputs import FLOAT32, FLOAT64

FEATURES = "n_features_in_", "feature_names_in_"


class Declined(Exception):
    """scikit-learn must make this call. The message completes "because ..."."""


def stand_in(cls: type, model: Any, fitted: Iterable[str]) -> Any:
    """Return a `cls` with the model's parameters, and those of `fitted` that it has."""
    defaults, names, values = _parameters(cls)
    attributes, own = defaults.copy(), vars(model)
    attributes.update(zip(names, values(model)))
    for name in fitted:
        if name in own:
            attributes[name] = own[name]
    if model.random_state is None:  # named, it is wound back after a failed call
        attributes["random_state"] = check_random_state(None)
    estimator: Any = object.__new__(cls)
    estimator.__dict__ = attributes
    return estimator


@cache
def _parameters(cls: Any) -> tuple[dict[str, Any], list[str], Callable[[Any], Any]]:
    defaults, names = vars(cls()), cls._counterpart._get_param_names()
    if unknown := [name for name in names if name not in defaults]:
        raise Declined(f"skort does not know the parameter {unknown[0]}")
    return defaults, names, attrgetter(*names)


def require(model: Any, names: Iterable[str]) -> None:
    """Decline to go on from a model that was put together by hand."""
    for name in names:
        if name not in vars(model):
            raise Declined(f"it has weights but no {name}")


def hand_back(estimator: Any, model: Any, names: Iterable[str]) -> None:
    """Give the model those of these attributes that the stand-in has."""
    fitted, own = vars(estimator), vars(model)
    for name in (*FEATURES, "n_iter_", "t_", "engine_", *names):
        if name in fitted:
            own[name] = fitted[name]
    if "feature_names_in_" not in fitted:
        own.pop("feature_names_in_", None)


def overwrite(old: Sequence[Any], new: Sequence[np.ndarray]) -> bool:
    """Copy the new arrays into the old ones if all allow it, and say if they did."""
    for target, source in zip(old, new):
        is_alike = isinstance(target, np.ndarray) and target.shape == source.shape
        if not (is_alike and target.dtype == source.dtype and target.flags.writeable):
            return False
    for target, source in zip(old, new):
        target[...] = source  # numpy skips a view of the same memory
    return True


def training_dtype(X: Any) -> np.dtype:
    """Return the type to which scikit-learn converts `X` for training."""
    found = list(X.dtypes) if hasattr(X, "iloc") else [getattr(X, "dtype", None)]
    is_native = all(isinstance(dtype, np.dtype) and dtype.isnative for dtype in found)
    return FLOAT32 if is_native and np.result_type(*found) == FLOAT32 else FLOAT64
