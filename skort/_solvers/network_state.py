"""The settings and the state of a network's fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypedDict

import numpy as np

from skort._formulas.links import Link
from skort._graph.network import Network
from skort._solvers.finite import are_finite, refuse_undefined_loss
from skort._steps.data import Samples
from skort._steps.network_step import NetworkHyperparameters, NetworkStep
from skort._steps.updates import Slots


class Criterion(Protocol):
    """How early stopping splits off and scores a network's validation set."""

    @property
    def validation_link(self) -> Link: ...

    def strata(self, y: np.ndarray) -> np.ndarray | None: ...

    def scores(self, samples: Samples, predicted: np.ndarray) -> list[float]: ...


class NetworkSettings(NamedTuple):
    step: NetworkStep
    hyperparameters: NetworkHyperparameters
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


class History(NamedTuple):
    """What a stochastic solver stops on. The lists hold this call's epochs alone."""

    early_stopping: bool
    #: With early stopping the greatest score, and else the least loss.
    best: float
    no_improvement_count: int = 0
    loss_curve: Sequence[float] = ()
    validation_scores: Sequence[float] = ()
    validation_losses: Sequence[float] = ()


class NetworkState(NamedTuple):
    weights: Sequence[np.ndarray]
    optimizer: Optimizer | None = None
    history: History | None = None
    #: The rows trained on.
    t: int = 0
    #: The steps since the weights were drawn. With the seed, they fix dropout's masks.
    n_steps: int = 0
    dropout_seed: int | None = None
    #: Of this call.
    n_iter: int = 0
    loss: float | None = None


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
