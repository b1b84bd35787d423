"""The fused engine's own graph: every value is a matrix of float32 or float64.

A truth value is 0 or 1. A value may be smaller than the tensor that it stands for, and
is broadcast only where an operation needs all of it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from skort._engines.fused.kernels.arithmetic import OPERATIONS
from skort._engines.fused.kernels.code import FLOAT64

#: Rows, which may be symbolic, and columns.
Size = tuple[Any, Any]
SCALAR: Size = (1, 1)

#: Of these, "same" broadcasts its input, or changes the type of a single number.
ENTRYWISE = frozenset(OPERATIONS)
#: These change their first input, in place if nothing else needs it.
UPDATES = frozenset(("when", "sparse_add", "scatter"))
_NEUTRAL = {"add": 0.0, "subtract": 0.0, "multiply": 1.0, "divide": 1.0, "power": 1.0}
#: With a limit that is not NaN, these take one comparison.
_LIMITS = {"maximum": "less", "minimum": "greater"}


class UnsupportedError(Exception):
    """Its message is what the fused engine can't take."""


class Reduction(NamedTuple):
    """The option of the operation "reduce"."""

    axis: int
    is_maximum: bool


@dataclass(eq=False)
class Value:
    op: str
    inputs: tuple[Value, ...]
    dtype: np.dtype
    size: Size
    option: Any
    #: The part of the step that it belongs to, for listings and profiles.
    part: str
    #: Whether it can differ from step to step.
    varies: bool

    @property
    def root(self) -> Value:
        """The value whose memory this is. A row and a column can share theirs."""
        return self.inputs[0] if self.op == "view" else self

    def is_number(self, number: float) -> bool:
        return self.op == "number" and self.option == number


def values_of(results: Iterable[Value]) -> list[Value]:
    """Return the values that `results` need, each after its inputs."""
    order: dict[Value, None] = {}
    stack = list(results)[::-1]
    while stack:
        if missing := [x for x in stack[-1].inputs if x not in order]:
            stack += missing[::-1]
        else:
            order[stack.pop()] = None
    return list(order)


class Builder:
    """Makes each distinct value once, in the cheapest form that it knows."""

    def __init__(self) -> None:
        self.part = "data"
        self._made: dict[Hashable, Value] = {}

    def make(
        self,
        op: str,
        inputs: Sequence[Value],
        dtype: np.dtype,
        size: Size,
        option: Hashable = None,
    ) -> Value:
        key = op, tuple(inputs), dtype, size, option
        if key not in self._made:
            varies = (
                op in ("state", "rows", "sparse", "count", "sparse_add")
                or not isinstance(size[0], int)
                or any(x.varies for x in inputs)
            )
            self._made[key] = Value(*key, self.part, varies)
        return self._made[key]

    def number(self, number: float, dtype: np.dtype = FLOAT64) -> Value:
        return self.make("number", (), dtype, SCALAR, float(number))

    def as_type(self, x: Value, dtype: np.dtype) -> Value:
        if x.dtype == dtype:
            return x
        if x.op in ("number", "rows"):
            return self.make(x.op, (), dtype, x.size, x.option)
        if x.op == "reduce" and (x.size, dtype) == (SCALAR, FLOAT64):
            return self.make(x.op, x.inputs, dtype, SCALAR, x.option)
        if x.size != SCALAR:
            return self.make("columns", [x], dtype, x.size, ((0, x.size[1]),))
        if x.op == "same" and x.inputs[0].dtype == dtype:
            return x.inputs[0]
        return self.make("same", [x], dtype, SCALAR)

    def full(self, x: Value, dtype: np.dtype, size: Size) -> Value:
        """Return `x` with every entry of that size in memory."""
        if x.size == size:
            return self.as_type(x, dtype)
        return self.make("same", [self._operand(x, dtype)], dtype, size)

    def entrywise(self, op: str, dtype: np.dtype, *operands: Value | float) -> Value:
        xs = [x if isinstance(x, Value) else self.number(x) for x in operands]
        if op in ("add", "multiply", *_LIMITS) and xs[0].op == "number":
            xs.reverse()
        if op in _LIMITS and xs[1].op == "number" and not isnan(xs[1].option):
            is_beyond = self.entrywise(_LIMITS[op], dtype, *xs)
            return self.entrywise("select", dtype, is_beyond, xs[1], xs[0])
        if op in _NEUTRAL and xs[1].is_number(_NEUTRAL[op]):
            return xs[0]
        size = _broadcast(xs)
        xs = [self._operand(x, dtype) for x in xs]
        for base, term in permutations(xs, 2) if op == "add" else ():
            if (term.op, term.size) == ("sparse_add", size) and term.inputs[
                0
            ].is_number(0):
                return self.make("sparse_add", [base, term.inputs[1]], dtype, size)
        return self.make(op, xs, FLOAT64 if size == SCALAR else dtype, size)

    def where(self, dtype: np.dtype, test: Value, a: Value, b: Value) -> Value:
        size = _broadcast([test, a, b])
        if test.size == SCALAR != size == b.size:
            inputs = [self._operand(x, dtype) for x in (b, a, test)]
            return self.make("when", inputs, dtype, size)
        return self.entrywise("select", dtype, test, a, b)

    def transpose(self, x: Value) -> Value:
        """With symbolic rows, the result is only for `product`."""
        if x.size == SCALAR:
            return x
        if x.op in ("view", "transpose"):
            return x.inputs[0]
        is_view = 1 in x.size and isinstance(x.size[0], int) and x.op != "sparse"
        return self.make("view" if is_view else "transpose", [x], x.dtype, x.size[::-1])

    def reduce(self, x: Value, axis: int, is_maximum: bool = False) -> Value:
        """Sum a full matrix over an axis, which stays."""
        if x.size[axis] == 1:
            return x
        size = (x.size[0], 1) if axis else (1, x.size[1])
        return self.make("reduce", [x], x.dtype, size, Reduction(axis, is_maximum))

    def product(self, a: Value, b: Value) -> Value:
        """Multiply two full matrices. With a vector, that is a sum or is entrywise."""
        dtype, size = b.dtype, (a.size[0], b.size[1])
        is_transposed = a.op == "transpose"
        if a.op == "sparse":
            return self.make("sparse_product", [b, a], dtype, size)
        if is_transposed and a.inputs[0].op == "sparse":
            return self.make("sparse_add", [self.number(0), b], dtype, size)
        if a.size[1] == 1:
            return self.entrywise("multiply", dtype, a, b)
        if size[1] == 1 and is_transposed:
            return self.transpose(self._weighted_sum(a.inputs[0], b, 0))
        if size[1] == 1:
            return self._weighted_sum(a, self.transpose(b), 1)
        if size[0] == 1:
            return self._weighted_sum(b, self.transpose(a), 0)
        left = a.inputs[0] if is_transposed else a
        return self.make("product", [left, b], dtype, size, is_transposed)

    def columns(
        self, dtype: np.dtype, pieces: Sequence[tuple[Value, int, int]]
    ) -> Value:
        """Join ranges of the columns of full matrices: each a start and a length."""
        size = pieces[0][0].size[0], sum(length for _, _, length in pieces)
        if len(pieces) == 1 and pieces[0][0].size == size:
            return pieces[0][0]
        ranges = tuple(piece[1:] for piece in pieces)
        return self.make("columns", [piece[0] for piece in pieces], dtype, size, ranges)

    def _operand(self, x: Value, dtype: np.dtype) -> Value:
        """Single numbers are float64, so that they can all share one formula."""
        return self.as_type(x, FLOAT64 if x.size == SCALAR else dtype)

    def _weighted_sum(self, matrix: Value, vector: Value, axis: int) -> Value:
        return self.reduce(
            self.entrywise("multiply", matrix.dtype, matrix, vector), axis
        )


def _broadcast(operands: Sequence[Value]) -> Size:
    rows, columns = ({x.size[i] for x in operands} - {1} or {1} for i in (0, 1))
    if len(rows) > 1 or len(columns) > 1:
        raise UnsupportedError("an operator that mixes the rows of a batch")
    return rows.pop(), columns.pop()
