"""Rewrites that make a graph faster and leave its results as they are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._graph.lowering import sigmoid_by_exp
from skort._graph.shapes import expand, is_static, vector
from skort._graph.tensor import ROWS, Node, Tensor, apply, constant, op
from skort._graph.walk import Rewrite, transform

_BROADCASTING = {
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Pow",
    "Min",
    "Max",
    "Equal",
    "Less",
    "LessOrEqual",
    "Greater",
    "GreaterOrEqual",
}


def _made_by(x: Tensor | None, op_type: str) -> Node | None:
    node = None if x is None else x.node
    return node if node is not None and node.op_type == op_type else None


def _holds(x: Tensor | None, value: object) -> bool:
    return x is not None and x.value is not None and x.value.tolist() == value


def _operands(node: Node) -> list[Tensor]:
    return [x for x in node.inputs if x is not None]


def resolve_shapes(n_rows: Tensor) -> Rewrite:
    """Take a shape from the batch size, so that it leaves the loop with its users."""

    def rewrite(node: Node) -> list[Tensor] | None:
        if node.op_type != "Shape" or (x := node.inputs[0]) is None:
            return None
        if x.known_shape is None:
            return None
        shape = x.shape[node.attrs.get("start", 0) : node.attrs.get("end")]
        if is_static(shape):
            return [constant(shape, np.int64)]
        sizes = [n_rows if size == ROWS else size for size in shape]
        known = [size for size in sizes if isinstance(size, int | Tensor)]
        return [vector(*known)] if len(known) == len(sizes) else None

    return rewrite


def sum_rows_by_product(n_rows: Tensor) -> Rewrite:
    """Sum a matrix over its rows with a row of ones, in place of the slow ReduceSum."""

    def rewrite(node: Node) -> list[Tensor] | None:
        if node.op_type != "ReduceSum" or len(node.inputs) != 2:
            return None
        x, axes = node.inputs
        if x is None or x.dtype.kind != "f" or not _holds(axes, [0]):
            return None
        if len(x.known_shape or ()) != 2 or x.shape[0] != ROWS:
            return None
        total = expand(constant(1, x.dtype), vector(1, n_rows), (1, ROWS)) @ x
        return [total if node.attrs.get("keepdims", 1) else op("Squeeze", total, [0])]

    return rewrite


def column_as_row(node: Node) -> list[Tensor] | None:
    """Compute `matrix.T @ column` as `row @ matrix`, which transposes nothing."""
    if node.op_type != "Gemm" or node.attrs != {"transA": 1} or len(node.inputs) != 2:
        return None
    matrix, column = _operands(node)
    shape = node.outputs[0].known_shape
    if not is_static(shape) or shape is None or shape[1] != 1:
        return None
    return [op("Reshape", op("Reshape", column, [1, -1]) @ matrix, shape)]


def square_by_product(node: Node) -> list[Tensor] | None:
    """Multiply a tensor by itself, in a third of the time that Pow takes."""
    if node.op_type != "Pow" or (x := node.inputs[0]) is None:
        return None
    return [x * x] if _holds(node.inputs[1], 2) else None


def product_and_bias_in_one_node(node: Node) -> list[Tensor] | None:
    """Make a dense layer one Gemm. onnxruntime does so itself only in float32."""
    product = _made_by(node.inputs[0], "MatMul") if node.op_type == "Add" else None
    if product is None or node.outputs[0].dtype.kind != "f":
        return None
    (x, weight), (_, bias) = _operands(product), _operands(node)
    if len(x.known_shape or ()) != 2 or len(weight.known_shape or ()) != 2:
        return None
    if bias.known_shape != weight.shape[1:]:
        return None
    return list(apply("Gemm", [x, weight, bias], {}, name=product.name))


def mask_in_one_node(node: Node) -> list[Tensor] | None:
    """Compute `Cast(relu > 0)`, the mask in a Relu's gradient, in one pass."""
    greater = _made_by(node.inputs[0], "Greater") if node.op_type == "Cast" else None
    if greater is None:
        return None
    x, threshold = greater.inputs
    if x is None or not _made_by(x, "Relu") or not _holds(threshold, 0):
        return None
    if x.dtype != node.outputs[0].dtype:
        return None
    if x.dtype == np.float64:
        return [op("Sign", x)]
    if x.dtype != np.float32:
        return None
    # Sign is slow in float32. This slope takes every normal positive number to 1.
    return [op("HardSigmoid", x, alpha=float(np.finfo(np.float32).max), beta=0.0)]


def match_ranks(node: Node) -> list[Tensor] | None:
    """Give a lone number the rank of the column that it is combined with.

    Otherwise onnxruntime broadcasts it a row at a time, which is 50 times slower.
    """
    result = node.outputs[0]
    if node.op_type not in _BROADCASTING or result.known_shape is None:
        return None
    if result.ndim < 2 or result.shape[-1] != 1 or set(result.shape) == {1}:
        return None

    def matched(x: Tensor | None) -> Tensor | None:
        if x is None or x.known_shape not in ((), (1,)):
            return x
        if x.value is not None:
            return constant(x.value.reshape((1,) * result.ndim))
        return op("Reshape", x, [1] * result.ndim)

    operands = [matched(x) for x in node.inputs]
    types = [(result.dtype, result.shape)]
    return list(apply(node.op_type, operands, node.attrs, types=types, name=node.name))


def tuned(outputs: Sequence[Tensor], n_rows: Tensor) -> list[Tensor]:
    results = list(outputs)
    for rewrite in (
        *(resolve_shapes(n_rows), sum_rows_by_product(n_rows), mask_in_one_node),
        *(square_by_product, sigmoid_by_exp, column_as_row),
        *(product_and_bias_in_one_node, match_ranks),
    ):
        results = transform(results, rewrite)
    return results
