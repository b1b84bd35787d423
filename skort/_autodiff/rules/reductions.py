"""Rules for sums, means and other reductions over axes."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from skort._autodiff.branches import discard, select
from skort._autodiff.table import RULES, Gradients, rule
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Tensor, constant, op

#: Sums over the reduced axes, and keeps them.
Total = Callable[[Tensor], Tensor]


def _reduction(*op_types: str) -> Callable[[Callable[..., Tensor]], None]:
    """Register ``formula(g, out, x, total)``, where `g` and `out` broadcast to `x`."""

    def register(formula: Callable[..., Tensor]) -> None:
        @rule(*op_types)
        def _(
            g: Tensor,
            out: Tensor,
            x: Tensor,
            axes: Tensor | None = None,
            keepdims: int = 1,
            noop_with_empty_axes: int = 0,
        ) -> Gradients:
            def total(y: Tensor) -> Tensor:
                return op(
                    "ReduceSum", y, axes, noop_with_empty_axes=noop_with_empty_axes
                )

            if not keepdims and axes is not None and axes.shape != (0,):
                g, out = op("Unsqueeze", g, axes), op("Unsqueeze", out, axes)
            return [formula(g, out, x, total)]

    return register


@_reduction("ReduceSum")
def _sum(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    return broadcast_like(g, x)


@_reduction("ReduceMean")
def _mean(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    return broadcast_like(g / _count(x, out), x)


@_reduction("ReduceMax", "ReduceMin")
def _extreme(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    chosen = x == out
    return select(chosen, g / total(chosen.astype(g.dtype)))


@_reduction("ReduceSumSquare")
def _sum_square(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    return (g * 2) * x


@_reduction("ReduceL1")
def _l1(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    return g * op("Sign", x)


@_reduction("ReduceL2")
def _l2(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    return discard(out == 0, g / out) * x


@_reduction("ReduceLogSum")
def _log_sum(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    return broadcast_like(g / total(x), x)


@_reduction("ReduceLogSumExp")
def _log_sum_exp(g: Tensor, out: Tensor, x: Tensor, total: Total) -> Tensor:
    return g * op("Exp", x - out)


@rule("ReduceProd")
def _product(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    axes: Tensor | None = None,
    keepdims: int = 1,
    **attrs: int,
) -> Gradients:
    if not keepdims and axes is not None and axes.shape != (0,):
        g = op("Unsqueeze", g, axes)
    # The product of the other entries, without dividing by zero.
    is_zero = (x == 0).astype(x.dtype)
    others = op("ReduceProd", x + is_zero, axes, **attrs) / (x + is_zero)
    return [select(op("ReduceSum", is_zero, axes, **attrs) == is_zero, g * others)]


@rule("GlobalAveragePool")
def _global_average_pool(g: Tensor, out: Tensor, x: Tensor) -> Gradients:
    return RULES["ReduceMean"](g, out, x, constant(range(2, x.ndim), np.int64))


@rule("GlobalMaxPool")
def _global_max_pool(g: Tensor, out: Tensor, x: Tensor) -> Gradients:
    return RULES["ReduceMax"](g, out, x, constant(range(2, x.ndim), np.int64))


@rule("CumSum")
def _cumulative_sum(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    axis: Tensor,
    exclusive: int = 0,
    reverse: int = 0,
) -> Gradients:
    return [op("CumSum", g, axis, exclusive=exclusive, reverse=1 - reverse)]


def _count(x: Tensor, out: Tensor) -> Tensor | int:
    """Return how many entries of `x` went into each entry of `out`."""
    if out.known_shape is not None and x.known_shape is not None:
        kept = out.shape or (1,) * x.ndim
        reduced = [n for n, after in zip(x.shape, kept) if n is None or n != after]
        if len(numbers := [n for n in reduced if isinstance(n, int)]) == len(reduced):
            return math.prod(numbers)
    entries = [op("ReduceProd", op("Shape", y), keepdims=0) for y in (x, out)]
    return entries[0].astype(x.dtype) / entries[1].astype(x.dtype)
