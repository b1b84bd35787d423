"""Rules for operators that choose each entry from one of their inputs."""

from __future__ import annotations

from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, rule
from skort._graph.tensor import Tensor, op


@rule("Max", "Min")
def _extreme(g: Tensor, out: Tensor, *candidates: Tensor) -> Gradients:
    # Tied candidates share the gradient equally, as in PyTorch and JAX.
    chosen = [(x == out).astype(g.dtype) for x in candidates]
    share = g / sum(chosen[1:], chosen[0])
    return [unbroadcast(share * mask, x) for mask, x in zip(chosen, candidates)]


@rule("Clip")
def _clip(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
) -> Gradients:
    inside = g * (out == x)
    outside = g - inside
    if high is None:
        return inside, None if low is None else unbroadcast(outside, low)
    above = outside * (out == high)
    below = None if low is None else unbroadcast(outside - above, low)
    return inside, below, unbroadcast(above, high)


@rule("Where")
def _where(g: Tensor, out: Tensor, test: Tensor, a: Tensor, b: Tensor) -> Gradients:
    chosen = g * test
    return None, unbroadcast(chosen, a), unbroadcast(g - chosen, b)


@rule("Dropout")
def _dropout(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    ratio: Tensor | None = None,
    training: Tensor | None = None,
    seed: int = 0,
) -> Gradients:
    if training is not None and (training.value is None or training.value):
        raise NotImplementedError("in training mode")
    return [g]


@rule("Trilu")
def _trilu(g: Tensor, out: Tensor, x: Tensor, *k: Tensor, upper: int = 1) -> Gradients:
    return [op("Trilu", g, *k, upper=upper)]
