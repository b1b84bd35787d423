"""One step of a member of the tabular ensemble."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from skort._engines.program import Program
from skort._formulas import schedules
from skort._formulas.losses import Loss
from skort._formulas.optimizers import Adam
from skort._graph.network import Network
from skort._graph.tensor import constant, scope
from skort._steps.data import Form, declare_batch
from skort._steps.network_step import (
    NetworkHyperparameters,
    NetworkStep,
    loss_and_gradients,
)
from skort._steps.updates import declare_state, update_weights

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
    """Adam with weight decay, in cycles, at a rate of its own for each weight."""

    network: Network
    loss: Loss
    rates: tuple[float, ...]

    def program(self, form: Form) -> Program:
        program, network = Program("training"), self.network
        h = program.hyperparameters(MemberHyperparameters)
        batch = declare_batch(program, network, form)
        total, seen = program.total("loss"), program.variable("seen", np.float64, ())
        with scope("update"):
            step, weights = declare_state(program, network)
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
            program.update(seen, seen + program.n_rows)
            rate = schedules.cycles(h.rate, (seen + program.n_rows / 2) / h.n_rows)
            adam = Adam(*map(constant, (_BETA_1, _BETA_2, _EPSILON)))
            rates, decay = [x * rate for x in self.rates], h.weight_decay * rate
            decays = [decay if about.penalised else None for about in network.weights]
            update_weights(program, adam, step, weights, grads, rates, decays)
        return program
