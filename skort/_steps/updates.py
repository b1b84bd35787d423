"""An update rule applied to a network's weights, and the state that this keeps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from skort._engines.program import STEPS, Program, Unshared
from skort._formulas.custom_rule import TracedRule
from skort._formulas.optimizers import BUILTIN_RULES, UpdateRule
from skort._graph.caches import cached
from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import Tensor, placeholder
from skort._runtime.session import Session
from skort._steps.trainer import State

#: For each weight, the update rule's own state by name.
Slots = list[dict[str, np.ndarray]]


def declare_state(program: Program, network: Network) -> tuple[Tensor, list[Tensor]]:
    """Declare the count of steps and the weights. Return this step's number, from 1."""
    steps = program.variable(STEPS, np.float64, ())
    program.update(steps, steps + 1)
    return program.state[steps], [
        program.variable(f"weight/{w.name}", network.dtype, w.shape)
        for w in network.weights
    ]


def update_weights(
    program: Program,
    rule: UpdateRule,
    step: Tensor,
    weights: Sequence[Tensor],
    grads: Sequence[Tensor],
    rates: Iterable[Tensor],
    decays: Iterable[Tensor | None],
) -> None:
    """Declare the rule's slots, and update them and the weights."""
    for weight, grad, rate, decay in zip(weights, grads, rates, decays):
        slots = {
            name: program.variable(f"{name}/{weight.name}", x.dtype, x.shape)
            for name, x in rule.init(weight).items()
        }
        delta, new_slots = rule.update(grad, slots, weight, rate, step)
        if decay is not None:
            delta = delta - decay * weight
        program.update(weight, weight + delta)
        for name, slot in slots.items():
            program.update(slot, new_slots[name])


def bound_rule(rule: str | TracedRule, hyperparameters: Any) -> UpdateRule:
    return BUILTIN_RULES[rule](hyperparameters) if isinstance(rule, str) else rule


class StateLayout:
    """Moves weights and slots into and out of the variables that are declared above."""

    def __init__(self, network: Network, rule: str | TracedRule) -> None:
        unused = SimpleNamespace(momentum=0, beta_1=0, beta_2=0, epsilon=0)
        self._names = [f"weight/{w.name}" for w in network.weights]
        weights = [
            placeholder(name, network.dtype, w.shape)
            for name, w in zip(self._names, network.weights)
        ]
        #: Each slot's weight, its own name, its variable's name, and its first value.
        self._slots = [
            (i, name, f"{name}/{weight.name}", x)
            for i, weight in enumerate(weights)
            for name, x in bound_rule(rule, unused).init(weight).items()
        ]
        self._init = None
        if self._slots and not isinstance(rule, str):  # ours start from zero
            outputs = {variable: x for _, _, variable, x in self._slots}
            self._init = Session(to_model(weights, outputs), optimize=False)

    def start(self, weights: Sequence[np.ndarray]) -> State:
        state: State = dict(zip(self._names, weights))
        if self._init is None:
            values = [np.zeros(weights[i].shape, x.dtype) for i, _, _, x in self._slots]
        else:
            values = [np.require(x, None, ["O", "W"]) for x in self._init.run(state)]
        for (_, _, variable, _), x in zip(self._slots, values):
            state[variable] = x.view(Unshared)
        return state | {STEPS: np.zeros(())}

    def resume(
        self, weights: Sequence[np.ndarray], n_steps: int, slots: Slots
    ) -> State | None:
        """Return the state with stored slots, or None if they no longer fit."""
        if len(slots) != len(weights) or sum(map(len, slots)) != len(self._slots):
            return None
        state: State = dict(zip(self._names, weights))
        for i, name, variable, like in self._slots:
            if (x := slots[i].get(name)) is None or x.shape != like.shape:
                return None
            state[variable] = np.asarray(x, like.dtype, "C")
        state[STEPS] = np.array(n_steps, np.float64)
        return state

    def weights(self, state: State) -> list[np.ndarray]:
        return [state[name] for name in self._names]

    def slots(self, state: State) -> Slots:
        slots: Slots = [{} for _ in self._names]
        for i, name, variable, _ in self._slots:
            slots[i][name] = state[variable]
        return slots


state_layout = cached(StateLayout)
