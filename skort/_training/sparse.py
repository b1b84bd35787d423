"""Products with a sparse matrix, inside a graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skort._graph.shapes import expand, take, vector
from skort._graph.tensor import ROWS, Tensor, apply, constant, op

ENTRIES = "entries"


@dataclass(frozen=True)
class SparseBatch:
    """The stored entries of a batch of `n_rows` rows, as three vectors."""

    values: Tensor
    rows: Tensor
    columns: Tensor
    n_rows: Tensor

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
        sizes = vector(self.n_rows, width)
        zeros = expand(constant(0, terms.dtype), sizes, (ROWS, width))
        return _scatter_rows(zeros, self.rows, terms, "add")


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
        index = op("Reshape", _column(index * width) + np.arange(width), [-1])
    cells, terms = (op("Reshape", x, [-1]) for x in (matrix, rows))
    cells = op("ScatterElements", cells, index, terms, reduction=how)
    types = [(matrix.dtype, matrix.shape)]
    return apply("Reshape", [cells, [-1, width]], {}, types=types)[0]
