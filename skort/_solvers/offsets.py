"""What is added to an ensemble's raw predictions, so that they are right on average.

Choosing each member's best epoch, clipping and averaging all leave a bias.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._steps.data import Samples

_MAX_ROUNDS, _TOLERANCE = 50, 1e-6


def mean_offset(
    predicted: Samples, link: str, raw_range: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the offset with which the raw predictions in `X` give the total of `y`."""
    raw, y, weight, _ = predicted
    mean = np.average(y, 0, weight)
    if link == "exp":
        ratio = mean / np.average(np.exp(raw), 0, weight)
        return np.log(np.where(ratio > 0, ratio, 1))
    offset = np.zeros(len(mean))
    for _round in range(_MAX_ROUNDS):  # a clipped prediction does not follow the offset
        gap = mean - np.average((raw + offset).clip(*raw_range), 0, weight)
        offset += gap
        if np.abs(gap).max() < _TOLERANCE:
            break
    return offset


def quantile_offset(
    held_out: Samples, quantiles: Sequence[float], ends: np.ndarray
) -> np.ndarray:
    """Return the least offsets that make the predictions in `X` these quantiles of `y`.

    A prediction that is clipped to one of the `ends` equals the targets there, which
    then count as below it or as above it.
    """
    raw, y, weight, _ = held_out
    sides = [np.where(y == end, x, y - raw) for end, x in zip(ends, (-np.inf, np.inf))]
    offset = np.zeros(len(quantiles))
    for k, q in enumerate(quantiles):
        if len(y) * min(q, 1 - q) >= 1:
            options: Any = {"weights": weight, "method": "inverted_cdf"}
            offset[k] = np.clip(0, *(np.quantile(x[:, k], q, **options) for x in sides))
    return offset
