"""Kernels that compute a formula for each entry, and store or reduce its results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skort._engines.fused.kernels.arithmetic import Formula, fold, maximum
from skort._engines.fused.kernels.code import Code, Index, Term, where
from skort._engines.fused.kernels.operands import FIRST, Matrix, Vector, Width


class Result(NamedTuple):
    #: Its place among the formula's terms.
    term: int
    out: Any


class Total(NamedTuple):
    """The sum or the maximum of a formula's term, along one axis."""

    term: int
    out: Any
    is_maximum: bool
    #: Unless it is 0, `out` holds the total of earlier rows, and these go on from it.
    goes_on: Index = 0

    @property
    def neutral(self) -> float:
        return -math.inf if self.is_maximum else 0.0

    def combine(self, a: Term, b: Term) -> Term:
        return maximum(a, b) if self.is_maximum else a + b

    def store(self, total: Term, i: Index, at: Vector = FIRST) -> None:
        out = self.out.row(i)
        if isinstance(self.goes_on, Term):
            earlier = where(self.goes_on != 0, out.load(at), self.neutral)
            total = self.combine(earlier, total.astype(out.dtype))
        out.store(total, at)


def row_by_row(
    code: Code,
    formula: Formula,
    inputs: Sequence[Any],
    results: Sequence[Result],
    totals: Sequence[Total],
    rows: Index,
    width: Width,
) -> None:
    """Go along each row in turn. The totals are those of each row."""
    dtype, lanes = formula.dtype, width.lanes
    operands = [*inputs, *(x.out for x in results)]
    exact = bool(totals) or not all(
        isinstance(x, float) or x.is_padded for x in operands
    )
    inputs = _loaded(code, inputs, dtype, lanes)
    with code.loop(0, rows) as i:
        row = _loaded(code, inputs, dtype, lanes, i)
        outs = [x.out.row(i) for x in results]
        sums = [code.variable(code.constant(x.neutral, dtype, lanes)) for x in totals]
        for at in width.vectors(code, exact):
            terms = formula(_loaded(code, row, dtype, lanes, i, at))
            for result, out in zip(results, outs):
                out.store(terms[result.term], at)
            for total, so_far in zip(totals, sums):
                term = terms[total.term].astype(dtype)
                if at.n_filled is not None:
                    term = where(at.mask(dtype), term, total.neutral)
                so_far.set(total.combine(so_far, term))
        for total, so_far in zip(totals, sums):
            total.store(fold(total.combine, so_far), i)


def column_by_column(
    code: Code,
    formula: Formula,
    inputs: Sequence[Any],
    results: Sequence[Result],
    totals: Sequence[Total],
    rows: Index,
    width: Width,
) -> None:
    """Go down a vector of columns at a time. The totals are those of each column."""
    dtype, lanes = formula.dtype, width.lanes
    inputs = _loaded(code, inputs, dtype, lanes)
    for at in width.vectors(code):
        column = _loaded(code, inputs, dtype, lanes, at=at)
        sums = [code.variable(code.constant(x.neutral, dtype, lanes)) for x in totals]
        with code.loop(0, rows) as i:
            terms = formula(_loaded(code, column, dtype, lanes, i, at))
            for result in results:
                result.out.row(i).store(terms[result.term], at)
            for total, so_far in zip(totals, sums):
                so_far.set(total.combine(so_far, terms[total.term].astype(dtype)))
        for total, so_far in zip(totals, sums):
            total.store(so_far, 0, at)


def only_if(code: Code, condition: Any, kernel: Any, *arguments: Any) -> None:
    """Run a kernel unless a single number is 0."""
    (test,) = _loaded(code, [condition], np.dtype(np.float64), 1, 0)
    with code.when(test != 0):
        kernel(code, *arguments)


def combine_chunks(code: Code, total: Total, n_chunks: Index, width: Width) -> None:
    """Add the other rows, each the total of a chunk, to the first, in their order."""
    chunks: Matrix = total.out
    with code.loop(1, n_chunks) as i:
        for at in width.vectors(code):
            chunks.store(total.combine(chunks.load(at), chunks.row(i).load(at)), at)


def _loaded(
    code: Code,
    inputs: Sequence[Any],
    dtype: np.dtype,
    lanes: int,
    i: Index | None = None,
    at: Vector | None = None,
) -> list[Any]:
    """Load each input as soon as its place is known, so outside the inner loops."""

    def load(x: Any) -> Any:
        if isinstance(x, float):
            return code.constant(x, dtype, lanes)
        if not isinstance(x, Term) and i is not None:
            x = x.row(i)
        if isinstance(x, Term) or x.has_rows or (x.has_columns and at is None):
            return x
        return x.load(at or FIRST).astype(dtype).broadcast(lanes)

    return [load(x) for x in inputs]
