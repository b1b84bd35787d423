"""Evaluating the weights of several epochs on a validation set."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skort._engines.choice import Compute, compile_program
from skort._engines.program import Executable, Program
from skort._formulas.links import Link
from skort._formulas.losses import Loss
from skort._graph.caches import cached
from skort._graph.network import Network
from skort._graph.tensor import scope
from skort._inference.predict import Predictor, declare_weights
from skort._runtime.devices import Device
from skort._steps.data import Form, Samples, TrainingSet, declare_batch


class Evaluation(NamedTuple):
    #: The rows' targets and weights. `weight` has ones where `samples` has none.
    samples: Samples
    weight: np.ndarray
    #: By epoch: the predictions, and the weighted sum of the rows' losses.
    predicted: np.ndarray
    losses: np.ndarray


class _Hyperparameters(NamedTuple):
    loss_parameter: Any
    first_class: Any


class Validator:
    def __init__(
        self,
        network: Network,
        loss: Loss,
        link: Link,
        data: TrainingSet,
        compute: Compute,
    ) -> None:
        def executable(data: TrainingSet) -> Executable:
            form = data.form._replace(weighted=False)
            return _compiled(network, loss, link, form, *compute[:2])

        self.data = data = copy.copy(data.for_engine(executable(data).engine))
        data.tables = data.tables[:2]  # the weights are applied in float64
        self._executable = executable(data)
        self._network, self._compute = network, compute

    def evaluate(
        self,
        weights: Iterable[Sequence[np.ndarray]],
        rows: np.ndarray | range,
        hyperparameters: Any,
    ) -> Evaluation:
        h = hyperparameters.loss_parameter, getattr(hyperparameters, "first_class", 0)
        predict = Predictor(
            self._executable, self._network, self.data, rows, self._compute
        )
        predicted, losses = zip(*(predict(each, h) for each in weights))
        samples = self.data.samples.targets_of(rows)
        weight = np.ones(len(rows)) if samples.weight is None else samples.weight
        with np.errstate(all="ignore"):  # the caller reports a divergence
            totals = (np.array(losses, np.float64) * weight).sum(axis=1)
        return Evaluation(samples, weight, np.array(predicted), totals)


@cached
def _compiled(
    network: Network, loss: Loss, link: Link, form: Form, engine: str, device: Device
) -> Executable:
    program = Program("validation")
    h = program.hyperparameters(_Hyperparameters)
    X, y, _ = declare_batch(program, network, form, h.first_class)
    with scope("forward"):
        raw = network.forward(X, declare_weights(program, network))
        program.outputs["prediction"] = link(raw)
    with scope("loss"):
        program.outputs["row_loss"] = loss.rows(y, raw, h.loss_parameter)
    return compile_program(program, engine, device)
