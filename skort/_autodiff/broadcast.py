"""Undoing broadcasting."""

from __future__ import annotations

from skort._graph.tensor import Tensor, op


def unbroadcast(g: Tensor, like: Tensor) -> Tensor:
    """Sum `g` over the axes along which `like` was broadcast."""
    extra = g.ndim - like.ndim
    if extra:
        g = op("ReduceSum", g, list(range(extra)), keepdims=0)
    axes = [i for i, size in enumerate(like.shape) if size == 1 and g.shape[i] != 1]
    return op("ReduceSum", g, axes, keepdims=1) if axes else g
