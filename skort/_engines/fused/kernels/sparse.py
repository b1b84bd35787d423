"""Kernels on the batch's rows of a CSR matrix, which they read where it lies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from skort._engines.fused.kernels.code import Code, Index, Term, smaller
from skort._engines.fused.kernels.operands import (
    LINE,
    ROWS_AHEAD,
    Matrix,
    Vector,
    Width,
    index_at,
)


class SparseBatch(NamedTuple):
    values: Matrix
    #: Unsigned, so that a negative index is too large.
    columns: Matrix
    n_columns: Any
    #: Where the entries of the row at each position begin and end, already checked.
    ranges: Matrix
    #: The position of the first of these rows, their number, and that of all positions.
    position: Any
    n_rows: Any
    end: Any
    #: Rows that come in turn, and weights that stay in the cache, need no prefetching.
    prefetches_entries: bool = True
    prefetches_weights: bool = True

    def range_of(self, i: Index) -> tuple[Term, Term]:
        bounds = self.ranges.row(smaller(self.position + i, self.end - 1))
        return index_at(bounds, 0), index_at(bounds, 1)

    @contextmanager
    def entries(self, code: Code, i: Index) -> Iterator[tuple[Term, Term]]:
        """Loop over the values of a row and their columns, which are checked here."""
        with code.loop(*self.range_of(i)) as entry:
            column = index_at(self.columns, entry)
            code.require(column < self.n_columns)
            yield self.values.load(Vector(entry)), column

    @contextmanager
    def all_entries(self, code: Code) -> Iterator[tuple[Term, Term, Term]]:
        """Loop over the batch's entries: each one's number, value and column."""
        number = code.variable(0)
        with code.loop(0, self.n_rows) as i, self.entries(code, i) as (value, column):
            yield number, value, column
            number += 1

    def prefetch(self, code: Code, i: Index, weights: Any) -> None:
        """Ask for the entries of a coming row, and the weights that the next meets."""
        if self.prefetches_entries:
            begin, end = self.range_of(i + ROWS_AHEAD // 2)
            for entries in (self.values, self.columns):
                with code.loop(begin, end, LINE // entries.dtype.itemsize) as entry:
                    entries.prefetch(entry)
                entries.prefetch(end - 1)
        if self.prefetches_weights and weights.has_rows:
            with code.loop(*self.range_of(i + 1)) as entry:
                weights.row(index_at(self.columns, entry)).prefetch()


def sparse_product(
    code: Code, batch: SparseBatch, out: Any, weights: Any, width: Width
) -> None:
    with code.loop(0, batch.n_rows) as i:
        batch.prefetch(code, i, weights)
        for group in width.groups(code, exact=not weights.is_padded):
            zero = code.constant(0, batch.values.dtype, width.lanes)
            totals = [code.variable(zero) for _ in group]
            with batch.entries(code, i) as (value, column):
                row = weights.row(column)
                for at, total in zip(group, totals):
                    total += value * row.load(at).astype(value.dtype)
            for at, total in zip(group, totals):
                out.row(i).store(total.value, at)


def sparse_add(
    code: Code, batch: SparseBatch, out: Matrix, factors: Any, width: Width
) -> None:
    """Add the product of the transposed batch and `factors` to `out`."""
    with code.loop(0, batch.n_rows) as i:
        factor = factors.row(i)
        # With a margin loss, most rows move nothing.
        moves = width.lanes > 1 or factor.load() != 0
        with code.when(moves):
            for group in width.groups(code):
                parts = [factor.load(at).astype(out.dtype) for at in group]
                with batch.entries(code, i) as (value, column):
                    row = out.row(column)
                    for at, part in zip(group, parts):
                        row.store(row.load(at) + value * part, at)


def sparse_values(code: Code, batch: SparseBatch, out: Matrix) -> None:
    with batch.all_entries(code) as (number, value, _):
        out.row(number).store(value)


def gather(
    code: Code, batch: SparseBatch, out: Matrix, weights: Any, width: Width
) -> None:
    """Copy the row of `weights` that each stored entry meets."""
    with batch.all_entries(code) as (number, _, column):
        for at in width.vectors(code, exact=not weights.is_padded):
            out.row(number).store(weights.row(column).load(at), at)


def scatter(
    code: Code, batch: SparseBatch, out: Matrix, rows: Matrix, width: Width
) -> None:
    """Put back rows such as `gather` gives."""
    with batch.all_entries(code) as (number, _, column):
        for at in width.vectors(code):
            out.row(column).store(rows.row(number).load(at), at)
