"""Undoing broadcasting."""

from __future__ import annotations

import numpy as np

from skort._autodiff.axes import with_shape
from skort._graph.shapes import reshape_like, shape_of
from skort._graph.tensor import Dim, Tensor, apply, op


def unbroadcast(g: Tensor, like: Tensor) -> Tensor:
    """Sum `g` over the axes along which `like` was broadcast."""
    if g.known_shape is None or like.known_shape is None:
        return _unbroadcast_any_rank(g, like)
    if extra := g.ndim - like.ndim:
        g = op("ReduceSum", g, list(range(extra)), keepdims=0)
    axes = [i for i in range(like.ndim) if _may_be_stretched(like.shape[i], g.shape[i])]
    if not axes:
        return g
    if all(like.shape[i] == 1 for i in axes):
        return op("ReduceSum", g, axes, keepdims=1)
    # Whether a symbolic size is 1 shows only when the graph runs.
    ones = op("Compress", np.arange(like.ndim, dtype=np.int64), shape_of(like) == 1)
    attrs = {"keepdims": 1, "noop_with_empty_axes": 1}
    return apply("ReduceSum", [g, ones], attrs, types=[(g.dtype, like.shape)])[0]


def _unbroadcast_any_rank(g: Tensor, like: Tensor) -> Tensor:
    """Cover what follows a Squeeze without axes, whose rank depends on the batch."""
    if like.known_shape == ():
        return with_shape(op("ReduceSum", g, keepdims=0), ())
    shape = shape_of(like)
    extra = op("Shape", op("Shape", g)) - op("Shape", shape)
    aligned = op("Concat", op("Expand", 1, extra), shape, axis=0)
    ones = op("Reshape", op("NonZero", aligned == 1), [-1])
    return reshape_like(op("ReduceSum", g, ones, noop_with_empty_axes=1), like)


def _may_be_stretched(before: Dim, after: Dim) -> bool:
    if after == 1 or (before is not None and before == after):
        return False
    return before == 1 or not isinstance(before, int)
