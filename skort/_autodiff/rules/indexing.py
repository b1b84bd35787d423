"""Rules for operators that read or write entries by position."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._autodiff.axes import add_at, positions, reshape, reshape_as, sizes
from skort._autodiff.table import Gradients, rule, text
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Tensor, constant, op


@rule("Gather")
def _gather(g: Tensor, out: Tensor, x: Tensor, at: Tensor, axis: int = 0) -> Gradients:
    shape = sizes(x)
    size = shape[axis]
    if at.value is not None and at.value.size == 1 and isinstance(size, int):
        # As in `x[:, 0]`. Padding is several times faster than scattering.
        shape[axis], before = 1, at.value.item() % size
        return [op("Pad", reshape(g, shape), [before, size - before - 1], None, [axis])]
    if at.ndim != 1:
        shape[axis] = -1
        g, at = reshape(g, shape), op("Reshape", at, [-1])
    return [add_at(g, at, axis, x)]


@rule("GatherND")
def _gather_nd(
    g: Tensor, out: Tensor, x: Tensor, at: Tensor, batch_dims: int = 0
) -> Gradients:
    if not isinstance(depth := at.shape[-1], int):
        raise NotImplementedError("with indices of unknown length")
    # Number the slices that can be picked, and see which numbers the node picks.
    depth += batch_dims
    flat = op("Flatten", x, axis=depth)
    numbers = reshape(positions(flat, 0), sizes(x)[:depth])
    picked = op("Reshape", op("GatherND", numbers, at, batch_dims=batch_dims), [-1])
    return [reshape_as(add_at(reshape(g, [-1, sizes(flat)[1]]), picked, 0, flat), x)]


@rule("GatherElements")
def _gather_elements(
    g: Tensor, out: Tensor, x: Tensor, at: Tensor, axis: int = 0
) -> Gradients:
    empty = broadcast_like(0, x)
    return [op("ScatterElements", empty, at, g, axis=axis, reduction="add")]


@rule("ScatterElements")
def _scatter_elements(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    at: Tensor,
    updates: Tensor,
    axis: int = 0,
    reduction: bytes | str = "none",
) -> Gradients:
    d_updates = op("GatherElements", g, at, axis=axis)
    if text(reduction) == "add":
        return g, None, d_updates
    if text(reduction) != "none":
        raise NotImplementedError(f"with reduction={text(reduction)!r}")
    kept = op("ScatterElements", g, at, broadcast_like(0, updates), axis=axis)
    return kept, None, d_updates


@rule("ScatterND")
def _scatter_nd(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    at: Tensor,
    updates: Tensor,
    reduction: bytes | str = "none",
) -> Gradients:
    d_updates = op("GatherND", g, at)
    if text(reduction) == "add":
        return g, None, d_updates
    if text(reduction) != "none":
        raise NotImplementedError(f"with reduction={text(reduction)!r}")
    return op("ScatterND", g, at, broadcast_like(0, updates)), None, d_updates


@rule("TopK", all_outputs=True)
def _top_k(
    g: Gradients,
    out: Sequence[Tensor],
    x: Tensor,
    k: Tensor,
    axis: int = -1,
    **attrs: int,
) -> Gradients:
    return [op("ScatterElements", broadcast_like(0, x), out[1], g[0], axis=axis)]


@rule("Slice")
def _slice(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Gradients:
    if (sliced := _axes(axes, starts.shape[0])) is None:
        return [_to_sources(g, op("Slice", _numbered(x), starts, ends, axes, steps), x)]
    for i, axis in enumerate(sliced):
        start, end = _entry(starts, i), _entry(ends, i)
        step = constant([1], np.int64) if steps is None else _entry(steps, i)
        size = x.shape[axis]
        first, last = start.value, end.value
        if (
            isinstance(size, int)
            and step.value == 1
            and first is not None
            and last is not None
        ):
            # Padding is several times faster than scattering.
            kept = range(size)[first[0] : last[0]]
            g = op("Pad", g, [kept.start, size - kept.start - len(kept)], None, [axis])
        else:
            source = op("Slice", positions(x, axis), start, end, [0], step)
            g = add_at(g, source, axis, x)
    return [g]


@rule("Pad")
def _pad(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    mode: bytes | str = "constant",
) -> Gradients:
    if text(mode) == "constant":
        dx = op("Pad", g, -pads, None, axes)
        if value is None:
            return [dx]
        border = op("ReduceSum", g, keepdims=0) - op("ReduceSum", dx, keepdims=0)
        return dx, None, broadcast_like(border, value)
    if (padded := _axes(axes, x.ndim)) is None:
        return [_to_sources(g, op("Pad", _numbered(x), pads, None, axes, mode=mode), x)]
    for i, axis in enumerate(padded):
        ends = [i, i + len(padded)]
        if pads.value is None or pads.value[ends].any():
            source = op("Pad", positions(x, axis), op("Gather", pads, ends), mode=mode)
            g = add_at(g, source, axis, x)
    return [g]


def _entry(vector: Tensor, i: int) -> Tensor:
    """Return ``vector[i : i + 1]`` as int64, and as a constant if possible."""
    if vector.value is not None:
        return constant(vector.value[i : i + 1], np.int64)
    return op("Gather", vector, [i]).astype(np.int64)


def _axes(axes: Tensor | None, count: int | str | None) -> list[int] | None:
    """Return the axes, or None if they are known only when the model runs."""
    if axes is None:
        return list(range(count)) if isinstance(count, int) else None
    return None if axes.value is None else axes.value.tolist()


def _numbered(x: Tensor) -> Tensor:
    """Return the row-major number of each entry of `x`."""
    return reshape_as(positions(op("Reshape", x, [-1]), 0), x)


def _to_sources(g: Tensor, numbers: Tensor, x: Tensor) -> Tensor:
    """Add each entry of `g` to the entry of `x` whose number stands in its place."""
    g, numbers, flat = (op("Reshape", y, [-1]) for y in (g, numbers, x))
    return reshape_as(add_at(g, numbers, 0, flat), x)
