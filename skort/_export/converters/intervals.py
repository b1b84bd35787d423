"""Functions that are defined piece by piece, with other pieces for each column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._graph.shapes import take
from skort._graph.tensor import Operand, Tensor, constant


class Intervals:
    """The interval that each entry of a float64 matrix is in, by binary search.

    `edges` has a sorted array for each column. As in ``np.searchsorted(side="right")``,
    an edge belongs to the interval above it. NaN is in the first.
    """

    def __init__(self, x: Tensor, edges: Sequence[np.ndarray]) -> None:
        depth = max(1, *map(len, edges)).bit_length()
        self._size = 2**depth
        table = self._table(edges)
        self._index = constant(self._size * np.arange(len(edges)))
        for stride in 2 ** np.arange(depth)[::-1]:
            is_above = x >= take(table, self._index + (stride - 1))
            self._index += is_above.astype(np.int64) * stride

    def pick(self, values: Sequence[np.ndarray]) -> Tensor:
        """Return each entry's value, given one for each column and interval."""
        return take(self._table(values), self._index)

    def _table(self, values: Sequence[np.ndarray]) -> Tensor:
        # No number is above NaN, so the search never goes into the padding.
        table = np.full((len(values), self._size, *values[0].shape[1:]), np.nan)
        for row, given in zip(table, values):
            row[: len(given)] = given
        return constant(np.concatenate(table))


def interpolate(
    x: Tensor, xp: Sequence[np.ndarray], fp: Sequence[np.ndarray]
) -> Tensor:
    """Return ``np.interp`` of each column. Its points may repeat."""
    with np.errstate(divide="ignore", invalid="ignore"):  # between repeated points
        derivatives = [np.r_[0, np.diff(f) / np.diff(p), 0] for p, f in zip(xp, fp)]
    intervals = Intervals(x, xp)
    start, value = (
        intervals.pick([np.r_[a[0], a] for a in arrays]) for arrays in (xp, fp)
    )
    return intervals.pick(derivatives) * (x - start) + value


def polynomial(x: Tensor, coefficients: Sequence[Operand]) -> Tensor:
    """Return the polynomial whose coefficients are given from the constant upwards."""
    *others, last = coefficients
    result = 0 * x + last
    for coefficient in reversed(others):
        result = result * x + coefficient
    return result
