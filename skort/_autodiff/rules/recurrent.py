"""Recurrent layers, as a Scan of their cell.

A cell is given the step's input, already projected to the gates, and the states. Its
weights are those of one direction.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skort._autodiff.axes import positions, sizes, zeros
from skort._autodiff.branches import select
from skort._autodiff.scan import Order, scan, stand_in
from skort._autodiff.table import FORMULAS, text
from skort._graph.shapes import take
from skort._graph.tensor import Subgraph, Tensor, apply, op

_ACTIVATIONS = ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")


class _Cell(NamedTuple):
    """What every step of one direction shares."""

    weight: Tensor
    bias: Tensor | None
    peepholes: Tensor | None
    activations: Sequence[str]
    attrs: dict[str, Any]

    def activate(self, which: int, x: Tensor) -> Tensor:
        if (limit := self.attrs.get("clip")) is not None:
            x = op("Clip", x, -limit, limit)
        return op(self.activations[which], x)


def _rnn(cell: _Cell, x: Tensor, h: Tensor) -> list[Tensor]:
    return [cell.activate(0, x + _affine(h, cell.weight, cell.bias))]


def _gru(cell: _Cell, x: Tensor, h: Tensor) -> list[Tensor]:
    def recurrent(gate: int, state: Tensor) -> Tensor:
        bias = None if cell.bias is None else _parts(cell.bias, 3)[gate]
        return _affine(state, _parts(cell.weight, 3)[gate], bias)

    gates = _parts(x, 3, axis=1)
    update, reset = (cell.activate(0, gates[i] + recurrent(i, h)) for i in (0, 1))
    if cell.attrs.get("linear_before_reset"):
        candidate = cell.activate(1, gates[2] + reset * recurrent(2, h))
    else:
        candidate = cell.activate(1, gates[2] + recurrent(2, reset * h))
    return [(1 - update) * candidate + update * h]


def _lstm(cell: _Cell, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    def gate(which: int, memory: Tensor) -> Tensor:
        if cell.peepholes is None:
            return cell.activate(0, gates[which])
        return cell.activate(
            0, gates[which] + _parts(cell.peepholes, 3)[which] * memory
        )

    # Their order is input, output, forget, candidate.
    gates = _parts(x + _affine(h, cell.weight, cell.bias), 4, axis=1)
    admit = gate(0, c)
    keep = 1 - admit if cell.attrs.get("input_forget") else gate(2, c)
    c = keep * c + admit * cell.activate(1, gates[3])
    return [gate(1, c) * op(cell.activations[2], c), c]


def _layer(
    step: Callable[..., list[Tensor]],
    default_activations: list[str],
    n_states: int,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    *optional: Tensor | None,
    **attrs: Any,
) -> list[Tensor]:
    """Return the hidden states of all steps, and then each last state."""
    if attrs.get("layout"):
        raise NotImplementedError("with layout=1")
    bias, lengths, *initial, peepholes = [*optional, *[None] * 5][:5]
    direction = text(attrs.get("direction", "forward"))
    names = [text(n) for n in attrs.get("activations", default_activations * 2)]
    if others := set(names).difference(_ACTIVATIONS):
        raise NotImplementedError(f"with the activation {min(others)}")

    results = []
    for d in range(2 if direction == "bidirectional" else 1):
        biases = (None, None) if bias is None else _parts(take(bias, d), 2)
        cell = _Cell(
            take(r, d),
            biases[1],
            None if peepholes is None else take(peepholes, d),
            names[d * len(default_activations) :],
            attrs,
        )
        states = [
            zeros([sizes(x)[1], sizes(r)[2]], x.dtype) if s is None else take(s, d)
            for s in initial[:n_states]
        ]
        projected = _affine(x, take(w, d), biases[0])
        order = Order(reverse=d == 1 or direction == "reverse")
        *last, hidden = _unroll(step, cell, projected, states, lengths, order)
        results.append([op("Unsqueeze", y, [-3]) for y in (hidden, *last)])
    return [op("Concat", *parts, axis=-3) for parts in zip(*results)]


def _unroll(
    step: Callable[..., list[Tensor]],
    cell: _Cell,
    x: Tensor,
    states: list[Tensor],
    lengths: Tensor | None,
    order: Order,
) -> Sequence[Tensor]:
    """Return the last states, and then the hidden states of all steps."""
    outer = {k: v for k, v in cell._asdict().items() if isinstance(v, Tensor)}
    inner: dict[str, Any] = {name: stand_in(v) for name, v in outer.items()}
    sequences = [x]
    if lengths is not None:
        lengths = op("Unsqueeze", lengths.astype(np.int64), [1])
        sequences.append(op("Unsqueeze", positions(x, 0), [1, 2]) < lengths)
    before, now = [*map(stand_in, states)], [stand_in(s, 0) for s in sequences]
    after = step(cell._replace(**inner), now[0], *before)
    hidden = op("Identity", after[0])
    if lengths is not None:  # past a row's end its states stay, and its output is zero
        hidden = select(now[1], hidden)
        after = [op("Where", now[1], new, old) for new, old in zip(after, before)]
    body = Subgraph([*before, *now], [*after, hidden], [*inner.values()])
    outputs = scan(
        body, states, [(s, order) for s in sequences], [*outer.values()], [order]
    )
    return outputs if lengths is None else [select(lengths > 0, y) for y in outputs]


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.ndim == 2:
        return op("Gemm", x, weight, *[] if bias is None else [bias], transB=1)
    product = x @ op("Transpose", weight)
    return product if bias is None else product + bias


def _parts(x: Tensor, count: int, axis: int = 0) -> tuple[Tensor, ...]:
    return apply("Split", [x], {"axis": axis, "num_outputs": count}, n_outputs=count)


FORMULAS["RNN"] = partial(_layer, _rnn, ["Tanh"], 1)
FORMULAS["GRU"] = partial(_layer, _gru, ["Sigmoid", "Tanh"], 1)
FORMULAS["LSTM"] = partial(_layer, _lstm, ["Sigmoid", "Tanh", "Tanh"], 2)
