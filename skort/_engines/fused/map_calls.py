"""Calls of the entrywise kernels: for a plan's maps, and for its copies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from skort._engines.fused.arguments import Call, Counter
from skort._engines.fused.fuse import Kernel
from skort._engines.fused.kernels import entrywise
from skort._engines.fused.kernels.arithmetic import Formula
from skort._engines.fused.kernels.entrywise import Reduced, Result
from skort._engines.fused.kernels.operands import Matrix, Table, Width
from skort._engines.fused.layout import Layout, current, length, passed
from skort._engines.fused.values import FLOAT64, SCALAR, Size, Value
from skort._graph.tensor import ROWS

_WORD = np.dtype(np.int32)


def map_call(layout: Layout, kernel: Kernel, split: Any) -> Call:
    formula, inputs, terms = _formula_of(kernel)

    def operand(x: Value) -> Any:
        found = layout.operand(x, split)
        return _as_row(found) if 1 in kernel.size and x.size != SCALAR else found

    def reduced(x: Value) -> Reduced:
        if kernel.sums_rows and split == ROWS:
            out, tile = layout.chunk_sum(x), current(Counter.TILE)
            return Reduced(terms[x], out, x.option.is_maximum, accumulates=tile)
        return Reduced(terms[x], operand(x), x.option.is_maximum)

    by_column = kernel.sums_rows and kernel.size[1] > 1
    function = entrywise.column_by_column if by_column else entrywise.row_by_row
    arguments = (
        formula,
        tuple(map(operand, inputs)),
        tuple(Result(terms[x], operand(x)) for x in terms if x.op != "reduce"),
        tuple(map(reduced, kernel.reductions)),
        *_extent(layout, formula.dtype, kernel.size, split),
    )
    if kernel.last.op != "when":
        return Call(kernel.name, function, arguments)
    condition = operand(kernel.last.inputs[2])
    return Call(kernel.name, entrywise.only_if, (condition, function, *arguments))


def _formula_of(kernel: Kernel) -> tuple[Formula, list[Value], dict[Value, int]]:
    """Return the formula, its inputs, and the term that each output takes."""
    sources = {x: _source_of(x) for x in kernel.outputs}
    computed = {x: None for x in kernel.values if _source_of(x) is x}
    read = [*(y for x in computed for y in x.inputs), *sources.values()]
    inputs = list(dict.fromkeys(x for x in read if x not in computed))
    place = {x: i for i, x in enumerate([*inputs, *computed])}
    operations = tuple((x.op, *(place[y] for y in x.inputs)) for x in computed)
    last = kernel.last
    matrix = last.inputs[0] if last.op == "reduce" else last
    formula = Formula(FLOAT64 if kernel.size == SCALAR else matrix.dtype, operations)
    return formula, inputs, {x: place[source] for x, source in sources.items()}


def _source_of(x: Value) -> Value:
    """Return the terms of a reduction, the new entries of an update, or else `x`."""
    return x.inputs[0] if x.op == "reduce" else x.inputs[1] if x.op == "when" else x


def copy_rows(
    layout: Layout, name: str, source: Any, out: Any, like: Value, split: Any = None
) -> Call:
    """Copy a matrix of the type and size of `like`, and convert its entries."""
    dtype, (rows, columns) = like.dtype, like.size
    is_shuffled = isinstance(source, Table) and source.order is not None
    if columns == 1 and rows != 1 and not is_shuffled:
        extent = _extent(layout, dtype, like.size, split)
        return _copy(name, dtype, _as_row(source), _as_row(out), *extent)
    return _copy(
        name, dtype, source, out, length(rows, split), layout.width(dtype, columns)
    )


def copy_whole(layout: Layout, name: str, source: Any, out: Any, like: Value) -> Call:
    """Copy a fixed matrix as 4-byte words, so that one kernel serves every type."""
    if source.dtype != out.dtype:
        return copy_rows(layout, name, source, out, like)
    (rows, columns), words = like.size, source.dtype.itemsize // _WORD.itemsize
    rows, columns = (1, rows) if columns == 1 else (rows, columns)

    def as_words(x: Matrix) -> Matrix:
        stride = 0 if rows == 1 else x.stride.constant * words
        return Matrix(_WORD, x.data, passed(stride), is_padded=False)

    width = Width(passed(columns * words), layout.lanes(_WORD), False)
    return _copy(name, _WORD, as_words(source), as_words(out), passed(rows), width)


def copy_columns(layout: Layout, name: str, x: Value, split: Any) -> Iterator[Call]:
    def from_column(matrix: Value, start: int) -> Any:
        found = layout.operand(matrix, split)
        if matrix.size == SCALAR:
            return found
        offset = found.data.constant + start * matrix.dtype.itemsize
        return found._replace(
            data=found.data._replace(constant=offset), is_padded=False
        )

    at, rows = 0, length(x.size[0], split)
    for source, (start, n) in zip(x.inputs, x.option):
        operands = from_column(source, start), from_column(x, at)
        yield _copy(name, x.dtype, *operands, rows, layout.width(x.dtype, n))
        at += n


def _copy(
    name: str, dtype: np.dtype, source: Any, out: Any, rows: Any, width: Width
) -> Call:
    """A copy is a map whose formula has no operation."""
    arguments = Formula(dtype), (source,), (Result(0, out),), (), rows, width
    return Call(name, entrywise.row_by_row, arguments)


def _extent(
    layout: Layout, dtype: np.dtype, size: Size, split: Any
) -> tuple[Any, Width]:
    """Return a map's rows and width. It takes a column as one row."""
    if size[1] == 1:
        return 1, layout.width(dtype, size[0], split)
    return length(size[0], split), layout.width(dtype, size[1])


def _as_row(vector: Any) -> Any:
    if isinstance(vector, Table):
        return vector._replace(whole=vector.whole._replace(has_columns=True))
    return vector._replace(stride=None, has_columns=True)
