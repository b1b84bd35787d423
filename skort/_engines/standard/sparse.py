"""A sparse batch in standard operators: three vectors of its stored entries."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from skort._engines.program import ENTRIES, SparseRows
from skort._graph.shapes import expand, take, vector
from skort._graph.tensor import ROWS, Node, Tensor, apply, constant, op
from skort._graph.walk import Rewrite


class Entries(NamedTuple):
    """Tensors, or the arrays that feed them."""

    values: Any
    rows: Any
    columns: Any


def entries_of(block: Any, batch_size: int) -> Entries:
    """Return the entries of a CSR block, with rows numbered within their batch."""
    try:
        block.check_format()
    except ValueError as error:
        raise ValueError(f"The sparse matrix is malformed: {error}.") from None
    rows = np.repeat(np.arange(block.shape[0]) % batch_size, np.diff(block.indptr))
    return Entries(block.data, rows, block.indices.astype(np.int64))


def stand_ins(
    batch: SparseRows, entries: Entries, n_rows: Tensor
) -> dict[Tensor, Tensor]:
    """Return what replaces the batch's placeholders once `products` are rewritten."""
    width = batch.X.shape[1]
    cells = _column(entries.rows * width + entries.columns)
    dense = _scatter(_zeros(batch.X.dtype, n_rows, width), cells, entries.values, "add")
    return {
        batch.X: dense,
        batch.values: _column(entries.values),
        batch.columns: entries.columns,
    }


def products(batch: SparseRows, entries: Entries, n_rows: Tensor) -> Rewrite:
    """Write ``X @ w``, ``X.T @ g`` and `SparseRows.write` entry by entry."""

    def rewrite(node: Node) -> list[Tensor] | None:
        inputs: Any = node.inputs
        if node.op_type == "ScatterND" and inputs[1].node is not None:
            if inputs[1].node.inputs[0] is batch.columns:
                cells = _cells(entries.columns, inputs[0].shape[1])
                return [_scatter(inputs[0], cells, inputs[2], "none")]
            return None
        if node.op_type.startswith("Reduce") and (inputs[0].known_shape or ())[:1] == (
            ENTRIES,
        ):
            # A row may be empty, and onnxruntime 1.19 crashes on a sum of nothing.
            types = [(inputs[0].dtype, (None, inputs[0].shape[1]))]
            (padded,) = apply("Pad", [inputs[0], [0, 0, 1, 0]], {}, types=types)
            return [op(node.op_type, padded, *inputs[1:], **node.attrs)]
        is_turned = node.op_type == "Gemm" and node.attrs == {"transA": 1}
        if not (is_turned or node.op_type == "MatMul") or inputs[0] is not batch.X:
            return None
        other, ends = inputs[1], (entries.columns, entries.rows)
        source, target = ends[::-1] if is_turned else ends
        terms = take(other, source) * _column(entries.values)
        width = other.shape[1]
        zeros = _zeros(other.dtype, batch.X.shape[1] if is_turned else n_rows, width)
        return [_scatter(zeros, _cells(target, width), terms, "add")]

    return rewrite


def _column(x: Tensor) -> Tensor:
    return op("Unsqueeze", x, [1])


def _zeros(dtype: np.dtype, n_rows: Any, width: Any) -> Tensor:
    shape = n_rows if isinstance(n_rows, int) else ROWS, width
    return expand(constant(0, dtype), vector(n_rows, width), shape)


def _cells(rows: Tensor, width: int) -> Tensor:
    return _column(rows * width) + np.arange(width)


def _scatter(matrix: Tensor, cells: Tensor, terms: Tensor, how: str) -> Tensor:
    """Scatter cell by cell: ScatterND would lose updates on several threads."""
    flat = [op("Reshape", x, [-1]) for x in (matrix, cells, terms)]
    result = op("ScatterElements", *flat, reduction=how)
    types = [(matrix.dtype, matrix.shape)]
    return apply("Reshape", [result, [-1, matrix.shape[1]]], {}, types=types)[0]
