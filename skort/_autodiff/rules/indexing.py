"""Rules for operators that read or write entries by position."""

from __future__ import annotations

from skort._autodiff.axes import add_at, positions, reshape, sizes
from skort._autodiff.table import Gradients, rule
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Tensor, op


@rule("Gather")
def _gather(g: Tensor, out: Tensor, x: Tensor, at: Tensor, axis: int = 0) -> Gradients:
    if at.ndim != 1:
        shape = sizes(x)
        shape[axis] = -1
        g, at = reshape(g, shape), op("Reshape", at, [-1])
    return [add_at(g, at, axis, x)]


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
    if _text(reduction) == "add":
        return g, None, d_updates
    if _text(reduction) != "none":
        raise NotImplementedError(f"with reduction={_text(reduction)!r}")
    kept = op("ScatterElements", g, at, broadcast_like(0, updates), axis=axis)
    return kept, None, d_updates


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
    for i, axis in enumerate(_axes(axes, starts.shape[0])):
        start, end = op("Gather", starts, [i]), op("Gather", ends, [i])
        step = [1] if steps is None else op("Gather", steps, [i])
        g = add_at(g, op("Slice", positions(x, axis), start, end, [0], step), axis, x)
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
    if _text(mode) == "constant":
        dx = op("Pad", g, -pads, None, axes)
        if value is None:
            return [dx]
        border = op("ReduceSum", g, keepdims=0) - op("ReduceSum", dx, keepdims=0)
        return dx, None, broadcast_like(border, value)
    padded = _axes(axes, x.ndim)
    for i, axis in enumerate(padded):
        ends = [i, i + len(padded)]
        if pads.value is None or pads.value[ends].any():
            source = op("Pad", positions(x, axis), op("Gather", pads, ends), mode=mode)
            g = add_at(g, source, axis, x)
    return [g]


def _axes(axes: Tensor | None, count: int | str | None) -> list[int]:
    if axes is None and isinstance(count, int):
        return list(range(count))
    if axes is None or axes.value is None:
        raise NotImplementedError("along axes that are computed when the model runs")
    return axes.value.tolist()


def _text(attribute: bytes | str) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else attribute
