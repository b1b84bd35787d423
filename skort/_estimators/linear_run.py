"""A linear model's epochs: the schedules and the stopping rule of SGDRegressor.

Each column of the weights is a problem of its own, which stops on its own.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit
from sklearn.utils import check_random_state

from skort._conversion.sklearn_sgd import latest_iterate
from skort._estimators.fit_loop import (
    MIN_ADAPTIVE_RATE,
    EpochRun,
    FitCall,
    check_validation_weight,
)
from skort._estimators.linear_batches import BatchSizes
from skort._estimators.split import stratified_split
from skort._graph.network import Network
from skort._pieces import links
from skort._runtime.devices import parse_device
from skort._training.inference import predict
from skort._training.linear_step import LinearNumbers
from skort._training.packing import Arrays
from skort._training.source import BatchSource
from skort._training.trainer import Trainer

#: The intercept is in every row and a sparse feature in few, so it takes smaller steps.
_SPARSE_INTERCEPT_RATE = 0.01
_SCALING_ADVICE = "Scaling input data with StandardScaler or MinMaxScaler might help."
_WEIGHTS = ("coef", "intercept")


class LinearRun(EpochRun):
    def __init__(
        self,
        estimator: Any,
        call: FitCall,
        network: Network,
        weights: Sequence[np.ndarray],
    ) -> None:
        super().__init__(estimator, call)
        self._network = network
        self._device = parse_device(estimator.device)
        self._started = time.perf_counter()
        self._first_t = estimator.t_
        self._split()
        data = call.data
        source = BatchSource(data.X, data.y, data.weight, network, self._device)
        self._step = estimator._step(network, source.form)
        self._numbers = self._make_numbers(source.form.sparse)
        class_weights = estimator._class_weights(data.y)
        self._state = self._first_state(weights, class_weights)
        self._batches = BatchSizes(
            estimator, call, self._step, self._numbers, class_weights
        )
        self._trainer = Trainer(
            self._step,
            source,
            self._state,
            estimator.n_threads,
            self._batches.limit,
            self._device,
        )
        self._active = np.ones(network.n_outputs, bool)
        self._best = np.full(network.n_outputs, np.inf)
        self._stalls = np.zeros(network.n_outputs, int)
        self._mean_loss = self._objective = np.zeros(network.n_outputs)
        self._rows_synced = 0

    def _split(self) -> None:
        est, data = self.estimator, self.call.data
        self._validation = self.call.validation
        if not est.early_stopping or self._validation is not None:
            self._order = np.arange(len(data.y), dtype=np.int64)
            return
        if is_classifier(est):
            generator = check_random_state(est.random_state)
            train, held_out = stratified_split(
                data.y.ravel(), est.validation_fraction, generator
            )
        else:
            splitter = ShuffleSplit(
                test_size=est.validation_fraction, random_state=est.random_state
            )
            train, held_out = next(splitter.split(data.y))
        self._order = np.sort(train).astype(np.int64, copy=False)
        self._validation = data.subset(np.sort(held_out))
        check_validation_weight(self._validation.weight)

    def _make_numbers(self, sparse: bool) -> LinearNumbers:
        est = self.estimator
        rate, offset, power = est.eta0, 0.0, 0.0
        if est.learning_rate == "invscaling":
            power = est.power_t
        elif est.learning_rate == "optimal":
            # Bottou's rule, which starts at alpha ** -0.25.
            rate, offset, power = 1 / est.alpha, est.alpha**-0.75 - 1, 1.0
        alpha = 0.0 if est.penalty is None else est.alpha
        l1_ratio = {"l1": 1.0, "elasticnet": est.l1_ratio}.get(est.penalty, 0.0)
        return LinearNumbers(
            t=est.t_,
            rate=rate,
            offset=offset,
            power=power,
            l2=alpha * (1 - l1_ratio),
            l1=alpha * l1_ratio,
            loss_parameter=est._loss_parameter(self._step.loss),
            intercept_rate=est.fit_intercept
            * (_SPARSE_INTERCEPT_RATE if sparse else 1),
            average_from=int(est.average),
        )

    def _first_state(
        self, weights: Sequence[np.ndarray], class_weights: Sequence[np.ndarray] | None
    ) -> Arrays:
        est = self.estimator
        values: dict[str, Any] = dict(zip(_WEIGHTS, weights))
        if self._step.average:
            values |= {f"average_{name}": x for name, x in values.items()}
            values["rows_seen"] = est.t_ - 1
            iterate = latest_iterate(est._averaging, weights[0].T, weights[1])
            values["coef"] = np.atleast_2d(iterate["coef"]).T
            values["intercept"] = iterate["intercept"]
        coef = values["coef"]
        if self._step.l1:
            values["l1_paid"] = np.zeros_like(coef)
            values["l1_owed"] = np.zeros(coef.shape[1])
        if self._step.carries_norms:
            values["squares"], values["absolutes"] = _norms(coef)
        if self._step.adaptive:
            values["adaptive_rate"] = np.full(coef.shape[1], est.eta0)
        if class_weights is not None:
            values["positive_weight"], values["negative_weight"] = class_weights
        types = self._step.state_types()
        return {
            name: np.asarray(values[name], dtype) for name, (dtype, _) in types.items()
        }

    @cached_property
    def _permutation(self) -> np.ndarray:
        """What each epoch does to the order of the last, as in scikit-learn.

        Drawing a new one would take a fifth of a fast epoch.
        """
        permutation = self.call.random_state.permutation(len(self._order))
        return permutation.astype(np.min_scalar_type(len(permutation)))

    def epoch(self) -> bool:
        est = self.estimator
        if est.verbose:
            print(f"-- Epoch {est.n_iter_ + 1}")
        if est.shuffle:
            self._order = self._order.take(self._permutation)
        loss, penalty = self._train_on(self._order)
        est.n_iter_ += 1
        est.t_ = self._first_t + est.n_iter_ * len(self.call.data.y)
        self._sync()
        if not self._step.one_row:
            squares, absolutes = _norms(self._state["coef"])
            penalty = 0.5 * self._numbers.l2 * squares + self._numbers.l1 * absolutes
        objective = loss if self._step.passive_aggressive else loss + penalty
        self._mean_loss = np.where(self._active, loss, self._mean_loss)
        self._objective = np.where(self._active, objective, self._objective)
        est.loss_curve_.append(float(self._objective.sum()))
        criterion = -self._score() if est.early_stopping else objective
        if est.verbose:
            self._print_epoch()
        return (
            est.tol is not None and not self.call.incremental and self._stop(criterion)
        )

    def _train_on(self, order: np.ndarray) -> np.ndarray:
        """Return the mean loss and the mean penalty of each column."""
        trainer, before = self._trainer, self._trainer.rows_done
        # With one row a step, weightless rows count, as they do in scikit-learn.
        skip = not self._step.one_row
        rate = self._numbers.rate
        if self._step.adaptive:
            rate = self._state["adaptive_rate"][self._active].max()
        total = np.zeros((2, self._network.n_outputs))
        while len(order):
            size, n_rows = self._batches.next(trainer.rows_done, rate)
            total += trainer.run(order[:n_rows], size, self._numbers, skip)
            order = order[n_rows:]
        return total / max(trainer.rows_done - before, 1)

    def _sync(self) -> None:
        """Read the state. Columns that have stopped keep what they had then."""
        state = self._trainer.read()
        if not self._active.all():
            for name, new in state.items():
                if new.ndim:
                    state[name] = np.where(self._active, new, self._state[name])
        self._state, self._rows_synced = state, self._trainer.rows_done
        if not all(np.isfinite(state[name]).all() for name in _WEIGHTS):
            raise ValueError(
                "Floating-point under-/overflow occurred at epoch "
                f"#{self.estimator.n_iter_}. {_SCALING_ADVICE}"
            )

    def _weights(self) -> list[np.ndarray]:
        prefix = "average_" if self._step.average else ""
        return [self._state[prefix + name] for name in _WEIGHTS]

    def _score(self) -> np.ndarray:
        est, samples = self.estimator, self._validation
        assert samples is not None
        raw = predict(
            self._network,
            self._weights(),
            samples.X,
            links.identity,
            rows=samples.rows,
            n_threads=est.n_threads,
            device=self._device,
        )
        scores = est._validation_scores(samples, raw)
        est.validation_scores_.append(float(scores.mean()))
        return scores

    def _stop(self, criterion: np.ndarray) -> bool:
        est = self.estimator
        self._stalls = np.where(criterion > self._best - est.tol, self._stalls + 1, 0)
        self._best = np.fmin(self._best, criterion)
        exhausted = self._active & (self._stalls >= est.n_iter_no_change)
        if self._step.adaptive and exhausted.any():
            rate = self._state["adaptive_rate"]
            lowered = exhausted & (rate > MIN_ADAPTIVE_RATE)
            self._state["adaptive_rate"] = np.where(lowered, rate / 5, rate)
            self._trainer.write(self._state)
            self._stalls[lowered] = 0
            exhausted &= ~lowered
        self._active &= ~exhausted
        if est.verbose and not self._active.any():
            seconds = self._seconds()
            print(f"Convergence after {est.n_iter_} epochs took {seconds:.2f} seconds")
        return not self._active.any()

    def _seconds(self) -> float:
        return time.perf_counter() - self._started

    def _print_epoch(self) -> None:
        est, coef = self.estimator, self._state["coef"]
        score = (
            f", Validation score: {est.validation_scores_[-1]:f}"
            if est.early_stopping
            else ""
        )
        print(
            f"Norm: {np.linalg.norm(coef):.2f}, NNZs: {np.count_nonzero(coef)}, "
            f"Bias: {self._state['intercept'].mean():.6f}, "
            f"T: {self._trainer.rows_done}, Avg. loss: {self._mean_loss.sum():f}, "
            f"Objective: {est.loss_curve_[-1]:f}{score}\n"
            f"Total training time: {self._seconds():.2f} seconds."
        )

    def warn_unless(self, converged: bool) -> None:
        if self.estimator.tol is not None and self.estimator.n_iter_ == self.max_iter:
            warnings.warn(
                "Maximum number of iteration reached before convergence. Consider "
                "increasing max_iter to improve the fit.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def publish(self) -> None:
        est = self.estimator
        coef, est.intercept_ = self._weights()
        est.coef_, est._averaging = est._public_coef(coef), None
        if self._step.average:
            est._averaging = {
                "coef": est._public_coef(self._state["coef"]),
                "intercept": self._state["intercept"],
                "average_coef": est.coef_.copy(),
                "average_intercept": est.intercept_.copy(),
            }

    def finish(self) -> None:
        if self._trainer.rows_done != self._rows_synced:  # interrupted within an epoch
            self._sync()
        self.publish()
        # Far worse than predicting zero. Sound fits of margins can reach large losses.
        y = self.call.data.y
        limit = (
            1e6
            if is_classifier(self.estimator)
            else 1e3 * (1 + np.square(y, dtype=float).mean())
        )
        if not (self._mean_loss <= limit).all():
            warnings.warn(
                f"Training diverged: the mean loss is {self._mean_loss.max():.3g}. "
                f"{_SCALING_ADVICE} So might a lower learning rate.",
                ConvergenceWarning,
                stacklevel=2,
            )


def _norms(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's sum of squares and sum of absolute values."""
    squares = np.einsum("ij,ij->j", coef, coef, dtype=np.float64)
    return squares, np.einsum("ij->j", np.abs(coef), dtype=np.float64)
