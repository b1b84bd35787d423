"""Matrices of mostly zeros, such as counts of words, at the cost of their entries.

A converter treats one as any other matrix. When the model is written, each operator
that can is applied to the entries alone, so a product looks up the weights of the terms
that occur. The matrix is built only for an operator that has no such rule.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import groupby
from operator import add
from typing import Any

import numpy as np

from skort import ops
from skort._graph.shapes import expand, take
from skort._graph.tensor import ROWS, Node, Tensor, apply, constant, op
from skort._graph.walk import transform

# Two operators that exist only until the model is written.
_MATRIX, _ON_NONZEROS = "SparseMatrix", "OnNonzeros"


def matrix(
    rows: Tensor, columns: Tensor, values: Tensor, n_rows: Tensor, width: int
) -> Tensor:
    """Return the matrix with these entries. Only those of zero may share a place."""
    types = [(values.dtype, (ROWS, width))]
    return apply(_MATRIX, [rows, columns, values, n_rows], {}, types=types)[0]


def on_nonzeros(x: Tensor, formula: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply an entrywise formula, and leave the zeros."""
    return apply(_ON_NONZEROS, [x], {"formula": formula}, types=[(x.dtype, x.shape)])[0]


def is_sparse(x: Tensor) -> bool:
    return x.node is not None and x.node.op_type == _MATRIX


def sums_at(places: Tensor, values: Tensor, length: Tensor) -> Tensor:
    """Add up the entries or rows of `values` that have the same place."""
    shape: Any = values.shape[1:]
    if shape:
        places = expand(op("Unsqueeze", places, [1]), op("Shape", values), values.shape)
        length = op("Concat", length, shape, axis=0)
    zeros = expand(constant(0, values.dtype), length, (None, *shape))
    # ScatterND is faster, but loses updates on several threads.
    return op("ScatterElements", zeros, places, values, reduction="add")


def written_out(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Return the outputs as ONNX's own operators compute them."""
    return transform(transform(outputs, _on_entries), _dense)


def _dense(node: Node) -> list[Tensor] | None:
    x, *others = _inputs(node)
    if node.op_type == _ON_NONZEROS:
        return [ops.where(x == 0, 0, node.attrs["formula"](x))]
    if node.op_type != _MATRIX:
        return None
    (columns, values, n_rows), (result,) = others, node.outputs
    flat = sums_at(x * _width(result) + columns, values, n_rows * _width(result))
    types = [(result.dtype, result.shape)]
    return list(apply("Reshape", [flat, [-1, _width(result)]], {}, types=types))


def _on_entries(node: Node) -> list[Tensor] | None:
    if node.domain or (rule := _RULES.get(node.op_type)) is None:
        return None
    blocks = _blocks(_inputs(node)[0])
    result = rule(node, blocks) if any(map(is_sparse, blocks)) else None
    return None if result is None else [result]


def _entrywise(node: Node, blocks: list[Tensor]) -> Tensor | None:
    """The other operand is the matrix itself, a constant row or a column."""
    x, *others = _inputs(node)
    other: Any = others[0] if others else None
    is_row = other is not None and other.value is not None and other.ndim <= 1
    if not (other is None or other is x or is_row or other.shape[1:] == (1,)):
        return None
    if node.outputs[0].dtype.kind != "f" or (other is x and node.op_type == "Div"):
        return None
    results = []
    for block, span in zip(blocks, _spans(blocks)):
        dense: Any = None, None, block, None
        rows, columns, values, n_rows = (
            _inputs(block.node) if is_sparse(block) else dense
        )
        operands = [] if other is None else [values if other is x else other]
        if is_row:
            row = constant(np.broadcast_to(other.value, _width(x))[span])
            operands = [row if columns is None else take(row, columns)]
        elif operands and other is not x and rows is not None:
            operands = [take(op("Squeeze", other, [1]), rows)]
        types = [(node.outputs[0].dtype, values.shape)]
        (y,) = apply(node.op_type, [values, *operands], node.attrs, types=types)
        results.append(
            y if rows is None else matrix(rows, columns, y, n_rows, _width(block))
        )
    return _side_by_side(results)


def _selection(node: Node, blocks: list[Tensor]) -> Tensor | None:
    wanted, spans = _inputs(node)[1].value, _spans(blocks)
    if node.attrs.get("axis") != 1 or wanted is None or wanted.ndim != 1:
        return None
    wanted = wanted % spans[-1].stop
    owners = np.searchsorted([span.stop for span in spans], wanted, side="right")
    runs = [owner for owner, _ in groupby(owners.tolist())]
    if len(set(runs)) < len(runs) or len(np.unique(wanted)) < len(wanted):
        return None
    results = []
    for k in runs:
        block, kept = blocks[k], wanted[owners == k] - spans[k].start
        if not is_sparse(block):
            results.append(op("Gather", block, kept, axis=1))
            continue
        rows, columns, values, n_rows = _inputs(block.node)
        places = np.full(_width(block), -1)
        places[kept] = np.arange(len(kept))
        columns = take(constant(places), columns)
        is_kept = columns >= 0
        columns, values = columns * is_kept, ops.where(is_kept, values, 0)
        results.append(matrix(rows, columns, values, n_rows, len(kept)))
    return _side_by_side(results)


def _product(node: Node, blocks: list[Tensor]) -> Tensor | None:
    _, weights, *intercepts = _inputs(node)
    if weights.value is None or weights.ndim != 2 or node.attrs.keys() - {"transB"}:
        return None
    table = weights.value.T if node.attrs.get("transB") else weights.value
    terms = []
    for block, span in zip(blocks, _spans(blocks)):
        part = constant(table[span], name=weights.name)
        if is_sparse(block):
            rows, columns, values, n_rows = _inputs(block.node)
            products = take(part, columns) * op("Unsqueeze", values, [1])
            terms.append(sums_at(rows, products, n_rows))
        else:
            terms.append(block @ part)
    return reduce(add, [*terms, *intercepts])


def _row_sums(node: Node, blocks: list[Tensor]) -> Tensor | None:
    _, *axes = _inputs(node)
    if [np.ravel(x.value).tolist() for x in axes] != [[1]] or node.outputs[0].ndim != 2:
        return None
    terms = []
    for block in blocks:
        if is_sparse(block):
            rows, _, values, n_rows = _inputs(block.node)
            terms.append(op("Unsqueeze", sums_at(rows, values, n_rows), [1]))
        else:
            terms.append(ops.sum(block, axis=1, keepdims=True))
    return reduce(add, terms)


_RULES = {
    **dict.fromkeys(["Abs", "Cast", "Div", "Mul", _ON_NONZEROS], _entrywise),
    "Gather": _selection,
    "Gemm": _product,
    "MatMul": _product,
    "ReduceSum": _row_sums,
}


def _blocks(x: Tensor) -> list[Tensor]:
    """Return the matrices that stand side by side in `x`."""
    if x.node is None or x.node.op_type != "Concat" or x.node.attrs["axis"] != 1:
        return [x]
    return [block for part in _inputs(x.node) for block in _blocks(part)]


def _spans(blocks: Sequence[Tensor]) -> list[slice]:
    ends = np.cumsum([_width(block) for block in blocks])
    return [slice(end - _width(block), end) for block, end in zip(blocks, ends)]


def _side_by_side(blocks: Sequence[Tensor]) -> Tensor:
    return blocks[0] if len(blocks) == 1 else op("Concat", *blocks, axis=1)


def _inputs(node: Any) -> Any:
    return node.inputs


def _width(x: Any) -> int:
    return x.shape[1]
