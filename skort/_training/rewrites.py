"""Rewrites that make the body of a loop faster and leave its results as they are."""

from __future__ import annotations

import numpy as np

from skort._graph.shapes import expand, is_static, take, vector
from skort._graph.tensor import ROWS, Node, Tensor, apply, constant, op
from skort._graph.walk import Rewrite

_ENTRYWISE = {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Sqrt", "Sin", "Min", "Max"} | {
    "Relu",
    "Cast",
}


def _made_by(x: Tensor | None, op_type: str) -> Node | None:
    node = None if x is None else x.node
    return node if node is not None and node.op_type == op_type else None


def _holds(x: Tensor | None, value: object) -> bool:
    return x is not None and x.value is not None and x.value.tolist() == value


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
        if (
            x.known_shape is None
            or x.ndim != 2
            or x.shape[0] != ROWS
            or x.shape[1] == 1
        ):
            return None
        total = expand(constant(1, x.dtype), vector(1, n_rows), (1, ROWS)) @ x
        return [total if node.attrs.get("keepdims", 1) else op("Squeeze", total, [0])]

    return rewrite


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
    # Sign is slow in float32. This slope takes every normal positive number to 1.
    return [op("HardSigmoid", x, alpha=float(np.finfo(np.float32).max), beta=0.0)]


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
