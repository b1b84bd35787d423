"""Kernels that compute a formula for each entry, and store or reduce its results."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skort._engines.fused.kernels.arithmetic import Formula, fold, maximum
from skort._engines.fused.kernels.code import Code, Index, Term, where
from skort._engines.fused.kernels.operands import (
    FIRST,
    Matrix,
    Number,
    Operand,
    Vector,
    Width,
)


class Result(NamedTuple):
    #: Its place among the formula's terms.
    term: int
    out: Operand


class Reduced(NamedTuple):
    """The sum or the maximum of a formula's term, along one axis."""

    term: int
    out: Matrix | Number
    is_maximum: bool
    #: Unless it is 0, `out` holds the total of earlier rows, and these join it.
    accumulates: Index = 0

    @property
    def neutral(self) -> float:
        return -math.inf if self.is_maximum else 0.0

    def combine(self, a: Term, b: Term) -> Term:
        return maximum(a, b) if self.is_maximum else a + b

    def store(self, total: Term, i: Index, at: Vector = FIRST) -> None:
        out = self.out.row(i)
        if isinstance(self.accumulates, Term):
            earlier = where(self.accumulates != 0, out.load(at), self.neutral)
            total = self.combine(earlier, total.astype(out.dtype))
        out.store(total, at)


class _Inputs:
    """A formula's inputs. Each is loaded as soon as its row and its column are known.

    So a single number is loaded before the loops, and what is broadcast along the inner
    loop is loaded in the outer one.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        dtype: np.dtype,
        lanes: int,
        at: Vector | None = None,
    ) -> None:
        self._dtype, self._lanes, self._at = dtype, lanes, at
        self.terms = [x if isinstance(x, Term) else self._load(x) for x in inputs]

    def row(self, i: Index) -> _Inputs:
        rows = [x if isinstance(x, Term) else x.row(i) for x in self.terms]
        return _Inputs(rows, self._dtype, self._lanes, self._at)

    def at(self, vector: Vector) -> _Inputs:
        return _Inputs(self.terms, self._dtype, self._lanes, vector)

    def _load(self, x: Any) -> Any:
        if x.has_rows or (x.has_columns and self._at is None):
            return x
        return x.load(self._at or FIRST).astype(self._dtype).broadcast(self._lanes)


def row_by_row(
    code: Code,
    formula: Formula,
    operands: Sequence[Operand],
    results: Sequence[Result],
    reductions: Sequence[Reduced],
    rows: Index,
    width: Width,
) -> None:
    """Go along each row in turn. A reduction has a total for each row."""
    dtype, lanes = formula.dtype, width.lanes
    is_padded = all(x.is_padded for x in [*operands, *(y.out for y in results)])
    inputs = _Inputs(operands, dtype, lanes)
    with code.loop(0, rows) as i:
        row, outs = inputs.row(i), [x.out.row(i) for x in results]
        totals = [
            code.variable(code.constant(x.neutral, dtype, lanes)) for x in reductions
        ]
        for at in width.vectors(code, exact=bool(reductions) or not is_padded):
            terms = formula(row.at(at).terms)
            for result, out in zip(results, outs):
                out.store(terms[result.term], at)
            for reduced, total in zip(reductions, totals):
                term = at.filled(terms[reduced.term].astype(dtype), reduced.neutral)
                total.set(reduced.combine(total, term))
        for reduced, total in zip(reductions, totals):
            reduced.store(fold(reduced.combine, total), i)


def column_by_column(
    code: Code,
    formula: Formula,
    operands: Sequence[Operand],
    results: Sequence[Result],
    reductions: Sequence[Reduced],
    rows: Index,
    width: Width,
) -> None:
    """Go down a vector of columns at a time. A reduction has a total for each."""
    dtype, lanes = formula.dtype, width.lanes
    inputs = _Inputs(operands, dtype, lanes)
    for at in width.vectors(code):
        columns = inputs.at(at)
        totals = [
            code.variable(code.constant(x.neutral, dtype, lanes)) for x in reductions
        ]
        with code.loop(0, rows) as i:
            terms = formula(columns.row(i).terms)
            for result in results:
                result.out.row(i).store(terms[result.term], at)
            for reduced, total in zip(reductions, totals):
                total.set(reduced.combine(total, terms[reduced.term].astype(dtype)))
        for reduced, total in zip(reductions, totals):
            reduced.store(total, 0, at)


def only_if(
    code: Code, condition: Operand, kernel: Callable[..., None], *arguments: Any
) -> None:
    """Run a kernel unless a single number is 0."""
    with code.when(condition.row(0).load() != 0):
        kernel(code, *arguments)


def combine_chunks(code: Code, reduced: Reduced, n_chunks: Index, width: Width) -> None:
    """Add the other rows, each the total of a chunk, to the first, in their order."""
    chunks = reduced.out
    with code.loop(1, n_chunks) as i:
        for at in width.vectors(code):
            chunks.store(reduced.combine(chunks.load(at), chunks.row(i).load(at)), at)
