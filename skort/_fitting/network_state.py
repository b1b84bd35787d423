"""The settings and the state of a network's fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np

from skort._engines.choice import Compute
from skort._fitting.call import Criterion, are_finite, refuse_undefined_loss
from skort._graph.network import Network
from skort._training.network_step import NetworkHyperparameters, NetworkStep, Slots


class NetworkSettings(NamedTuple):
    step: NetworkStep
    hyperparameters: NetworkHyperparameters
    compute: Compute
    criterion: Criterion
    #: The name under which the optimizer's state is stored.
    solver: str
    learning_rate: str
    power_t: float
    batch_size: int | str
    max_iter: int
    max_fun: int
    shuffle: bool
    tol: float
    n_iter_no_change: float
    early_stopping: bool
    validation_fraction: float
    verbose: int
    #: The factors of the step's `rate_groups`.
    rate_factors: Sequence[np.ndarray] = ()
    #: What takes the validation set's rows, if the step's network does not.
    validation_network: Network | None = None


class Optimizer(TypedDict):
    solver: str
    step: int
    #: The rate that the schedule started from, and the one that it has reached.
    base_rate: float
    rate: float
    slots: Slots


@dataclass
class History:
    """What a stochastic solver stops on. The lists hold this call's epochs alone."""

    early_stopping: bool
    #: With early stopping the greatest score, and else the least loss.
    best: float
    no_improvement_count: int = 0
    loss_curve: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)


class NetworkState(NamedTuple):
    weights: Sequence[np.ndarray]
    optimizer: Optimizer | None
    history: History | None
    #: The rows trained on.
    t: int
    #: The steps since the weights were drawn. With the seed, they fix dropout's masks.
    n_steps: int
    dropout_seed: int | None
    #: Of this call.
    n_iter: int = 0
    loss: float | None = None
    engine: str | None = None


def check_finite(state: NetworkState) -> NetworkState:
    """Return a state that can be used and can train on, or raise."""
    advice = "The input data may contain large values and need to be preprocessed."
    if not are_finite(state.weights):
        raise ValueError(f"Solver produced non-finite parameter weights. {advice}")
    # Early stopping can keep the weights from before a divergence, if there are any.
    history, loss = state.history, state.loss
    keeps_best = history is not None and history.early_stopping
    if history and keeps_best and history.loss_curve:
        loss = history.loss_curve[0]
    refuse_undefined_loss(loss)
    if loss in (np.inf, -np.inf):
        raise ValueError(f"The loss became infinite. {advice} Try scaling X and y.")
    if not keeps_best and has_overflowed(state.optimizer):
        raise ValueError(
            "Adam's moments overflowed, which would stop the weights for good. "
            f"{advice} Try scaling X and y, or dtype='float64'."
        )
    return state


def has_overflowed(optimizer: Optimizer | None) -> bool:
    if optimizer is None or optimizer["solver"] != "adam":
        return False
    return not are_finite([slots["v"] for slots in optimizer["slots"]])
