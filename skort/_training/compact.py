"""A sparse batch as a dense one, of only the columns that it uses.

For a first layer of many units, one dense product over those columns is faster than
scattering a row of the weights for every entry.
"""

from __future__ import annotations

import numpy as np

from skort._graph.shapes import expand, size_of, take, vector
from skort._graph.tensor import ROWS, Tensor, apply, constant, op
from skort._training.sparse import SparseBatch

_USED = "used_columns"
_INDEX = np.dtype(np.int64)


class CompactBatch:
    """`X @ weight` of these two dense matrices is the sparse batch's product."""

    def __init__(self, batch: SparseBatch, weight: Tensor) -> None:
        # Column 0 always counts as used: older runtimes refuse an empty product.
        columns = op("Concat", batch.columns.astype(np.int64), [0], axis=0)
        types = [(_INDEX, (size,)) for size in (_USED, _USED, None, _USED)]
        self._used, _, position, _ = apply("Unique", [columns], {}, types=types)
        self._n_used = n_used = size_of(self._used, 0)
        self._shape = weight.shape

        cells = batch.rows.astype(np.int64) * n_used + op("Slice", position, [0], [-1])
        zeros = expand(
            constant(0, weight.dtype), vector(batch.n_rows * n_used), (None,)
        )
        flat = op("ScatterElements", zeros, cells, batch.values, reduction="add")
        shape = vector(batch.n_rows, n_used)
        self.X = apply(
            "Reshape", [flat, shape], {}, types=[(flat.dtype, (ROWS, _USED))]
        )[0]
        self.weight = take(weight, self._used)

    def spread(self, gradient: Tensor) -> Tensor:
        """Turn the gradient of `weight` into that of the whole matrix.

        Each row is read, from a row of zeros if unused, which beats scattering them.
        """
        n_features = self._shape[0]
        assert isinstance(n_features, int)
        unused = expand(self._n_used, vector(n_features), (n_features,))
        places = apply("Range", [0, self._n_used, 1], {}, types=[(_INDEX, (_USED,))])[0]
        source = op("ScatterElements", unused, self._used, places)
        return take(op("Pad", gradient, [0, 0, 1, 0]), source)
