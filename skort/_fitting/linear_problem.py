"""One problem of linear SGD: a regression, or one class against the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skort._engines.choice import Compute
from skort._fitting.call import MIN_ADAPTIVE_RATE, are_finite, refuse_undefined_loss
from skort._fitting.seeds import Seed
from skort._formulas import links
from skort._inference.predict import predict
from skort._training.data import Samples, TrainingSet
from skort._training.linear_step import (
    LinearHyperparameters,
    LinearStep,
    LinearVariables,
)
from skort._training.trainer import Trainer

SCALING_ADVICE = "Scaling input data with StandardScaler or MinMaxScaler might help."
_ZERO = np.zeros(())


class LinearSettings(NamedTuple):
    #: Its network has the columns of one problem.
    step: LinearStep
    hyperparameters: LinearHyperparameters
    compute: Compute
    is_classifier: bool
    #: The score of raw predictions for the columns from a given one on.
    score: Callable[[Samples, np.ndarray, int], float]
    #: Each column's weight for its positive rows and its negative ones, or nothing.
    class_weights: Sequence[np.ndarray]
    batch_size: int
    max_iter: int
    shuffle: bool
    tol: float | None
    n_iter_no_change: int
    early_stopping: bool
    validation_fraction: float
    #: The estimator's own. If it is a number, the split has a generator to itself.
    random_state: Seed
    verbose: int


class Weights(NamedTuple):
    #: (outputs, features) and (outputs,)
    coef: np.ndarray
    intercept: np.ndarray

    def of(self, columns: slice) -> Weights:
        return Weights(self.coef[columns], self.intercept[columns])


class LinearState(NamedTuple):
    #: What predicts. With averaging it is the mean, and training goes on from `latest`.
    weights: Weights
    latest: Weights
    #: One more than the rows seen.
    t: float
    #: Of this call: the objective and the validation score after each epoch.
    loss_curve: Sequence[float] = ()
    validation_scores: Sequence[float] = ()
    engine: str | None = None


class RowOrder(NamedTuple):
    """The rows that a problem goes through, and how each epoch reorders them."""

    order: np.ndarray
    permutation: Callable[[], np.ndarray] | None
    #: Marks rows of `order` that are held out, and so are passed over.
    is_held_out: np.ndarray | None


class Problem:
    def __init__(
        self,
        settings: LinearSettings,
        state: LinearState,
        columns: slice,
        data: TrainingSet,
        validation: Samples | None,
        rows: RowOrder,
    ) -> None:
        self.columns, self.is_active = columns, True
        #: After each epoch.
        self.objectives: list[float] = []
        self.scores: list[float] = []
        self.mean_loss = 0.0
        self._settings, self._validation, self._rows = settings, validation, rows
        self._order = rows.order
        self._permutation: np.ndarray | None = None
        self._best, self._stalls = math.inf, 0
        h = settings.hyperparameters
        # The intercept is in every row and a sparse feature in few: it takes less.
        intercept_rate = h.intercept_rate * (0.01 if data.is_sparse else 1)
        self._h = h._replace(first_class=columns.start, intercept_rate=intercept_rate)
        self._class_weights = [x[columns] for x in settings.class_weights]
        self._types = settings.step.types(data.form)
        self.trainer = Trainer(
            settings.step, data, settings.batch_size, settings.compute
        )
        variables = zip(self._first_variables(state), self._types)
        self.trainer.state = [
            np.asarray(x, kind[0], "C") for x, kind in variables if kind
        ]

    def _first_variables(self, state: LinearState) -> LinearVariables:
        coef, intercept = state.latest.of(self.columns)
        mean, count = state.weights.of(self.columns), self._count(state.t)
        types = self._types
        return LinearVariables(
            *(state.t, 0.0, 0.0, coef.T, intercept),
            scale=1.0,
            l1_owed=0.0,
            l1_paid=types.l1_paid and np.zeros_like(coef.T),
            squares=types.squares and _squares(coef),
            absolutes=types.absolutes and _absolutes(coef),
            coef_sum=types.coef_sum and count * mean.coef.T,
            scale_sum=0.0,
            intercept_sum=types.intercept_sum and count * mean.intercept.astype(float),
        )

    def _count(self, t: float) -> float:
        """Return how many iterates the mean has before row `t`."""
        return max(t - self._h.average_from, 0.0)

    def _read(self) -> LinearVariables:
        values = iter(self.trainer.read())
        return LinearVariables._make([kind and next(values) for kind in self._types])

    def epoch(self) -> Iterator[None]:
        """Train for an epoch, yielding between calls, and apply the stopping rule."""
        settings, order = self._settings, self._next_order()
        yield from self.trainer.run(order, self._h, self._class_weights)
        # The state starts with `t` and the totals, which the next epoch starts anew.
        places = slice(1, 3 if self._types.penalty else 2)
        totals = [float(x) / max(len(order), 1) for x in self.trainer.read()[places]]
        self.trainer.state[places] = [_ZERO] * len(totals)
        self.mean_loss, objective = totals[0], sum(totals)
        if not settings.step.one_row:  # once an epoch is often enough for batches
            coef = self.latest().coef.astype(np.float64, copy=False)
            objective += 0.5 * self._h.l2 * _squares(coef)
            objective += self._h.l1 * _absolutes(coef)
        self.objectives.append(objective)
        if not math.isfinite(objective):
            self.check_finite(self.latest(), self.mean_loss)
        self._follow(-self._score() if settings.early_stopping else objective)

    def _next_order(self) -> np.ndarray:
        _, permutation, is_held_out = self._rows
        if permutation is not None:
            if self._permutation is None:
                self._permutation = permutation()
            self._order = self._order[self._permutation]
        order = self._order
        if is_held_out is not None:
            order = order[~is_held_out[order]]
        # With one row a step, weightless rows count, as they do in scikit-learn.
        return order if self._settings.step.one_row else self.trainer.weighty(order)

    def _score(self) -> float:
        settings, samples = self._settings, self._validation
        assert samples is not None
        coef, intercept = self.weights()
        weights = [np.ascontiguousarray(coef.T), intercept]
        network, compute = settings.step.network, settings.compute
        raw = predict(
            network, weights, samples.X, links.identity, (), compute, samples.rows
        )
        self.scores.append(settings.score(samples, raw, self.columns.start))
        return self.scores[-1]

    def _follow(self, criterion: float) -> None:
        settings = self._settings
        if settings.tol is None:
            return
        self._stalls = self._stalls + 1 if criterion > self._best - settings.tol else 0
        self._best = min(self._best, criterion)
        if self._stalls < settings.n_iter_no_change:
            return
        if settings.step.schedule == "adaptive" and self._h.rate > MIN_ADAPTIVE_RATE:
            self._h, self._stalls = self._h._replace(rate=self._h.rate / 5), 0
        else:
            self.is_active = False

    def check_finite(self, weights: Weights, loss: float = 0.0) -> None:
        if math.isinf(loss) or not are_finite(weights):
            raise ValueError(
                "Floating-point under-/overflow occurred at epoch "
                f"#{len(self.objectives)}. {SCALING_ADVICE}"
            )
        refuse_undefined_loss(loss)

    def latest(self) -> Weights:
        v = self._read()
        with np.errstate(all="ignore"):
            coef = v.coef if v.scale is None else v.coef * float(v.scale)
            return Weights(coef.T, v.intercept.astype(coef.dtype))

    def weights(self) -> Weights:
        """Return the mean of the iterates once there is one, and else the latest."""
        v = self._read()
        if v.coef_sum is None or not (count := self._count(float(v.t))):
            return self.latest()
        with np.errstate(all="ignore"):
            coef = (v.coef_sum + float(v.scale_sum) * v.coef) / count
            return Weights(coef.T, (v.intercept_sum / count).astype(coef.dtype))


def _squares(coef: np.ndarray) -> float:
    return float(np.einsum("ij,ij->", coef, coef))


def _absolutes(coef: np.ndarray) -> float:
    return float(np.einsum("ij->", np.abs(coef)))
