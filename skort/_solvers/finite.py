"""Checking numbers for NaN and infinity, quickly and without a copy."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

#: BLAS is the quickest way to a sum this short, and starts no threads for it.
_SMALL = 1 << 13


def refuse_undefined_loss(loss: float | None) -> None:
    if loss is not None and math.isnan(loss):
        raise ValueError(
            "The loss is NaN. Check that it is defined for every target and "
            "prediction, or try scaling X and y."
        )


def is_finite(array: np.ndarray) -> bool:
    # A sum takes no memory. Only if it is not finite may it have overflowed.
    if array.size <= _SMALL:
        total = np.vdot(array, array)
    else:
        total = np.einsum(array, range(array.ndim), ())
    return math.isfinite(total) or bool(np.isfinite([array.min(), array.max()]).all())


def are_finite(arrays: Sequence[np.ndarray]) -> bool:
    return all(map(is_finite, arrays))
