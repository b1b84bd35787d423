"""A network's epochs: the split, the schedule and the stopping rule of MLPRegressor."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from skort._estimators.fit_loop import (
    MIN_ADAPTIVE_RATE,
    EpochRun,
    FitCall,
    Progress,
    check_validation_weight,
)
from skort._estimators.split import stratified_split
from skort._graph.network import Network
from skort._runtime.devices import parse_device
from skort._training.dropout import Masks
from skort._training.inference import predict
from skort._training.network_step import layout_of
from skort._training.packing import Arrays
from skort._training.sizing import training_threads
from skort._training.source import BatchSource
from skort._training.trainer import Trainer

_AUTO_BATCH = 200


class NetworkRun(EpochRun):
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
        self.dtype = call.dtype
        self._start_history()
        source = self._take_data()
        self._step = estimator._step(network, source.form)
        self._layout = layout_of(network, self._step.rule)
        state, self._first_step = self._start_optimizer(weights)
        self._trainer = Trainer(
            self._step,
            source,
            state,
            estimator.n_threads,
            self._batch_size,
            self._device,
            self._first_step,
        )
        self._earlier_steps = estimator._n_steps - self._first_step
        self._masks = self._dropout_masks()
        # A warm start that never beats the earlier score keeps its last weights.
        is_first = (
            estimator.early_stopping and estimator.best_validation_score_ == -np.inf
        )
        self._best = weights if is_first else None
        self._has_diverged = False

    def pause(self) -> bool:
        """Let go of the estimator and the data; return whether `go_on` may follow.

        Custom pieces are traced, callbacks set up and threads counted at every call.
        """
        est = self.estimator
        del self.estimator, self.call
        is_builtin = isinstance(est.loss, str) and isinstance(est.solver, str)
        has_callbacks = hasattr(est, "_skl_callbacks")
        n_rows = _AUTO_BATCH if est.batch_size == "auto" else est.batch_size
        n_threads = training_threads(est.n_threads, self._network, n_rows, False)
        is_small = n_threads == 1
        return self._trainer.pause() and is_builtin and is_small and not has_callbacks

    def go_on(self, estimator: Any, call: FitCall) -> None:
        """Train as a new run would, for a further `partial_fit` of the same form."""
        self.estimator, self.call = estimator, call
        self._trainer.go_on(self._take_data())
        self.train(Progress())

    def _take_data(self) -> BatchSource:
        self._split()
        self._batch_size = self._choose_batch_size()
        data = self.call.data
        source = BatchSource(data.X, data.y, data.weight, self._network, self._device)
        if self.estimator._dropout:
            source.make_room(sum(self._network.mask_widths))
        return source

    def _start_history(self) -> None:
        est = self.estimator
        if not hasattr(est, "loss_curve_"):
            est.loss_curve_ = []
            est.best_loss_ = est.validation_scores_ = est.best_validation_score_ = None
        # The criterion may differ from the previous call's.
        if not est.early_stopping and est.best_loss_ is None:
            est.best_loss_, est._no_improvement_count = np.inf, 0
        elif est.early_stopping and (
            est.best_loss_ is not None or not est.validation_scores_
        ):
            est.validation_scores_, est.best_validation_score_ = [], -np.inf
            est.best_loss_, est._no_improvement_count = None, 0

    def _split(self) -> None:
        est, call = self.estimator, self.call
        self._order = np.arange(len(call.data.y), dtype=np.int64)
        self._validation = call.validation
        if not est.early_stopping:
            return
        if self._validation is None:
            fraction, generator = est.validation_fraction, call.random_state
            if (strata := est._strata(call.data.y)) is None:
                self._order, held_out = train_test_split(
                    self._order, test_size=fraction, random_state=generator
                )
            else:
                self._order, held_out = stratified_split(strata, fraction, generator)
            self._validation = call.data.subset(held_out)
            check_validation_weight(self._validation.weight)
            if len(held_out) < 2:
                raise ValueError(
                    "The validation set is too small. Increase 'validation_fraction' "
                    "or the size of your dataset."
                )

    def _choose_batch_size(self) -> int:
        requested, n_samples = self.estimator.batch_size, len(self._order)
        if requested == "auto":
            return min(_AUTO_BATCH, n_samples)
        if requested > n_samples:
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. It is going "
                "to be clipped",
                stacklevel=2,
            )
        return int(min(requested, n_samples))

    def _start_optimizer(self, weights: Sequence[np.ndarray]) -> tuple[Arrays, int]:
        """Set the rate, and return the state and its step count."""
        est = self.estimator
        custom = not isinstance(est.solver, str)
        self._solver = f"custom:{type(est.solver).__name__}" if custom else est.solver
        self._schedule = "constant" if self._solver == "adam" else est.learning_rate
        self._rate = self._base = float(est.learning_rate_init)
        old = est._optimizer
        if self.call.incremental and old is not None and old["solver"] == self._solver:
            state = self._layout.resume(weights, old["slots"])
            if state is not None:
                if self._schedule == "invscaling":
                    self._decay_rate()
                elif self._schedule == "adaptive" and old["base_rate"] == self._base:
                    self._rate = old["rate"]
                return state, old["step"]
        return self._layout.start(weights), 0

    def _dropout_masks(self) -> Masks | None:
        est = self.estimator
        if not self._step.dropout:
            return None
        if est._dropout_seed is None:  # from a copy, so that shuffling is as without it
            est._dropout_seed = int(
                copy.deepcopy(self.call.random_state).randint(2**31 - 1)
            )
        widths = self._network.mask_widths
        return Masks(est._dropout_seed, est._dropout, widths, self._earlier_steps)

    def epoch(self) -> bool:
        est, trainer, order = self.estimator, self._trainer, self._order
        if est.shuffle:
            self.call.random_state.shuffle(order)
        n_steps = self.max_iter * -(-len(order) // self._batch_size)
        numbers = est._numbers(self._step.loss, self._rate, n_steps)
        before = trainer.rows_done
        total = trainer.run(order, self._batch_size, numbers, extra_feeds=self._masks)
        if trainer.rows_done == before:
            raise ValueError(
                "The weights of the training rows sum to zero in every batch."
            )

        est.n_iter_ += 1
        est.t_ += len(order)
        est.loss_ = float(total) / (trainer.rows_done - before)
        est.loss_curve_.append(est.loss_)
        if est.verbose:
            print(f"Iteration {est.n_iter_}, loss = {est.loss_:.8f}")
        stalled = self._score() if est.early_stopping else self._track_loss()
        est._no_improvement_count = est._no_improvement_count + 1 if stalled else 0
        if self._schedule == "invscaling":
            self._decay_rate()
        return est._no_improvement_count > est.n_iter_no_change and self._give_up()

    def _decay_rate(self) -> None:
        self._rate = self._base / (self.estimator.t_ + 1) ** self.estimator.power_t

    def _track_loss(self) -> bool:
        est = self.estimator
        stalled = est.loss_ > est.best_loss_ - est.tol
        est.best_loss_ = min(est.best_loss_, est.loss_)
        return stalled

    def _score(self) -> bool:
        est, samples = self.estimator, self._validation
        assert samples is not None
        weights, _ = self._layout.unpack(self._trainer.read())
        predicted = predict(
            self._network,
            weights,
            samples.X,
            est._validation_link(),
            rows=samples.rows,
            n_threads=est.n_threads,
            device=self._device,
        )
        score = est._validation_score(samples, predicted)
        est.validation_scores_.append(score)
        self._has_diverged = not np.isfinite(score + est.loss_)
        if est.verbose:
            print(f"Validation score: {score:f}")
        stalled = score < est.best_validation_score_ + est.tol
        if score > est.best_validation_score_:
            est.best_validation_score_, self._best = score, weights
        return stalled

    def _give_up(self) -> bool:
        """Lower an adaptive rate if it can go lower; return whether to stop instead."""
        est = self.estimator
        stop = self._schedule != "adaptive" or self._rate <= MIN_ADAPTIVE_RATE
        if not stop:
            self._rate /= 5
            est._no_improvement_count = 0
        if est.verbose:
            criterion = "Validation score" if est.early_stopping else "Training loss"
            outcome = (
                "Stopping." if stop else f"Setting learning rate to {self._rate:f}"
            )
            if stop and self._schedule == "adaptive":
                outcome = f"Learning rate too small. {outcome}"
            print(
                f"{criterion} did not improve more than tol={est.tol:f} for "
                f"{est.n_iter_no_change} consecutive epochs. {outcome}"
            )
        return stop

    def warn_unless(self, converged: bool) -> None:
        # A cosine schedule is meant to use all of its epochs.
        if not converged and not self._step.cosine:
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) reached "
                "and the optimization hasn't converged yet.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def publish(self) -> None:
        self.estimator._set_weights(self._store_optimizer())

    def finish(self) -> None:
        weights = self._store_optimizer()
        self.estimator._set_final_weights(weights if self._best is None else self._best)
        if self._has_diverged:
            warnings.warn(
                "Training diverged: the loss or the score is not finite, and the "
                "weights kept by early stopping may be untrained. Scale the data, "
                "lower learning_rate_init, or check that the loss is always defined.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _store_optimizer(self) -> list[np.ndarray]:
        """Write the optimizer's state to the estimator, and return the weights."""
        weights, slots = self._layout.unpack(self._trainer.read())
        self.estimator._n_steps = self._earlier_steps + self._trainer.steps_done
        self.estimator._optimizer = {
            "solver": self._solver,
            "step": self._trainer.steps_done,
            "base_rate": self._base,
            "rate": self._rate,
            "slots": slots,
        }
        return weights
