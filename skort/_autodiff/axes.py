"""Moving entries between shapes whose sizes may be symbolic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._graph.shapes import broadcast_like, expand, reshape_like, size_of, vector
from skort._graph.tensor import Dim, Tensor, apply, constant, op

#: A size: a number, or an int64 scalar that is computed when the graph runs.
Size = int | Tensor


def sizes(x: Tensor) -> list[Size]:
    return [n if isinstance(n, int) else size_of(x, i) for i, n in enumerate(x.shape)]


def as_vector(values: Sequence[Size]) -> Tensor:
    if any(isinstance(n, Tensor) for n in values):
        return vector(*values)
    return constant(values, np.int64)


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    types = [(x.dtype, _known(shape))]
    target = [n if isinstance(n, int) else -1 for n in shape]
    if target.count(-1) <= 1 and 0 not in target:
        return apply("Reshape", [x, target], {}, types=types)[0]
    # Without allowzero, a size of 0 would stand for the size that `x` has there.
    is_explicit = not any(isinstance(n, int) and n == -1 for n in shape)
    attrs = {"allowzero": int(is_explicit)}
    return apply("Reshape", [x, as_vector(shape)], attrs, types=types)[0]


def reshape_as(x: Tensor, like: Tensor) -> Tensor:
    if like.known_shape is None or sum(not isinstance(n, int) for n in like.shape) > 1:
        return reshape_like(x, like)
    return reshape(x, sizes(like))


def zeros(shape: Sequence[Size], dtype: np.dtype) -> Tensor:
    return expand(constant(0, dtype), as_vector(shape), _known(shape))


def with_shape(x: Tensor, shape: Sequence[Dim] | None) -> Tensor:
    """Record that `x` has this shape, in a node that onnxruntime drops."""
    if shape is None or x.known_shape == tuple(shape):
        return x
    return apply("Identity", [x], {}, types=[(x.dtype, tuple(shape))])[0]


def positions(x: Tensor, axis: int) -> Tensor:
    """Return 0, 1, ... up to the size of an axis."""
    size = x.shape[axis]
    if isinstance(size, int):
        return constant(np.arange(size), np.int64)
    return op("Range", 0, size_of(x, axis), 1)


def add_at(g: Tensor, index: Tensor, axis: int, like: Tensor) -> Tensor:
    """Add slice i of `g` to slice ``index[i]`` of zeros as long as `like` on `axis`.

    ScatterND would need no broadcast index, but on several threads onnxruntime's loses
    updates when an index repeats.
    """
    axis %= g.ndim
    index = index.astype(np.int64)
    if g.ndim > 1:
        index = op("Unsqueeze", index, [i for i in range(g.ndim) if i != axis])
        index = broadcast_like(index, g)
    shape = sizes(g)
    shape[axis] = sizes(like)[axis]
    empty = zeros(shape, g.dtype)
    return op("ScatterElements", empty, index, g, axis=axis, reduction="add")


def _known(shape: Sequence[Size]) -> tuple[Dim, ...]:
    return tuple(n if isinstance(n, int) and n >= 0 else None for n in shape)
