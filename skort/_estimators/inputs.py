"""Validating `X` and `y` without copying `X`.

`validate_data` costs several times more than a small prediction or step. So an array
that it would accept as it is skips it. All else, and every error, goes through.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from skort._fitting.call import is_finite

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_PLAIN_TYPES = np.ndarray, sp.csr_array, sp.csr_matrix


def check_X(estimator: Any, X: Any) -> Any:
    """Return a finite array of any numeric type and layout, or a CSR matrix."""
    if _is_plain(estimator, X):
        return X
    _refuse_times(X, "X")
    X = validate_data(estimator, X, reset=False, **_options(X))
    return _numeric(estimator, X)


def check_X_y(
    estimator: Any, X: Any, y: Any, *, reset: bool, multi_output: bool
) -> tuple[Any, np.ndarray]:
    """Return `X` as `check_X` does, and a dense `y`, flat if it has one column."""
    if _is_plain(estimator, X, reset) and _is_plain_target(y, X.shape[0]):
        if reset:
            estimator.n_features_in_ = X.shape[1]
            vars(estimator).pop("feature_names_in_", None)
        return X, y
    _refuse_times(X, "X")
    if not is_classifier(estimator):
        _refuse_times(y, "y")
    X, y = validate_data(
        estimator, X, y, multi_output=multi_output, reset=reset, **_options(X)
    )
    if sp.issparse(y):
        y = y.toarray()
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    return _numeric(estimator, X), y


def float_type(dtype: np.dtype) -> np.dtype:
    """Return the native type that a model trained on such values has."""
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize == 4 else FLOAT64


def _options(X: Any) -> dict[str, Any]:
    """Leave arrays of numbers as they are. Lists, and digits as text, are converted."""
    is_text = isinstance(X, np.ndarray) and X.dtype.kind in "SU"
    convert = is_text or isinstance(X, list | tuple)
    return {"accept_sparse": "csr", "dtype": np.float64 if convert else "numeric"}


def _numeric(estimator: Any, X: Any) -> Any:
    if X.dtype.kind in "biuf":
        return X
    return check_array(X, dtype=np.float64, estimator=estimator, input_name="X")


def _refuse_times(values: Any, name: str) -> None:
    """numpy would read them as numbers, of an unknown unit, and NaT as -9.2e18."""
    if hasattr(values, "columns") and hasattr(values, "dtypes"):
        columns = [
            k for k, dtype in zip(values.columns, values.dtypes) if _is_time(dtype)
        ]
        found, name = bool(columns), f"{name}, in the columns {columns},"
    else:
        found = _is_time(getattr(values, "dtype", None))
        if isinstance(values, list | tuple) and values:
            first = values[0] if isinstance(values[0], list | tuple) else values[:1]
            found = any(_is_time(getattr(x, "dtype", None)) for x in first)
    if found:
        raise ValueError(
            f"{name} holds dates or durations. Turn them into numbers of a unit that "
            "you choose, such as days since a first date."
        )


def _is_time(dtype: Any) -> bool:
    """Take a type of numpy, pandas or polars."""
    is_temporal = getattr(dtype, "is_temporal", None)
    return is_temporal() if is_temporal else getattr(dtype, "kind", "") in ("m", "M")


def has_plain_form(estimator: Any, X: Any, reset: bool = False) -> bool:
    """Return whether `X` is valid as it is, provided that it is finite."""
    if type(X) not in _PLAIN_TYPES or X.ndim != 2 or X.dtype.kind != "f" or not X.size:
        return False
    fitted = estimator.__dict__
    return reset or (
        X.shape[1] == fitted.get("n_features_in_") and "feature_names_in_" not in fitted
    )


def _is_plain(estimator: Any, X: Any, reset: bool = False) -> bool:
    if not has_plain_form(estimator, X, reset):
        return False
    return is_finite(X if type(X) is np.ndarray else X.data)


def _is_plain_target(y: Any, n_rows: int) -> bool:
    if type(y) is not np.ndarray or y.shape != (n_rows,):
        return False
    return y.dtype.kind in "biuU" or (y.dtype.kind == "f" and is_finite(y))
