"""What kernels read and write: matrices, the rows of a table, and single numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skort._engines.fused.kernels.code import (
    INT,
    POINTER,
    Code,
    Index,
    Term,
    smaller,
    suffix,
    type_name,
    where,
)

#: The bytes of a cache line.
LINE = 64
#: Shuffled rows come from memory, so each is asked for this many rows ahead.
ROWS_AHEAD = 12
#: The vectors of a group: enough sums at once that none waits for its last term.
_GROUP = 4
_INT32 = np.dtype(np.int32)


class Vector(NamedTuple):
    """The entries of a row that are computed together."""

    start: Index
    lanes: int = 1
    #: How many of the lanes the row has, if that may be fewer than all.
    n_filled: Term | None = None

    def mask(self, dtype: np.dtype) -> Term:
        """Return which lanes the row has, for use on vectors of this type."""
        assert self.n_filled is not None
        dtype = np.dtype(f"f{max(dtype.itemsize, 4)}")  # SSE2 can't compare int64
        places = self.n_filled.code.constant(range(self.lanes), dtype, self.lanes)
        return places < self.n_filled.astype(dtype)

    def filled(self, x: Term, neutral: float) -> Term:
        """Return `x`, with `neutral` in the lanes that the row lacks."""
        return x if self.n_filled is None else where(self.mask(x.dtype), x, neutral)


FIRST = Vector(0)


class Width(NamedTuple):
    """The length of a row, and the vectors in which a kernel goes along it."""

    columns: Index
    lanes: int
    is_one_vector: bool

    def vectors(
        self, code: Code, exact: bool = False, first: Index = 0
    ) -> Iterator[Vector]:
        """Loop over the row. If `exact`, the last vector says how many it has."""
        last: Any = 0
        exact = exact and self.lanes > 1
        if not self.is_one_vector:
            if exact:
                last_entry = where(self.columns > 0, self.columns - 1, 0)
                last = last_entry & ~(self.lanes - 1)  # rounded down to whole vectors
            with code.loop(first, last if exact else self.columns, self.lanes) as start:
                yield Vector(start, self.lanes)
        if exact or self.is_one_vector:
            yield Vector(last, self.lanes, self.columns - last if exact else None)

    def groups(self, code: Code, exact: bool = False) -> Iterator[list[Vector]]:
        """Loop over the row, several vectors at a time while it has them."""
        size, end = _GROUP * self.lanes, 0
        if not self.is_one_vector:
            end = self.columns & ~(size - 1)
            with code.loop(0, end, size) as j:
                yield [Vector(j + k, self.lanes) for k in range(0, size, self.lanes)]
        for at in self.vectors(code, exact, end):
            yield [at]


class Matrix(NamedTuple):
    """Entries in memory, row by row. A single row or column is broadcast."""

    dtype: np.dtype
    data: Any
    #: The entries from one row to the next, or None if there is one row.
    stride: Any = None
    has_columns: bool = True
    #: Whether each row has room for whole vectors. The spare lanes hold anything.
    is_padded: bool = True
    #: The address of a row that is read later. Each load asks for the same part of it.
    row_ahead: Term | None = None

    @property
    def has_rows(self) -> bool:
        return self.stride is not None

    def row(self, i: Index) -> Matrix:
        if not self.has_rows:
            return self
        return self._replace(data=self.address(i * self.stride), stride=None)

    def from_column(self, j: Index) -> Matrix:
        return self._replace(data=self.address(j))

    def address(self, entry: Index) -> Term:
        if isinstance(entry, int) and entry == 0:
            return self.data
        code, step = (
            self.data.code,
            entry if isinstance(entry, Term) else f"i64 {entry}",
        )
        text = f"getelementptr {type_name(self.dtype)}, {self.data}, {step}"
        return code.emit(text, POINTER)

    def load(self, at: Vector = FIRST) -> Term:
        """Return entries of the first row."""
        code, dtype, size = self.data.code, self.dtype, self.dtype.itemsize
        start, lanes, n_filled = at if self.has_columns else FIRST
        address = self.address(start)
        if self.row_ahead is not None:
            self._replace(data=self.row_ahead).prefetch(start)
        if n_filled is None or self.is_padded:
            text = f"load {type_name(dtype, lanes)}, {address}, align {size}"
            return code.emit(text, dtype, lanes)
        zeros, alignment = code.constant(0, dtype, lanes), code.constant(size, _INT32)
        arguments = address, alignment, at.mask(dtype), zeros
        text = code.declare(
            zeros.type, f"llvm.masked.load.{suffix(zeros)}.p0", arguments
        )
        return code.emit(text, dtype, lanes)

    def store(self, x: Term, at: Vector = FIRST) -> None:
        code, size, x = x.code, self.dtype.itemsize, x.astype(self.dtype)
        address = self.address(at.start)
        if at.n_filled is None or self.is_padded:
            return code.execute(f"store {x}, {address}, align {size}")
        arguments = x, address, code.constant(size, _INT32), at.mask(self.dtype)
        code.execute(
            code.declare("void", f"llvm.masked.store.{suffix(x)}.p0", arguments)
        )

    def prefetch(self, entry: Index = 0) -> None:
        """Ask for an entry of the first row. It need not exist."""
        code = self.data.code
        hints = (code.constant(x, _INT32) for x in (0, 3, 1))  # read, keep, data
        arguments = self.address(entry), *hints
        code.execute(code.declare("void", "llvm.prefetch.p0", arguments))


class Order(NamedTuple):
    """Which row of the tables is at each position of a run."""

    numbers: Matrix
    #: If it is 0, a row's number is its position.
    is_given: Any
    #: The number of positions.
    end: Any

    def row_at(self, position: Any) -> Term:
        number = position.code.variable(position)
        with position.code.when(self.is_given != 0):
            number.set(self.numbers.load(Vector(position)))
        return number.value


class Table(NamedTuple):
    """The rows of an input or output that belong to the batch, where they lie."""

    whole: Matrix
    #: That of the first of these rows.
    position: Any
    #: None for a table whose rows are taken in turn.
    order: Order | None
    prefetches: bool

    @property
    def has_rows(self) -> bool:
        return True

    @property
    def is_padded(self) -> bool:
        return self.whole.is_padded

    def row(self, i: Index) -> Matrix:
        whole, order, position = self.whole, self.order, self.position + i
        row = whole.row(position if order is None else order.row_at(position))
        if order is None or not self.prefetches:
            return row
        ahead = whole.row(order.row_at(smaller(position + ROWS_AHEAD, order.end - 1)))
        if whole.has_columns:  # a row may end in a line in which no vector starts
            ahead.prefetch(whole.stride - 1)
        return row._replace(row_ahead=ahead.data)


class Number:
    """A single number that is in a register, to be used as a matrix would be."""

    has_rows = has_columns = False
    is_padded = True

    def __init__(self, value: Term) -> None:
        self.value, self.dtype = value, value.dtype

    def row(self, i: Index) -> Number:
        return self

    def load(self, at: Vector = FIRST) -> Term:
        return self.value

    def store(self, x: Term, at: Vector = FIRST) -> None:
        """Only for use outside a kernel's own loops and branches."""
        self.value = x.astype(self.dtype)


Operand = Matrix | Table | Number


def index_at(indices: Matrix, entry: Index) -> Term:
    return indices.load(Vector(entry)).astype(INT)
