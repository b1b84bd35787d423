"""One step of a network: loss, penalty, backward pass and update rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skort import ops
from skort._autodiff.backward import backward
from skort._engines.program import Program
from skort._formulas import penalties, schedules
from skort._formulas.custom_rule import TracedRule
from skort._formulas.losses import Loss
from skort._graph.network import Network
from skort._graph.tensor import Tensor, scope
from skort._steps.data import Batch, Form, declare_batch
from skort._steps.dropout import declare_masks
from skort._steps.updates import bound_rule, declare_state, update_weights


class NetworkHyperparameters(NamedTuple):
    """Floats when they are fed, float64 scalar tensors in the graph."""

    alpha: Any = 0.0
    l1_ratio: Any = 0.0
    loss_parameter: Any = 0.0
    momentum: Any = 0.0
    beta_1: Any = 0.0
    beta_2: Any = 0.0
    epsilon: Any = 0.0
    weight_decay: Any = 0.0
    max_grad_norm: Any = 0.0
    dropout: Any = 0.0
    dropout_threshold: Any = 0.0
    rate: Any = 0.0
    #: The length of a cosine schedule.
    n_steps: Any = 0.0
    warmup_steps: Any = 0.0


class NetworkStep(NamedTuple):
    """The structure of a step. The flags leave out the nodes of what is off."""

    network: Network
    loss: Loss
    rule: str | TracedRule
    gradients: str = "auto"
    dropout: bool = False
    l1: bool = False
    weight_decay: bool = False
    clip: bool = False
    cosine: bool = False
    warmup: bool = False
    penalty: bool = True
    #: Each weight's group, if their rates differ. A group's factor is then an input.
    rate_groups: tuple[int, ...] = ()

    def program(self, form: Form) -> Program:
        program, network = Program("training"), self.network
        h = program.hyperparameters(NetworkHyperparameters)
        batch = declare_batch(program, network, form)
        masks = []
        if self.dropout:
            masks = declare_masks(program, network, h.dropout, h.dropout_threshold)
        total = program.total("loss")
        with scope("update"):
            step, weights = declare_state(program, network)

        with scope("loss"):
            # As in scikit-learn, loss and penalty are both over the batch's weight.
            size = program.n_rows if batch.weight is None else ops.sum(batch.weight)
            share = 1 / size.astype(np.float64)
        loss, grads = loss_and_gradients(self, batch, weights, h, share, masks)
        with scope("penalty"):
            penalty, grads = penalised(self, weights, grads, h, share)
        with scope("loss"):
            program.update(total, total + program.n_rows * (loss + penalty))
        with scope("update"):
            self._update(program, weights, grads, h, step)
        return program

    def _update(
        self,
        program: Program,
        weights: Sequence[Tensor],
        grads: Sequence[Tensor],
        h: NetworkHyperparameters,
        step: Tensor,
    ) -> None:
        rate = schedules.cosine(h.rate, step, h.n_steps) if self.cosine else h.rate
        if self.warmup:
            rate = schedules.warm_up(rate, step, h.warmup_steps)
        by_group = {
            group: rate * program.input(f"rate_factor_{group}", np.float64, ())
            for group in sorted(set(self.rate_groups))
        }
        rates = [by_group[group] for group in self.rate_groups] or [rate] * len(grads)
        if self.clip:
            grads = penalties.clip_by_norm(grads, h.max_grad_norm)
        decays = [
            rate * h.weight_decay if self.weight_decay and about.penalised else None
            for rate, about in zip(rates, self.network.weights)
        ]
        rule = bound_rule(self.rule, h)
        update_weights(program, rule, step, weights, grads, rates, decays)


def loss_and_gradients(
    step: NetworkStep,
    batch: Batch,
    weights: Sequence[Tensor],
    h: NetworkHyperparameters,
    share: Tensor,
    masks: Sequence[Tensor] = (),
) -> tuple[Tensor, list[Tensor]]:
    """Return `share` times the weighted sum of the rows' losses, and its gradients."""
    X, y, weight = batch
    with scope("forward"):
        raw = step.network.training_forward(X, weights, masks)
    with scope("loss"):
        rows = step.loss.rows(y, raw, h.loss_parameter)
        factor = share.astype(raw.dtype)
        if weight is not None:
            rows, factor = rows * ops.sum(weight, axis=1), factor * weight
        value = share * ops.sum(rows).astype(np.float64)
    derivative = step.loss.derivative(y, raw, h.loss_parameter, factor)
    found = backward([raw], [derivative], weights, step.gradients)
    return value, [
        ops.zeros_like(w) if g is None else g for w, g in zip(weights, found)
    ]


def penalised(
    step: NetworkStep,
    weights: Sequence[Tensor],
    grads: Sequence[Tensor],
    h: NetworkHyperparameters,
    share: Tensor,
) -> tuple[Tensor | float, list[Tensor]]:
    """Return `share` times the penalty, and `grads` with its gradient added."""
    l2 = h.alpha * (1 - h.l1_ratio) * share
    l1 = h.alpha * h.l1_ratio * share if step.l1 else None
    total: Tensor | float = 0.0
    results = []
    for weight, grad, about in zip(weights, grads, step.network.weights):
        if step.penalty and about.penalised:
            value, term = penalties.elastic_net(weight, l2, l1)
            total, grad = total + value, grad + term
        results.append(grad)
    return total, results
