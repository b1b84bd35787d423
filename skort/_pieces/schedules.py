"""Learning rates that change from step to step."""

from __future__ import annotations

from math import pi
from typing import Any

from skort._graph.tensor import Tensor, op


def cosine(rate: Tensor, step: Tensor, n_steps: Tensor) -> Tensor:
    """Fall from `rate` at step 1 towards zero, along half a period."""
    # Sin, because onnxruntime 1.19 has no float64 Cos.
    return rate * (1 + op("Sin", pi / 2 - pi * (step - 1) / n_steps)) / 2


def power_decay(rate: Any, t: Any, offset: Any, power: Any) -> Any:
    """Return the rate at row `t`, from numbers or from tensors.

    With the right offset and power this is each of linear SGD's schedules.
    """
    return rate * (t + offset) ** -power
