"""Products with a sparse matrix, inside a graph."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from skort._graph.shapes import expand, size_of, take, vector
from skort._graph.tensor import ROWS, Tensor, apply, constant, op

ENTRIES = "entries"
_BLOCK = 16


@dataclass(frozen=True)
class SparseBatch:
    """The stored entries of a batch of `n_rows` rows, as three vectors."""

    values: Tensor
    rows: Tensor
    columns: Tensor
    n_rows: Tensor
    #: Where each row's entries end. Knowing that makes sums over rows faster.
    ends: Tensor | None = None

    def product(self, weight: Tensor) -> Tensor:
        """Return `self @ weight`, entry by entry."""
        return self._sum_by_row(self.read(weight) * _column(self.values))

    def add_transposed_product(self, weight: Tensor, other: Tensor) -> Tensor:
        """Return `weight + self.T @ other`."""
        terms = _rows_at(other, self.rows) * _column(self.values)
        return _scatter_rows(weight, self.columns, terms, "add")

    def squared_row_norms(self) -> Tensor:
        return self._sum_by_row(_column(self.values * self.values))

    def read(self, weight: Tensor) -> Tensor:
        """Return the row of `weight` that each entry meets in a product."""
        return _rows_at(weight, self.columns)

    def write(self, weight: Tensor, rows: Tensor) -> Tensor:
        """Return `weight` with `rows` in place of those that `read` gives."""
        return _scatter_rows(weight, self.columns, rows, "none")

    def _sum_by_row(self, terms: Tensor) -> Tensor:
        width = terms.shape[1]
        assert isinstance(width, int)
        if width == 1 and self.ends is not None:
            return _column(_sum_runs(op("Squeeze", terms, [1]), self.rows, self.ends))
        sizes = vector(self.n_rows, width)
        zeros = expand(constant(0, terms.dtype), sizes, (ROWS, width))
        return _scatter_rows(zeros, self.rows, terms, "add")


def _sum_runs(terms: Tensor, rows: Tensor, ends: Tensor) -> Tensor:
    """Sum each row's run of `terms`, with a scatter of whole blocks, not of entries.

    A row gets the total of each block that ends in it. To that is added what lies
    before its end in its last block, less what lies before its start in its first.
    """
    n_full = size_of(terms, 0) / _BLOCK
    padding = vector(0, (n_full + 1) * _BLOCK - size_of(terms, 0))
    blocks = op("Reshape", op("Pad", terms, padding), [-1, _BLOCK])
    before = op("Reshape", blocks @ np.triu(np.ones((_BLOCK, _BLOCK)), 1), [-1])
    at_ends = op("GatherElements", before, ends)
    at_starts = op("Pad", op("Slice", at_ends, [0], [-1]), [1, 0])
    totals = op("Slice", op("ReduceSum", blocks, [1], keepdims=0), [0], [-1])
    owners = op("Slice", rows, [_BLOCK - 1], [sys.maxsize], [0], [_BLOCK])
    inputs = [at_ends - at_starts, owners, totals]
    types = [(terms.dtype, (ROWS,))]
    return apply("ScatterElements", inputs, {"reduction": "add"}, types=types)[0]


def _column(x: Tensor) -> Tensor:
    return op("Unsqueeze", x, [1])


def _rows_at(matrix: Tensor, index: Tensor) -> Tensor:
    if matrix.shape[1] != 1:
        return take(matrix, index)
    # GatherElements on a vector is far faster than Gather.
    return _column(op("GatherElements", op("Squeeze", matrix, [1]), index))


def _scatter_rows(matrix: Tensor, index: Tensor, rows: Tensor, how: str) -> Tensor:
    """Scatter cell by cell, which is several times faster in vectors than in matrices.

    ScatterND would lose updates on several threads.
    """
    width = matrix.shape[1]
    assert isinstance(width, int)
    if width > 1:
        first = _column(index.astype(np.int64) * width)
        index = op("Reshape", first + np.arange(width), [-1])
    cells, terms = (op("Reshape", x, [-1]) for x in (matrix, rows))
    cells = op("ScatterElements", cells, index, terms, reduction=how)
    types = [(matrix.dtype, matrix.shape)]
    return apply("Reshape", [cells, [-1, width]], {}, types=types)[0]
