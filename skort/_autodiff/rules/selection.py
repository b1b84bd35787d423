"""Rules for operators that choose each entry from one of their inputs."""

from __future__ import annotations

from skort._autodiff.branches import discard, select
from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, rule
from skort._graph.tensor import Tensor, op


@rule("Max", "Min")
def _extreme(g: Tensor, out: Tensor, *candidates: Tensor) -> Gradients:
    # Tied candidates share the gradient equally, as in PyTorch and JAX.
    chosen = [x == out for x in candidates]
    counts = [test.astype(g.dtype) for test in chosen]
    share = g / sum(counts[1:], counts[0])
    return [unbroadcast(select(test, share), x) for test, x in zip(chosen, candidates)]


@rule("Clip")
def _clip(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
) -> Gradients:
    is_inside = out == x
    inside, outside = select(is_inside, g), discard(is_inside, g)
    if high is None:
        return inside, None if low is None else unbroadcast(outside, low)
    is_high = out == high
    below = None if low is None else unbroadcast(discard(is_high, outside), low)
    return inside, below, unbroadcast(select(is_high, outside), high)


@rule("Where")
def _where(g: Tensor, out: Tensor, test: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return None, unbroadcast(select(test, g), a), unbroadcast(discard(test, g), b)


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
