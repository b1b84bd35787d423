"""Backpropagation through time: the gradient of a Scan is a Scan the other way."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from skort._autodiff.axes import with_shape
from skort._autodiff.table import Gradients
from skort._graph.shapes import broadcast_like, slice_type
from skort._graph.tensor import Node, Subgraph, Tensor, apply, op, placeholder


class Order(NamedTuple):
    """How a Scan walks through a sequence that it reads or writes."""

    axis: int = 0
    reverse: bool = False

    def opposite(self) -> Order:
        return Order(self.axis, not self.reverse)


def stand_in(x: Tensor, axis: int | None = None) -> Tensor:
    """Return a body's placeholder for `x`, or for its slices along `axis`."""
    return placeholder("inner", *slice_type(x, axis))


def scan(
    body: Subgraph,
    states: Sequence[Tensor],
    sequences: Sequence[tuple[Tensor, Order]],
    captured: Sequence[Tensor],
    written: Sequence[Order],
) -> tuple[Tensor, ...]:
    """Return the last states, and then a sequence for each further output of `body`."""
    first, order = sequences[0]
    types = [(x.dtype, x.known_shape) for x in states]
    for y, (axis, _) in zip(body.outputs[len(states) :], written, strict=True):
        shape = list(y.shape)
        shape.insert(axis % (y.ndim + 1), first.shape[order.axis])
        types.append((y.dtype, tuple(shape)))
    attrs = {"body": body, "num_scan_inputs": len(sequences)}
    for side, orders in [("input", [o for _, o in sequences]), ("output", written)]:
        if orders:
            attrs[f"scan_{side}_axes"] = [o.axis for o in orders]
            attrs[f"scan_{side}_directions"] = [int(o.reverse) for o in orders]
    inputs = [*states, *(x for x, _ in sequences), *captured]
    return apply("Scan", inputs, attrs, types=types)


def by_scan(
    node: Node,
    incoming: Gradients,
    varying: Set[Tensor],
    backward: Callable[..., Gradients],
) -> Gradients:
    """Return the gradients of a Scan's inputs, given those of its outputs."""
    body: Subgraph = node.attrs["body"]
    inputs = [x for x in node.inputs if x is not None]
    end = len(body.inputs)
    n_states = end - node.attrs["num_scan_inputs"]
    inner = [*body.inputs, *body.captures]
    read = _orders(node, "input", range(n_states, end))
    written = _orders(node, "output", range(n_states, len(body.outputs)))
    sequences = [(inputs[i], order) for i, order in read.items()]

    # A step back is given the state that the step forward started from.
    kept = [op("Identity", x) for x in inner[:n_states]]
    recording = Subgraph(body.inputs, [*body.outputs[:n_states], *kept], body.captures)
    history = scan(
        recording, inputs[:n_states], sequences, inputs[end:], [Order()] * n_states
    )[n_states:]

    # Positions of the inputs whose gradients are carried, summed and stacked.
    carried = [i for i in range(n_states) if inputs[i].dtype.kind == "f"]
    summed = [i for i in range(end, len(inputs)) if inputs[i] in varying]
    stacked = [i for i in read if inputs[i] in varying]
    given = {i: g for i in written if (g := incoming[i]) is not None}
    seeds = {i: stand_in(inner[i]) for i in carried}
    seeds |= {i: stand_in(body.outputs[i]) for i in given}
    totals = {i: stand_in(inner[i]) for i in summed}
    wrt = [*carried, *summed, *stacked]
    found = backward(
        [body.outputs[i] for i in seeds], [*seeds.values()], [inner[i] for i in wrt]
    )
    results = [_or_zeros(g, inner[i]) for i, g in zip(wrt, found)]
    results = [g + totals[i] if i in totals else g for i, g in zip(wrt, results)]

    states = [*(seeds[i] for i in carried), *totals.values()]
    step_back = Subgraph(
        [*states, *body.inputs, *(seeds[i] for i in given)],
        [op("Identity", g) for g in results],
        body.captures,
    )
    forward = [(x, Order()) for x in history] + sequences
    forward += [(g, written[i]) for i, g in given.items()]
    outputs = scan(
        step_back,
        [_or_zeros(incoming[i], inputs[i]) for i in carried]
        + [broadcast_like(0, inputs[i]) for i in summed],
        [(x, order.opposite()) for x, order in forward],
        inputs[end:],
        [read[i].opposite() for i in stacked],
    )
    gradients = dict(zip(wrt, outputs))
    return [gradients.get(i) for i in range(len(inputs))]


def _orders(node: Node, side: str, positions: range) -> dict[int, Order]:
    axes, directions = (
        node.attrs.get(f"scan_{side}_{key}", [0] * len(positions))
        for key in ("axes", "directions")
    )
    return {i: Order(a, bool(d)) for i, a, d in zip(positions, axes, directions)}


def _or_zeros(g: Tensor | None, x: Tensor) -> Tensor:
    return broadcast_like(0, x) if g is None else with_shape(g, x.known_shape)
