"""Shape operations that keep what is known of symbolic sizes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._graph.tensor import (
    Dim,
    Operand,
    Tensor,
    TensorType,
    apply,
    constant,
    op,
    promote,
)


def is_static(shape: Sequence[Dim] | None) -> bool:
    return shape is not None and all(isinstance(size, int) for size in shape)


def shape_of(x: Tensor) -> Tensor:
    """Return the shape of `x` as an int64 vector, a constant if possible."""
    return constant(x.shape, np.int64) if is_static(x.known_shape) else op("Shape", x)


def size_of(x: Tensor, axis: int) -> Tensor:
    """Return the size of one axis as an int64 scalar."""
    size = x.shape[axis]
    if isinstance(size, int):
        return constant(size, np.int64)
    return op("Gather", op("Shape", x), axis)


def vector(*sizes: Tensor | int) -> Tensor:
    """Join int64 scalars and integers into a shape."""
    parts = [op("Reshape", n, [1]) if isinstance(n, Tensor) else [n] for n in sizes]
    return op("Concat", *parts, axis=0)


def expand(x: Tensor, sizes: Tensor, shape: Sequence[Dim] | None) -> Tensor:
    """Broadcast `x` to `sizes`, which the caller knows to be `shape`."""
    known = None if shape is None else tuple(shape)
    return apply("Expand", [x, sizes], {}, types=[(x.dtype, known)])[0]


def broadcast_like(x: Operand, like: Tensor) -> Tensor:
    """Broadcast a tensor, or a number of the type of `like`, to the shape of `like`."""
    if not isinstance(x, Tensor):
        x = promote(x, like)[0]
    return expand(x, shape_of(like), like.known_shape)


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    types = [(x.dtype, like.known_shape)]
    return apply("Reshape", [x, shape_of(like)], {"allowzero": 1}, types=types)[0]


def slice_type(x: Tensor, axis: int | None) -> TensorType:
    """Return the type of one slice of `x` along `axis`, or for None that of `x`."""
    if axis is None or x.known_shape is None:
        return x.dtype, x.known_shape
    return x.dtype, tuple(n for i, n in enumerate(x.shape) if i != axis % x.ndim)


def take(table: Tensor, index: Tensor | int) -> Tensor:
    """Return `table[index]`."""
    return op("Gather", table, index, axis=0)
