"""What a network's fit by epochs and by L-BFGS share."""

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
    max_fun: int
    shuffle: bool
    tol: float
    n_iter_no_change: float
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


def check_finite(
    weights: Sequence[np.ndarray],
    loss: float | None,
    optimizer: Optimizer | None = None,
) -> None:
    """Refuse a state that can't be used, or can't train on."""
    advice = "The input data may contain large values and need to be preprocessed."
    if not are_finite(weights):
        raise ValueError(f"Solver produced non-finite parameter weights. {advice}")
    refuse_undefined_loss(loss)
    if loss in (np.inf, -np.inf):
        raise ValueError(f"The loss became infinite. {advice} Try scaling X and y.")
    if has_overflowed(optimizer):
        raise ValueError(
            "Adam's moments overflowed, which would stop the weights for good. "
            f"{advice} Try scaling X and y, or dtype='float64'."
        )


def has_overflowed(optimizer: Optimizer | None) -> bool:
    if optimizer is None or optimizer["solver"] != "adam":
        return False
    return not are_finite([slots["v"] for slots in optimizer["slots"]])
