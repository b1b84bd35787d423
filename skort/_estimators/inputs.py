"""Validating `X` and `y` without copying `X`.

`validate_data` costs several times more than a small prediction or step. So a small
array that it would accept as it is skips it. All else, and every error, goes through.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from skort._fitting.call import is_finite

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_SMALL = 1 << 17


def check_X(estimator: Any, X: Any) -> Any:
    """Return a finite array of any numeric type and layout, or a CSR matrix."""
    if _is_plain(estimator, X):
        return X
    X = validate_data(estimator, X, reset=False, **_options(X))
    return _numeric(estimator, X)


def check_X_y(
    estimator: Any, X: Any, y: Any, *, reset: bool, multi_output: bool
) -> tuple[Any, np.ndarray]:
    """Return `X` as `check_X` does, and a dense `y`, flat if it has one column."""
    if not reset and _is_plain(estimator, X) and _is_plain_target(y, len(X)):
        return X, y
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


def _is_plain(estimator: Any, X: Any) -> bool:
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype.kind == "f"
        and 0 < X.size <= _SMALL
        and X.shape[1] == getattr(estimator, "n_features_in_", None)
        and not hasattr(estimator, "feature_names_in_")
        and is_finite(X)
    )


def _is_plain_target(y: Any, n_rows: int) -> bool:
    if type(y) is not np.ndarray or y.shape != (n_rows,):
        return False
    return y.dtype.kind in "biuU" or (y.dtype.kind == "f" and is_finite(y))
