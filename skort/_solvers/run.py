"""One run of the training loop: its state, its history and its stopping rule."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skort._solvers.validation import Validator
from skort._steps.data import Samples
from skort._steps.trainer import ZERO_TOTALS, Epoch, State, Trainer, as_arrays

#: An adaptive rate is lowered no further than this.
_MIN_ADAPTIVE_RATE = 1e-6


@dataclass
class Patience:
    """Runs out after `limit` epochs in a row that don't beat the best by `tol`."""

    limit: float = math.inf
    tol: float = 0.0
    #: Whether running out divides the rate by 5, while it can, and starts anew.
    adapts: bool = False
    #: The least loss, or minus the greatest score.
    best: float = math.inf
    stalls: int = 0


class Run(ABC):
    #: Whether the end of an epoch reads its state, and whether the best one is kept.
    keeps_epochs = keeps_best = False
    has_begun = has_converged = False
    #: The weights after the epoch that did best on the validation set.
    best: Sequence[np.ndarray] | None = None
    #: What the step takes besides its hyperparameters.
    inputs: Sequence[np.ndarray] = ()
    #: The validation set's rows.
    held_out: np.ndarray | range

    def __init__(self, state: State, hyperparameters: Any, patience: Patience) -> None:
        self.state, self.hyperparameters = state, hyperparameters
        self.patience = patience
        #: After each epoch.
        self.losses: list[float] = []
        self.validation_losses: list[float] = []
        self.scores: list[float] = []

    # The family's part

    @abstractmethod
    def weights(self, state: State) -> Sequence[np.ndarray]:
        """Return the weights that predict."""

    @abstractmethod
    def _orders(self, trainer: Trainer, n_epochs: int) -> list[np.ndarray]:
        """Return the rows of each of the next epochs."""

    @abstractmethod
    def _mean_loss(self, epoch: Epoch) -> float:
        """Count an epoch, and return its entry in `losses`. Raise if it failed."""

    def validation_rows(self, samples: Samples) -> np.ndarray | range:
        return self.held_out

    def _score(self, samples: Samples, predicted: np.ndarray) -> list[float]:
        """Score each epoch's predictions. Without scores, the loss is the criterion."""
        return []

    def _epochs_ahead(self) -> float:
        """Return how many epochs the stopping rule is sure to let pass as they are."""
        return self.patience.limit - self.patience.stalls

    # What the loop calls, in this order

    def begin_epochs(self, limit: int) -> None:
        self._n_epochs = int(max(1, min(limit, self._epochs_ahead())))
        self._epochs: list[Epoch] = []
        self._scores: list[float] = []
        self._validation_loss: Any = 0.0
        self._validation_weight = 0.0
        self.state = self.state | ZERO_TOTALS

    def train(self, trainer: Trainer) -> Iterator[None]:
        """Train on a block of the rows. Yield between calls."""
        orders, self._epochs = self._orders(trainer, self._n_epochs), []
        for state, ended in trainer.run(
            self.state, orders, self.hyperparameters, self.inputs, self.keeps_epochs
        ):
            self.state, self.has_begun = state, True
            self._epochs += ended
            if len(self._epochs) < len(orders):
                yield

    def validate(self, validator: Validator) -> Iterator[None]:
        """Evaluate each of these epochs on a block of the validation set."""
        if len(rows := self.validation_rows(validator.data.samples)):
            weights = (self.weights(epoch.state()) for epoch in self._epochs)
            found = validator.evaluate(weights, rows, self.hyperparameters)
            self._validation_loss += found.losses
            self._validation_weight += float(found.weight.sum(dtype=np.float64))
            self._scores = self._score(found.samples, found.predicted)
        yield

    def end_epochs(self) -> None:
        """Record the epochs, and apply the stopping rule after each."""
        patience, epochs, best = self.patience, self._epochs, None
        for i, epoch in enumerate(epochs):
            self.losses.append(criterion := self._mean_loss(epoch))
            if self._validation_weight:
                criterion = float(self._validation_loss[i] / self._validation_weight)
                self.validation_losses.append(criterion)
            if self._scores:
                self.scores.append(self._scores[i])
                criterion = -self._scores[i]
            has_stalled = criterion > patience.best - patience.tol
            patience.stalls = patience.stalls + 1 if has_stalled else 0
            if criterion < patience.best:
                patience.best, best = criterion, epoch
            if patience.stalls >= patience.limit and not self._lower_rate():
                self.state, self.has_converged = epoch.state(), True
                break
        if best is not None and self.keeps_best and self._validation_weight:
            self.best = self.weights(best.state())
        self._epochs = []

    def _lower_rate(self) -> bool:
        h = self.hyperparameters
        if can_lower := self.patience.adapts and h.rate > _MIN_ADAPTIVE_RATE:
            self.hyperparameters, self.patience.stalls = h._replace(rate=h.rate / 5), 0
        return can_lower

    def read(self) -> State:
        """Return the state as arrays that no later epoch changes."""
        self.state = as_arrays(self.state)
        return self.state
