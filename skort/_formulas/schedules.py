"""Learning rates that change from step to step."""

from __future__ import annotations

from math import log, pi

from skort._graph.tensor import Tensor, op


def cosine(rate: Tensor, step: Tensor, n_steps: Tensor) -> Tensor:
    """Fall from `rate` at step 1 towards zero, along half a period."""
    # Sin, because onnxruntime 1.19 has no float64 Cos.
    return rate * (1 + op("Sin", pi / 2 - pi * (step - 1) / n_steps)) / 2


def warm_up(rate: Tensor, step: Tensor, n_steps: Tensor) -> Tensor:
    """Rise in a straight line, and reach `rate` at step `n_steps`."""
    return rate * op("Min", step / n_steps, 1.0)


def optimal(alpha: Tensor, t: Tensor) -> Tensor:
    """Return Bottou's rate at row `t`, which starts at ``alpha ** -0.25``."""
    return 1 / (alpha * ((alpha**-0.75 - 1) + t))


def inverse_scaling(rate: Tensor, t: Tensor, power: Tensor) -> Tensor:
    return rate * t**-power


def cycles(rate: Tensor, progress: Tensor) -> Tensor:
    """Rise from zero to `rate` and fall back, each time twice as slowly.

    The fourth cycle ends at a `progress` of 1.
    """
    wave = op("Sin", pi / log(2) * op("Log", 1 + 15 * progress))
    return rate * wave * wave


def cycle_end(number: int) -> float:
    """Return the progress at which one of `cycles` ends, counting from 1."""
    return (2**number - 1) / 15
