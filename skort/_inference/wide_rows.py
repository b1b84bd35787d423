"""Predicting several classes for a few sparse rows, without a pass over all weights.

The engines take a row of weights for each feature, and `coef_` has one for each class.
"""

from __future__ import annotations

from typing import Any

import numpy as np

#: Widths are powers of two from this one on, so that calls share a compiled program.
_MIN_WIDTH = 1 << 12


def by_entry(X: Any, coef: Any) -> tuple[Any, np.ndarray] | None:
    """Return `X` and `coef` with a column for each stored entry, if that is less."""
    if type(coef) is not np.ndarray or coef.shape[1:] != X.shape[1:] or len(coef) < 2:
        return None
    n, width = X.nnz, max(1 << int(X.nnz).bit_length(), _MIN_WIDTH)
    if 4 * width > X.shape[1]:
        return None
    columns = np.zeros(width, np.intp)
    columns[:n] = X.indices[:n]
    if columns.min() < 0 or columns.max() >= X.shape[1]:
        return None  # the engine refuses it
    parts = X.data[:n], np.arange(n, dtype=np.int32), X.indptr
    return type(X)(parts, shape=(X.shape[0], width)), coef.take(columns, axis=1)
