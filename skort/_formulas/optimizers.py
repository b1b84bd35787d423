"""The built-in update rules, written as a user writes one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from skort import ops
from skort._graph.tensor import Tensor

Slots = dict[str, Tensor]


class UpdateRule(Protocol):
    def init(self, weight: Tensor) -> Slots: ...

    def update(
        self, grad: Tensor, state: Slots, weight: Tensor, rate: Tensor, step: Tensor
    ) -> tuple[Tensor, Slots]:
        """Return what to add to the weight, and the new state. `step` counts from 1."""


class Momentum(NamedTuple):
    momentum: Tensor
    nesterov: bool

    def init(self, weight: Tensor) -> Slots:
        return {"velocity": ops.zeros_like(weight)}

    def update(
        self, grad: Tensor, state: Slots, weight: Tensor, rate: Tensor, step: Tensor
    ) -> tuple[Tensor, Slots]:
        descent = -rate * grad
        velocity = self.momentum * state["velocity"] + descent
        delta = self.momentum * velocity + descent if self.nesterov else velocity
        return delta, {"velocity": velocity}


class Adam(NamedTuple):
    beta_1: Tensor
    beta_2: Tensor
    epsilon: Tensor

    def init(self, weight: Tensor) -> Slots:
        return {"m": ops.zeros_like(weight), "v": ops.zeros_like(weight)}

    def update(
        self, grad: Tensor, state: Slots, weight: Tensor, rate: Tensor, step: Tensor
    ) -> tuple[Tensor, Slots]:
        b1, b2 = self.beta_1, self.beta_2
        m = b1 * state["m"] + (1 - b1) * grad
        v = b2 * state["v"] + (1 - b2) * grad**2
        # As in scikit-learn, epsilon sits outside the bias correction.
        rate = rate * ops.sqrt(1 - b2**step) / (1 - b1**step)
        return -rate * (m / (ops.sqrt(v) + self.epsilon)), {"m": m, "v": v}


#: Each takes the hyperparameters, as tensors.
BUILTIN_RULES: dict[str, Callable[[Any], UpdateRule]] = {
    "adam": lambda h: Adam(h.beta_1, h.beta_2, h.epsilon),
    "momentum": lambda h: Momentum(h.momentum, nesterov=False),
    "nesterov": lambda h: Momentum(h.momentum, nesterov=True),
}
