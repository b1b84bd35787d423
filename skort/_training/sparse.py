"""Products with a sparse matrix, inside a graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skort._graph.shapes import broadcast_like, expand, size_of, take, vector
from skort._graph.tensor import ROWS, Dim, Tensor, apply, constant, op

ENTRIES = "entries"
_USED = "used_columns"


@dataclass(frozen=True)
class SparseBatch:
    """The stored entries of a batch of `n_rows` rows, as three vectors."""

    values: Tensor
    rows: Tensor
    columns: Tensor
    n_rows: Tensor

    def compact(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Return dense matrices whose product is `self @ weight`.

        They keep only the columns that the batch uses. For a wide `weight` one dense
        product of those is faster than scattering every entry's row.
        """
        sizes = (_USED, _USED, ENTRIES, _USED)
        types = [(np.dtype(np.int64), (size,)) for size in sizes]
        used, _, position, _ = apply("Unique", [self.columns], {}, types=types)
        n_used = size_of(used, 0)
        cells = self.rows * n_used + position
        flat = _add_at(self.values, cells, self.n_rows * n_used, None)
        shape = vector(self.n_rows, n_used)
        types = [(flat.dtype, (ROWS, _USED))]
        X = apply("Reshape", [flat, shape], {"allowzero": 1}, types=types)[0]
        return X, take(weight, used)

    def product(self, weight: Tensor) -> Tensor:
        """Return `self @ weight`, entry by entry."""
        return self._contract(weight, self.columns, self.rows, self.n_rows, ROWS)

    def transposed_product(self, other: Tensor, n_features: int) -> Tensor:
        """Return `self.T @ other`."""
        return self._contract(other, self.rows, self.columns, n_features, n_features)

    def squared_row_norms(self) -> Tensor:
        return op(
            "Unsqueeze", _add_at(self.values**2, self.rows, self.n_rows, ROWS), [1]
        )

    def used_columns(self, n_features: int) -> Tensor:
        """Return a (n_features, 1) mask of the columns that have an entry."""
        ones = broadcast_like(1, self.values)
        return (
            op("Unsqueeze", _add_at(ones, self.columns, n_features, n_features), [1])
            > 0
        )

    def _contract(
        self, dense: Tensor, read: Tensor, write: Tensor, size: Tensor | int, dim: Dim
    ) -> Tensor:
        if dense.shape[1] == 1:  # GatherElements on a vector is far faster than Gather
            terms = op("GatherElements", op("Squeeze", dense, [1]), read) * self.values
            return op("Unsqueeze", _add_at(terms, write, size, dim), [1])
        terms = take(dense, read) * op("Unsqueeze", self.values, [1])
        return _add_at(
            terms, broadcast_like(op("Unsqueeze", write, [1]), terms), size, dim
        )


def _add_at(terms: Tensor, index: Tensor, size: Tensor | int, dim: Dim) -> Tensor:
    """Sum `terms` into `size` rows. ScatterND would lose updates on several threads."""
    width = [n for n in terms.shape[1:] if isinstance(n, int)]
    zeros = expand(constant(0, terms.dtype), vector(size, *width), (dim, *width))
    return op("ScatterElements", zeros, index, terms, axis=0, reduction="add")
