"""One step of a member of the tabular ensemble."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skort._engines.program import Program
from skort._formulas import schedules
from skort._formulas.losses import Loss
from skort._formulas.optimizers import Adam
from skort._graph.network import Network
from skort._graph.tensor import constant, scope
from skort._training.data import Form, declare_batch
from skort._training.network_step import (
    NetworkHyperparameters,
    NetworkStep,
    loss_and_gradients,
)

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.95, 1e-8


class MemberHyperparameters(NamedTuple):
    """Floats when they are fed, float64 scalar tensors in the graph."""

    rate: Any
    weight_decay: Any
    loss_parameter: Any
    batch_size: Any
    #: The rows of all the epochs, which is the length of the schedule.
    n_rows: Any


class MemberStep(NamedTuple):
    """Adam with weight decay, in cycles, at a rate of its own for each weight.

    Its state: the rows' total loss, the steps taken, the rows seen, the weights, and
    each one's two moments.
    """

    network: Network
    loss: Loss
    rates: tuple[float, ...]

    def start(self, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
        moments = [np.zeros_like(weight) for weight in weights for _ in "mv"]
        return [*[np.zeros(())] * 3, *weights, *moments]

    def weights_in(self, state: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return state[3 : 3 + len(self.rates)]

    def program(self, form: Form) -> Program:
        program, network = Program("training"), self.network
        h = program.hyperparameters(MemberHyperparameters)
        batch = declare_batch(program, network, form)
        total, steps, seen = (
            program.variable(name, np.float64, ()) for name in ("loss", "steps", "seen")
        )
        weights = [
            program.variable(f"weight/{w.name}", network.dtype, w.shape)
            for w in network.weights
        ]
        # Every row counts the same, also in an epoch's short last batch.
        loss, grads = loss_and_gradients(
            NetworkStep(network, self.loss, "adam"),
            batch,
            weights,
            NetworkHyperparameters(loss_parameter=h.loss_parameter),
            1 / h.batch_size,
        )
        with scope("update"):
            program.update(total, total + h.batch_size * loss)
            program.update(steps, step := steps + 1)
            program.update(seen, seen + program.n_rows)
            rate = schedules.cycles(h.rate, (seen + program.n_rows / 2) / h.n_rows)
            adam = Adam(*map(constant, (_BETA_1, _BETA_2, _EPSILON)))
            for w, grad, about, factor in zip(
                weights, grads, network.weights, self.rates
            ):
                slots = {
                    name: program.variable(f"{name}/{about.name}", w.dtype, w.shape)
                    for name in "mv"
                }
                delta, new_slots = adam.update(grad, slots, w, factor * rate, step)
                kept = w * (1 - h.weight_decay * rate) if about.penalised else w
                program.update(w, kept + delta)
                for name, slot in slots.items():
                    program.update(slot, new_slots[name])
        return program
