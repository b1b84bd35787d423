"""Shortcuts past scikit-learn's checks, which cost more than a small call's work.

Each takes only what scikit-learn would accept without a warning, and gives its result.
For anything else it returns None, and the caller asks scikit-learn.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import get_pandas, get_polars

from skort._solvers.finite import is_finite

_MATRICES = np.ndarray, sp.csr_array, sp.csr_matrix
_POLARS_NUMBERS = {
    "Boolean",
    "Float32",
    "Float64",
    *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)),
}


def plain_table(X: Any) -> tuple[Any, list[str] | None]:
    """Return `X` as a matrix of numbers, finite or not, and its feature names."""
    names = None
    if type(X) not in _MATRICES:
        X, names = _frame(X)
    if X is None or X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
        return None, None
    return X, names


def plain_rows(estimator: Any, X: Any) -> Any:
    """Return the matrix of `plain_table`, if it has the features that `fit` saw."""
    X, names = plain_table(X)
    is_known = X is not None and has_fitted_names(estimator, names or range(X.shape[1]))
    return X if is_known else None


def has_fitted_names(estimator: Any, names: Sequence[Any]) -> bool:
    """Return whether a table's columns, named or numbered, are those that `fit` saw."""
    fitted = estimator.__dict__
    if (known := fitted.get("feature_names_in_")) is None:
        is_alike = type(names) is range
    else:
        is_alike = is_text(names) and np.asarray(known).tolist() == names
    return is_alike and len(names) == fitted.get("n_features_in_")


def has_finite_entries(X: Any) -> bool:
    return X.dtype.kind != "f" or is_finite(X if type(X) is np.ndarray else X.data)


def plain_target(y: Any, n_rows: int) -> np.ndarray | None:
    """Return `y` as a vector of finite numbers or of texts."""
    if type(y) is not np.ndarray:
        y = _series(y)
    if y is None or y.shape != (n_rows,):
        return None
    if y.dtype.kind == "O":
        return y if is_text(y) else None
    return y if y.dtype.kind in "biufU" and has_finite_entries(y) else None


def is_text(objects: Any) -> bool:
    return set(map(type, objects)) == {str}


def plain_r2(y: Any, predicted: Any) -> float | None:
    """Return `r2_score` of one output."""
    if (y := _paired(y, predicted)) is None or len(y) < 2:
        return None
    # For other pairs of types, versions of scikit-learn differ in how they round.
    if (dtype := predicted.dtype).char + y.dtype.char not in ("ff", "dd", "di", "dl"):
        return None
    with np.errstate(all="ignore"):
        y = y.astype(dtype, copy=False)
        error, spread = ((y - predicted) ** 2).sum(), ((y - y.mean()) ** 2).sum()
        score = 1 - error / spread
    return float(score) if np.isfinite(score + spread) else None


def plain_classes(y: np.ndarray) -> np.ndarray | None:
    """Return `unique_labels` of a vector, unless it may be a regression's target."""
    if y.ndim != 1 or (kind := y.dtype.kind) not in "biufUO":
        return None
    if kind == "O" and not is_text(y):
        return None
    labels = np.array(sorted(set(y)) if kind == "O" else list(np.unique(y)))
    if kind == "f" and not ((abs(labels) < 2**31) & (labels == labels.round())).all():
        return None
    return labels if 2 * len(labels) <= len(y) else None


def plain_accuracy(y: Any, predicted: Any) -> float | None:
    """Return `accuracy_score` of one label for each row."""
    if (y := _paired(y, predicted)) is None:
        return None
    true, found = plain_classes(y), plain_classes(predicted)
    if (
        true is None
        or found is None
        or ((true.dtype.kind == "U") != (found.dtype.kind == "U"))
    ):
        return None
    return float(np.count_nonzero(y == predicted) / len(y))


def _paired(y: Any, predicted: Any) -> np.ndarray | None:
    is_vector = type(predicted) is np.ndarray and predicted.ndim == 1
    return plain_target(y, len(predicted)) if is_vector else None


def _frame(X: Any) -> tuple[np.ndarray | None, list[str] | None]:
    if (pandas := get_pandas()) and type(X) is pandas.DataFrame:
        # `X.dtypes` takes longer than a prediction.
        blocks = getattr(getattr(X, "_mgr", None), "blocks", ())
        dtypes = [block.dtype for block in blocks]
        if dtypes and all(isinstance(x, np.dtype) and x.kind in "biuf" for x in dtypes):
            if type(X.columns) is pandas.RangeIndex:
                return X.to_numpy(np.result_type(*dtypes)), None
            if is_text(names := X.columns.tolist()) and len(set(names)) == len(names):
                return X.to_numpy(np.result_type(*dtypes)), names
    elif (polars := get_polars()) and type(X) is polars.DataFrame:
        kinds = {type(x).__name__ for x in X.dtypes}
        if kinds and kinds <= _POLARS_NUMBERS:
            return np.asarray(X), X.columns
    return None, None


def _series(y: Any) -> np.ndarray | None:
    if (pandas := get_pandas()) and type(y) is pandas.Series:
        array = y.to_numpy()
        # scikit-learn makes floats of booleans, and of numbers that could be missing.
        is_own_type = isinstance(y.dtype, np.dtype | pandas.CategoricalDtype)
        is_kept = array.dtype.kind == "O" or (is_own_type and array.dtype.kind != "b")
        return array if is_kept else None
    if (polars := get_polars()) and type(y) is polars.Series:
        is_known = type(y.dtype).__name__ in {*_POLARS_NUMBERS, "String"}
        return np.asarray(y) if is_known else None
    return None
