"""Where a plan's values lie in memory, as the operands that kernels take."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from skort._engines.fused.arguments import Argument, Counter, Literal
from skort._engines.fused.kernels.code import FLOAT64, INT, POINTER
from skort._engines.fused.kernels.operands import LINE, Matrix, Order, Table, Width
from skort._engines.fused.kernels.sparse import SparseBatch
from skort._engines.fused.memory import Slot
from skort._engines.fused.plan import Plan
from skort._engines.fused.schedule import MAX_CHUNKS
from skort._engines.fused.values import SCALAR, Value
from skort._engines.program import ENTRIES
from skort._graph.tensor import ROWS

#: Buffers besides slots and a program's tensors.
ORDER, ENTRY_RANGES, HYPERPARAMETERS = "order", "entry ranges", "hyperparameters"
INDICES, INDPTR = "indices", "indptr"
#: Rows that are a multiple of this apart would compete for a few of the cache's sets.
_ALIASING_BYTES = 512
#: Weights up to this size stay in the L2 cache.
_CACHED_BYTES = 1 << 19
#: Other numbers are arguments, so that the code holds nothing of a user's model.
_LITERALS = (0.0, 1.0, -1.0, 0.5, 2.0)


def passed(n: Any) -> Any:
    """Return a number that the code takes as an argument, and so serves others too."""
    return Argument(n)


def address(buffer: Any, offset: int = 0, counter: Any = None, step: int = 1) -> Any:
    return Argument(offset, counter, step, buffer, POINTER)


def current(counter: Counter) -> Any:
    return Argument(counter=counter)


def length(n: Any, split: Any = None) -> Any:
    """Return the rows of a tile if they are `split`. Only 1 is fixed in the code."""
    if n == 1:
        return 1
    if n == split:
        return current(Counter.TILE_ROWS)
    symbols = {ROWS: Counter.BATCH_ROWS, ENTRIES: Counter.ENTRIES}
    return current(symbols[n]) if n in symbols else Argument(n)


def _round_up(n: int, multiple: int) -> int:
    return -(-n // multiple) * multiple


def _unpadded(x: Value) -> Matrix:
    tensor, columns = x.option, x.size[1]
    dtype = np.dtype(np.uint8) if tensor.dtype == bool else tensor.dtype
    data = address((x.op, tensor))
    return Matrix(dtype, data, length(columns), columns > 1, x.size == SCALAR)


class Layout:
    def __init__(self, plan: Plan, vector_bytes: int) -> None:
        self._plan, self._vector_bytes = plan, vector_bytes
        self._hyperparameters = {x: i for i, x in enumerate(plan.program.scalars)}
        self._streams = set(plan.program.streams)
        self._prefetched: set[Any] = set()

    def lanes(self, dtype: np.dtype) -> int:
        return self._vector_bytes // dtype.itemsize

    def width(self, dtype: np.dtype, columns: Any, split: Any = None) -> Width:
        """A long row is taken a cache line at a time, which unrolls its loop."""
        lanes = self.lanes(dtype)
        if not isinstance(columns, int):
            return Width(length(columns, split), lanes, False)
        if columns <= lanes:
            return Width(length(columns), 1 if columns == 1 else lanes, True)
        return Width(length(columns), LINE // dtype.itemsize, False)

    def stride(self, slot: Slot | Value) -> int:
        """Return the entries from one row to the next. A column's are adjacent."""
        (_, columns), size = slot.size, slot.dtype.itemsize
        if columns <= self.lanes(slot.dtype):
            return 1 if columns == 1 else self.lanes(slot.dtype)
        row_bytes = _round_up(columns * size, LINE)
        return (row_bytes + LINE * (row_bytes % _ALIASING_BYTES == 0)) // size

    def copy_bytes(self, slot: Slot) -> int:
        """Return the size of a slot whose rows are fixed, or of one chunk's copy."""
        rows = slot.tile_rows or slot.size[0]
        return _round_up(rows * self.stride(slot) * slot.dtype.itemsize, LINE)

    def slot_bytes(self, slot: Slot) -> tuple[int, int, int]:
        """Return a slot's fixed bytes, and those per row and per sparse entry."""
        if slot.tile_rows or isinstance(slot.size[0], int):
            return (
                self.copy_bytes(slot) * (MAX_CHUNKS if slot.is_per_chunk else 1),
                0,
                0,
            )
        row_bytes = self.stride(slot) * slot.dtype.itemsize
        return (0, row_bytes, 0) if slot.size[0] == ROWS else (0, 0, row_bytes)

    def operand(self, x: Value, split: Any = None) -> Any:
        """Return `x`, from the tile's first row on if its rows are `split`."""
        root, (rows, columns) = x.root, x.size
        if x.op == "number" and x.option in _LITERALS:
            return Literal(x.option)
        if x.op == "number":
            (bits,) = struct.unpack("q", struct.pack("d", x.option))
            return Argument(bits, dtype=FLOAT64, is_number=True)
        if x.op == "count":
            rows = Argument(counter=Counter.BATCH_ROWS, is_number=True)
            return Literal(1.0) if self._plan.program.one_row else rows
        if (slot := self._plan.slots.get(root)) is None:
            return self.table(root) if root.op == "rows" else self.outside(root)
        stride = self.stride(x)
        data = address(slot)
        if rows == split and not slot.tile_rows:
            data = address(slot, 0, Counter.TILE_START, stride * x.dtype.itemsize)
        return Matrix(x.dtype, data, None if rows == 1 else length(stride), columns > 1)

    def chunk_sum(self, x: Value) -> Matrix:
        """Return this chunk's copy of a sum."""
        slot = self._plan.slots[x]
        data = address(slot, 0, Counter.CHUNK, self.copy_bytes(slot))
        return self.operand(x)._replace(data=data)

    def outside(self, x: Value) -> Matrix:
        """Return an input or a part of the state, where the caller has it."""
        if x.option in self._hyperparameters:
            offset = FLOAT64.itemsize * self._hyperparameters[x.option]
            return Matrix(FLOAT64, address(HYPERPARAMETERS, offset), None, False)
        return _unpadded(x)._replace(stride=None) if x.size[0] == 1 else _unpadded(x)

    def table(self, x: Value) -> Table:
        """Return the batch's rows of a table or output. Its first reader prefetches."""
        if x.op == "write" or x.option in self._streams:
            return Table(_unpadded(x), current(Counter.POSITION), None, False)
        is_first = x.option not in self._prefetched
        self._prefetched.add(x.option)
        counts = current(Counter.IS_ORDERED), current(Counter.END)
        order = Order(Matrix(INT, address(ORDER)), *counts)
        return Table(_unpadded(x), current(Counter.POSITION), order, is_first)

    def sparse_batch(self, split: Any, n_outputs: int = 1) -> SparseBatch:
        program = self._plan.program
        assert program.sparse is not None
        X = program.sparse.X
        n_columns: Any = X.shape[1]
        return SparseBatch(
            Matrix(X.dtype, address(("rows", X))),
            Matrix(np.dtype(np.uint32), address(INDICES)),
            passed(n_columns),
            self.entry_ranges(),
            current(Counter.POSITION),
            length(1 if program.one_row else ROWS, split),
            current(Counter.END),
            prefetches_entries=bool(program.state),
            prefetches_weights=n_columns * n_outputs * X.dtype.itemsize > _CACHED_BYTES,
        )

    def entry_ranges(self) -> Matrix:
        return Matrix(np.dtype(np.int32), address(ENTRY_RANGES), 2)
