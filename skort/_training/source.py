"""The batch source: bounded chunks of a data set, for given row indices."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from skort._graph.network import Network
from skort._runtime.devices import CPU, Device
from skort._training.feeds import Form

#: The most that one call copies out of `X`, unless a single batch is larger.
CHUNK_BYTES = 4 << 20
#: The largest `X` that is moved to a GPU whole.
_DEVICE_BYTES = 2 << 30
#: Denser matrices are multiplied faster after being made dense, a chunk at a time.
_SPARSE_DENSITY = 0.02
_BYTES_PER_ENTRY = 12
#: For rows up to this size, finding one in memory takes longer than copying it again.
_SHORT_ROW_BYTES = 512


def cast(array: np.ndarray, dtype: np.dtype, name: str = "X") -> np.ndarray:
    """Return a C-ordered, aligned, native array of `dtype`; itself, if it is one."""
    if is_ready(array, dtype):
        return array
    try:
        with np.errstate(over="raise"):
            return np.array(array, dtype=dtype, order="C")
    except FloatingPointError:
        raise ValueError(
            f"Input {name} contains a value too large for {dtype!r}. Scale it, or use "
            "dtype='float64'."
        ) from None


def is_ready(array: np.ndarray, dtype: np.dtype) -> bool:
    flags = array.flags
    return array.dtype == dtype and flags.c_contiguous and flags.aligned


def dense_rows(X: Any, rows: np.ndarray | slice, dtype: np.dtype) -> np.ndarray:
    if not isinstance(X, np.ndarray):
        return cast(X[rows].toarray(), dtype)
    # take is the faster, but it would first copy all of a strided X.
    if isinstance(rows, slice) or not is_ready(X, X.dtype):
        return cast(X[rows], dtype)
    return cast(X.take(rows, axis=0), dtype)


def sparse_rows(block: Any, batch_size: int, dtype: np.dtype) -> dict[str, np.ndarray]:
    """Return the entries of a CSR block, with rows numbered within their batch."""
    rows = np.arange(block.shape[0], dtype=np.int32) % batch_size
    return {
        "X_values": cast(block.data, dtype),
        "X_rows": np.repeat(rows, np.diff(block.indptr)),
        "X_columns": block.indices.astype(np.int32, copy=False),
    }


def stays_sparse(X: Any, network: Network) -> bool:
    if isinstance(X, np.ndarray) or not network.starts_with_product:
        return False
    return network.is_linear or X.nnz < _SPARSE_DENSITY * X.shape[0] * X.shape[1]


def rows_per_chunk(X: Any, sparse: bool, dtype: np.dtype) -> int:
    row_bytes = X.shape[1] * dtype.itemsize
    if sparse:
        row_bytes = _BYTES_PER_ENTRY * (X.nnz // X.shape[0] + 1)
    return max(1, CHUNK_BYTES // row_bytes)


class BatchSource:
    """Supplies the values of a `feeds.Chunk`.

    The targets and weights stay on the device for the whole fit. So does `X` if
    onnxruntime can read it as it is. The rows of any other `X` are copied out a chunk
    at a time.
    """

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        network: Network,
        device: Device,
    ) -> None:
        self.form = Form(
            stays_sparse(X, network), y.ndim == 1, sample_weight is not None
        )
        self._X = X
        self._dtype = dtype = network.input_dtype
        is_short = X.shape[1] * dtype.itemsize <= _SHORT_ROW_BYTES
        self._gathers_ahead = is_short and device == CPU
        y = y if self.form.coded else cast(y, network.dtype, "y")
        self._device = device
        self._whole = {"y": y}
        if sample_weight is not None:
            sample_weight = cast(sample_weight, network.dtype, "sample_weight")
            self._whole["sample_weight"] = sample_weight
        self.sample_weight = sample_weight
        #: The most rows that a chunk should have.
        self.max_rows = rows_per_chunk(X, self.form.sparse, dtype)
        if isinstance(X, np.ndarray):
            fits = device == CPU or X.nbytes <= _DEVICE_BYTES
            if len(X) <= self.max_rows or (fits and is_ready(X, dtype)):
                self._whole["X"] = self._X = cast(X, dtype)
                by_targets = max(1, CHUNK_BYTES // (16 * network.n_outputs))
                by_rows = self.max_rows if self._gathers_ahead else by_targets
                self.max_rows = min(by_rows, by_targets)

    def make_room(self, row_bytes: int) -> None:
        """Keep chunks small enough for a further feed of `row_bytes` a row."""
        self.max_rows = min(self.max_rows, CHUNK_BYTES // (row_bytes + 1) + 1)

    @cached_property
    def _resident(self) -> dict[str, Any]:
        return {name: self._device.put(array) for name, array in self._whole.items()}

    def chunk(
        self, index: np.ndarray, resident: bool = True, ahead: bool = False
    ) -> dict[str, Any]:
        """Return the feeds for a matrix of row indices, with a row for each batch.

        `ahead` says that the session is busy meanwhile, so gathering is free here.
        """
        feeds = {"index": index, **(self._resident if resident else self._whole)}
        if "X" in feeds and not (ahead and self._gathers_ahead):
            feeds["X_index"] = index
        elif self.form.sparse:
            block = self._X[index.ravel()]
            feeds.update(sparse_rows(block, index.shape[1], self._dtype))
            starts = block.indptr[:: index.shape[1]].astype(np.int64)
            feeds["X_bounds"] = np.stack([starts[:-1], starts[1:]], axis=1)[..., None]
            ends = block.indptr[1:].reshape(index.shape)
            feeds["X_ends"] = (ends - starts[:-1, None]).astype(np.int32)
        else:
            rows = dense_rows(self._X, index.ravel(), self._dtype)
            feeds["X"] = rows.reshape(len(index), -1)
            feeds["X_index"] = np.arange(len(index), dtype=np.int64)[:, None]
        return feeds
