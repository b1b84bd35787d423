"""Rewrites that make a graph faster and leave its results as they are."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from skort._graph.shapes import expand, is_static, take, vector
from skort._graph.tensor import ROWS, Node, Tensor, apply, constant, op
from skort._graph.walk import Rewrite, transform
from skort._pieces.links import logistic

_ENTRYWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Sqrt", "Sin"),
    *("Min", "Max", "Relu", "Cast"),
}
_BROADCASTING = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Equal"),
    *("Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
}
_RESHAPES = {"Reshape", "Squeeze", "Unsqueeze", "Flatten"}


def _made_by(x: Tensor | None, op_type: str) -> Node | None:
    node = None if x is None else x.node
    return node if node is not None and node.op_type == op_type else None


def _holds(x: Tensor | None, value: object) -> bool:
    return x is not None and x.value is not None and x.value.tolist() == value


def _operands(node: Node) -> list[Tensor]:
    return [x for x in node.inputs if x is not None]


def _unshaped(x: Tensor) -> Tensor:
    while x.node is not None and x.node.op_type in _RESHAPES:
        x = _operands(x.node)[0]
    return x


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


def sigmoid_by_exp(node: Node) -> list[Tensor] | None:
    """Write out the float64 Sigmoid, whose own kernel is slower than its formula."""
    if node.op_type != "Sigmoid" or node.outputs[0].dtype != np.float64:
        return None
    return [logistic(_operands(node)[0])]


def merge_reshapes(node: Node) -> list[Tensor] | None:
    """Reshape once, or not at all, where a chain of nodes only changes the shape."""
    result = node.outputs[0]
    if node.op_type not in _RESHAPES or not is_static(result.known_shape):
        return None
    source = _unshaped(result)
    if source.known_shape == result.shape:
        return [source]
    return None if source is node.inputs[0] else [op("Reshape", source, result.shape)]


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
    if _unshaped(bias).known_shape == (1, *bias.shape):
        bias = _unshaped(bias)
    return list(apply("Gemm", [x, weight, bias], {}, name=product.name))


def scale_and_add_in_one_node(node: Node) -> list[Tensor] | None:
    """Compute `number * row + row` as a Gemm, which is fast in float32."""
    shape = node.outputs[0].known_shape
    if node.op_type != "Add" or node.outputs[0].dtype != np.float32:
        return None
    if shape is None or not is_static(shape) or shape[:-1] != (1,):
        return None
    for term, other in permutations(_operands(node)):
        product = _made_by(term, "Mul")
        if product is None or other.known_shape != shape:
            continue
        for number, row in permutations(_operands(product)):
            if number.known_shape == () and row.known_shape == shape:
                matrix = op("Reshape", number, [1, 1])
                return list(apply("Gemm", [matrix, row, other], {}, name=node.name))
    return None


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


def tabulate_scalars(iteration: Tensor, state: set[Tensor]) -> Rewrite:
    """Compute scalars that depend only on the step, such as rates, before the loop.

    `f(table[i])` becomes `f(table)[i]`: a step then pays for one Gather, however long
    the formula is.
    """
    varying = {iteration, *state}

    def table_of(x: Tensor) -> Tensor | None:
        gather = _made_by(x, "Gather")
        if gather is None or gather.inputs[1] is not iteration:
            return None
        return None if gather.inputs[0] in varying else gather.inputs[0]

    def rewrite(node: Node) -> list[Tensor] | None:
        if varying.isdisjoint(node.inputs):
            return None
        varying.update(node.outputs)
        first, shape = node.inputs[0], node.outputs[0].known_shape
        if node.op_type == "Reshape" and first is not None and first.known_shape == ():
            table = table_of(first)
            if table is None or shape is None:
                return None
            varying.add(entry := take(op("Reshape", table, [-1, *shape]), iteration))
            return [entry]
        if node.op_type not in _ENTRYWISE or node.outputs[0].known_shape != ():
            return None
        operands = [
            x if x is None or x not in varying else table_of(x) for x in node.inputs
        ]
        if any(x is None for x in operands):
            return None
        table = apply(node.op_type, operands, node.attrs, name=node.name)[0]
        entry = take(table, iteration)
        varying.add(entry)
        return [entry]

    return rewrite


def tuned(outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Apply the rewrites that also pay outside a loop."""
    results = list(outputs.values())
    for rewrite in (square_by_product, sigmoid_by_exp, match_ranks):
        results = transform(results, rewrite)
    return dict(zip(outputs, results))
