"""Keeping an unused branch out of the gradient.

An entry that Where, Clip, Max or Min leaves unused may be NaN or infinite, as in
``where(x > 0, log(x), 0)``. Its gradient is zero, but the nodes that computed it would
multiply that zero by a derivative that is not finite.
"""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import ENTRYWISE, RULES, Gradients
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Node, Tensor, constant, op

SELECTING = frozenset({"Clip", "Max", "Min", "Where"})
#: Operators whose rules turn zeros into zeros, whatever their inputs hold.
_LINEAR = frozenset(
    {
        "Add",
        "Cast",
        "CastLike",
        "Identity",
        "Mean",
        "Neg",
        "Sub",
        "Sum",
        "Concat",
        "Expand",
        "Flatten",
        "Reshape",
        "Slice",
        "Split",
        "Squeeze",
        "Gather",
        "ReduceMean",
        "ReduceSum",
        "Transpose",
        "Unsqueeze",
    }
)


def select(test: Tensor, g: Tensor) -> Tensor:
    """Return `g` where `test` holds, and zero elsewhere even if `g` is not finite."""
    return op("Where", test, g, constant(0, g.dtype))


def discard(test: Tensor, g: Tensor) -> Tensor:
    """Return what `select` leaves out."""
    return op("Where", test, constant(0, g.dtype), g)


def continues_branch(node: Node) -> bool:
    """Return whether an unused entry of the output leaves entries of inputs unused."""
    return node.op_type in ENTRYWISE or node.op_type in _LINEAR


def needs_guard(node: Node) -> bool:
    """Return whether the node's rule may multiply by a value that is not finite."""
    if node.domain:
        return False
    if node.op_type in ("Mul", "Div"):
        factor = node.inputs[1]
        if factor is not None and factor.value is not None:
            return not (np.isfinite(factor.value).all() and factor.value.all())
    return node.op_type in ENTRYWISE and node.op_type not in _LINEAR


def guarded(node: Node, g: Tensor, varying: Set[Tensor]) -> Gradients:
    """Apply an entrywise node's rule so that zero times any derivative is zero."""
    (out,) = node.outputs
    inputs = [x for x in node.inputs if x is not None]
    # The rule must not sum along a broadcast axis before the NaNs are gone.
    stretched = [_stretched(x, out) if x in varying else x for x in inputs]
    found = RULES[node.op_type](g, out, *stretched, **node.attrs)
    return [
        None if dx is None else unbroadcast(select((g != 0) | (dx == dx), dx), x)
        for x, dx in zip(inputs, found)
    ]


def _stretched(x: Tensor, out: Tensor) -> Tensor:
    shape = x.known_shape
    is_same = shape is not None and None not in shape and shape == out.known_shape
    return x if is_same else broadcast_like(x, out)
