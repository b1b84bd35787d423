"""Summing the loss and its gradient over batches, for L-BFGS."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from skort._engines.program import Program
from skort._graph.tensor import scope
from skort._steps.data import Form, declare_batch
from skort._steps.network_step import (
    NetworkHyperparameters,
    NetworkStep,
    loss_and_gradients,
    penalised,
)


class GradientHyperparameters(NamedTuple):
    alpha: Any
    l1_ratio: Any
    loss_parameter: Any
    #: The total weight of the data set, and its rows.
    weight: Any
    n_rows: Any


class GradientStep(NamedTuple):
    """Its inputs are the weights. Its state is the loss and gradients, in float64."""

    objective: NetworkStep

    @property
    def network(self) -> Any:
        return self.objective.network

    def program(self, form: Form) -> Program:
        program, network = Program("gradient"), self.network
        given = program.hyperparameters(GradientHyperparameters)
        h = NetworkHyperparameters(given.alpha, given.l1_ratio, given.loss_parameter)
        batch = declare_batch(program, network, form)
        weights = [
            program.input(f"weight/{w.name}", network.dtype, w.shape)
            for w in network.weights
        ]
        share = 1 / given.weight
        loss, grads = loss_and_gradients(self.objective, batch, weights, h, share)
        with scope("penalty"):  # each batch brings its part of it
            part = share * program.n_rows / given.n_rows
            penalty, grads = penalised(self.objective, weights, grads, h, part)
        with scope("update"):
            total = program.total("loss")
            program.update(total, total + (loss + penalty))
            for grad, about in zip(grads, network.weights):
                name = f"gradient/{about.name}"
                total = program.variable(name, np.float64, about.shape)
                program.update(total, total + grad.astype(np.float64))
        return program
