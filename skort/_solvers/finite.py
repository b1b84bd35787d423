"""Checking numbers for NaN and infinity, quickly and without a copy."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

_SMALL = 1 << 14


def refuse_undefined_loss(loss: float | None) -> None:
    if loss is not None and math.isnan(loss):
        raise ValueError(
            "The loss is NaN. Check that it is defined for every target and "
            "prediction, or try scaling X and y."
        )


def is_finite(array: np.ndarray) -> bool:
    if array.size <= _SMALL:
        return np.count_nonzero(np.isfinite(array)) == array.size  # faster than all()
    # A sum takes no memory. Only if it is not finite may it have overflowed.
    total = np.einsum(array, range(array.ndim), ())
    return bool(np.isfinite(total) or np.isfinite([array.min(), array.max()]).all())


def are_finite(arrays: Sequence[np.ndarray]) -> bool:
    if sum([array.size for array in arrays]) <= _SMALL:
        return is_finite(np.concatenate(arrays, axis=None))
    return all(map(is_finite, arrays))
