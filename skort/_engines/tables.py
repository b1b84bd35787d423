"""Data as users hold it, turned into the tables that an engine reads."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._engines.program import Batches
from skort._graph.network import Network

#: The most that one call copies out of `X`, unless a single batch is larger.
CHUNK_BYTES = 4 << 20
#: By engine: denser matrices are multiplied faster once made dense, a chunk at a time.
_SPARSE_DENSITY = {"fused": 0.2, "standard": 0.02}


def cast(array: np.ndarray, dtype: np.dtype, name: str = "X") -> np.ndarray:
    """Return a row-major, aligned, native array of `dtype`; itself, if it is one."""
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    try:
        with np.errstate(over="raise", under="ignore"):
            return np.array(array, dtype=dtype, order="C")
    except FloatingPointError:
        raise ValueError(
            f"Input {name} contains a value too large for {dtype!r}. Scale it, or use "
            "a float64 model."
        ) from None


def stays_sparse(X: Any, network: Network, engine: str) -> bool:
    if isinstance(X, np.ndarray) or not network.starts_with_product:
        return False
    limit = _SPARSE_DENSITY[engine] * X.shape[0] * X.shape[1]
    return network.is_linear or X.nnz < limit


def is_memory_map(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


class Tables:
    """`X`, and ready tables of the same rows.

    An `X` that the engine can read is shared. Any other is converted at once if it has
    at most `copy_bytes`, and else a call's rows at a time.
    """

    def __init__(
        self,
        X: Any,
        others: Sequence[np.ndarray],
        network: Network,
        copy_bytes: float = CHUNK_BYTES,
        engine: str = "fused",
    ) -> None:
        self.is_sparse = stays_sparse(X, network, engine)
        self._dtype = dtype = network.input_dtype
        #: How many entries of `X` a step reads for each row.
        self.row_entries = X.nnz // X.shape[0] + 1 if self.is_sparse else X.shape[1]
        row_bytes = self.row_entries * (dtype.itemsize + 4 * self.is_sparse)
        self.is_shared = X.shape[0] * row_bytes <= copy_bytes or self._is_ready(X)
        self.tables = [self._converted(X) if self.is_shared else X, *others]
        #: The most rows that a call should have.
        self.max_rows = CHUNK_BYTES // (8 if self.is_shared else row_bytes) + 1

    def batches(
        self,
        rows: np.ndarray | range,
        batch_size: int,
        streams: Sequence[np.ndarray] = (),
        n_epochs: int = 1,
        keeps_epochs: bool = False,
    ) -> Batches:
        """`rows` has those of one epoch after the other."""
        tables, order = self.tables, None
        if not isinstance(rows, range):
            order = rows.astype(np.int64, copy=False)
        elif rows.start and self.is_shared and not isinstance(tables[0], np.ndarray):
            order = np.arange(rows.start, rows.stop)
        if not self.is_shared or (order is None and rows[0]):
            part = slice(rows[0], rows[-1] + 1) if order is None else order
            X, *others = (table[part] for table in tables)
            tables, order = [self._converted(X), *others], None
        n_rows = len(rows) // n_epochs
        return Batches(
            tables, order, n_rows, batch_size, streams, n_epochs, keeps_epochs
        )

    def _is_ready(self, X: Any) -> bool:
        if isinstance(X, np.ndarray):
            return X.dtype == self._dtype and X.flags.c_contiguous and X.flags.aligned
        if not self.is_sparse:
            return False
        parts = (X.data, self._dtype), (X.indices, np.int32), (X.indptr, np.int32)
        return all(x.dtype == dtype and x.flags.c_contiguous for x, dtype in parts)

    def _converted(self, X: Any) -> Any:
        if not self.is_sparse:
            return cast(X if isinstance(X, np.ndarray) else X.toarray(), self._dtype)
        if self._is_ready(X):
            return X
        # An index that is out of range must stay so, for the engine to refuse it.
        indices = (
            x.clip(-1, 2**31 - 1).astype(np.int32) for x in (X.indices, X.indptr)
        )
        return type(X)((cast(X.data, self._dtype), *indices), shape=X.shape)
