"""A network's epochs: the split, the schedule and the stopping rule of MLPRegressor."""

from __future__ import annotations

import copy
import math

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from skort._fitting.call import (
    MIN_ADAPTIVE_RATE,
    FitCall,
    Monitor,
    absorb_interrupt,
    check_validation_weight,
)
from skort._fitting.network_state import (
    History,
    NetworkSettings,
    NetworkState,
    Optimizer,
    check_finite,
    has_overflowed,
)
from skort._fitting.split import stratified_split
from skort._formulas.links import identity
from skort._inference.predict import linked, predict
from skort._inference.row_losses import row_losses
from skort._runtime.devices import to_numpy
from skort._runtime.warning import warn
from skort._training.data import Samples, TrainingSet
from skort._training.dropout import MaskBits
from skort._training.network_step import slot_layout
from skort._training.trainer import Trainer

_AUTO_BATCH = 200
_ZERO = np.zeros(())
#: Its place in the state of a `NetworkStep`.
_TOTAL_LOSS = 1


def fit_epochs(
    settings: NetworkSettings,
    state: NetworkState,
    call: FitCall,
    monitor: Monitor[NetworkState],
) -> NetworkState:
    """Return the state after training with a stochastic solver."""
    fit = _Epochs(settings, state, call)
    try:
        for _ in range(settings.max_iter):
            monitor.begin_epoch(fit.state)
            has_converged = fit.epoch()
            if monitor.end_epoch(fit.state) or has_converged:
                break
        else:  # a cosine schedule is meant to use all of its epochs
            if not call.incremental and not settings.step.cosine:
                warn(
                    f"Stochastic Optimizer: Maximum iterations ({settings.max_iter}) "
                    "reached and the optimization hasn't converged yet.",
                    ConvergenceWarning,
                )
    except KeyboardInterrupt:
        absorb_interrupt(call)
    return fit.final_state()


class _Epochs:
    def __init__(
        self, settings: NetworkSettings, state: NetworkState, call: FitCall
    ) -> None:
        self._settings, self._start, self._call = settings, state, call
        step = settings.step
        self._order, self._validation = _split(settings, call)
        self._batch_size = _batch_size(settings.batch_size, len(self._order))
        self._history = _history(state.history, settings.early_stopping)
        self._t, self._loss = state.t, state.loss
        # A warm start that never beats the earlier score keeps its last weights.
        is_first = settings.early_stopping and self._history.best == -np.inf
        self._best = state.weights if is_first else None

        is_adam = settings.solver == "adam"
        self._schedule = "constant" if is_adam else settings.learning_rate
        self._rate = self._base_rate = settings.hyperparameters.rate
        self._layout = slot_layout(step.network, step.rule)
        steps, slots = self._resume(state.optimizer if call.incremental else None)

        self._dropout_seed, masks = state.dropout_seed, None
        if step.dropout:
            if self._dropout_seed is None:  # from a copy: shuffling is as without it
                generator = copy.deepcopy(call.random_state)
                self._dropout_seed = int(generator.randint(2**31 - 1))
            masks = MaskBits(self._dropout_seed, step.network.mask_widths)
        self._trainer = Trainer(
            step,
            TrainingSet(call.data, step.network, settings.compute.device),
            self._batch_size,
            settings.compute,
            [np.array(steps, np.float64), _ZERO, *state.weights, *slots],
            masks=masks,
            steps_done=state.n_steps,
        )

    def _resume(self, old: Optimizer | None) -> tuple[int, list[np.ndarray]]:
        """Return the optimizer's step count and slots, and take up its schedule."""
        is_same = old is not None and old["solver"] == self._settings.solver
        slots = self._layout.flatten(old["slots"]) if old and is_same else None
        if old is None or slots is None:
            return 0, self._layout.start(self._start.weights)
        if self._schedule == "adaptive" and old["base_rate"] == self._base_rate:
            self._rate = old["rate"]
        self._decay_rate()
        return old["step"], slots

    def epoch(self) -> bool:
        """Train for an epoch, and return whether the stopping rule is met."""
        settings, trainer, history = self._settings, self._trainer, self._history
        if settings.shuffle:
            self._call.random_state.shuffle(self._order)
        if not len(order := trainer.weighty(self._order)):
            raise ValueError(
                "The weights of the training rows sum to zero in every batch."
            )
        n_steps = settings.max_iter * -(-len(self._order) // self._batch_size)
        h = settings.hyperparameters._replace(rate=self._rate, n_steps=n_steps)
        trainer.state[_TOTAL_LOSS] = _ZERO
        for _ in trainer.run(order, h, settings.rate_factors):
            pass

        self._t += len(self._order)
        self._loss = loss = float(to_numpy(trainer.state[_TOTAL_LOSS])) / len(order)
        history.loss_curve.append(loss)
        if settings.verbose:
            print(f"Iteration {len(history.loss_curve)}, loss = {loss:.8f}")
        if settings.early_stopping:
            has_stalled = self._validate()
        else:
            if math.isnan(loss):  # a later epoch's might hide it
                check_finite(self.state())
            has_stalled = loss > history.best - settings.tol
            history.best = min(history.best, loss)
        count = history.no_improvement_count + 1 if has_stalled else 0
        history.no_improvement_count = count
        self._decay_rate()
        return count > settings.n_iter_no_change and self._give_up()

    def _decay_rate(self) -> None:
        if self._schedule == "invscaling":
            self._rate = self._base_rate / (self._t + 1) ** self._settings.power_t

    def _validate(self) -> bool:
        """Score the validation set, and return whether the score has stalled."""
        settings, samples, history = self._settings, self._validation, self._history
        assert samples is not None
        network = settings.validation_network or settings.step.network
        weights, compute = self.state().weights, settings.compute
        raw = predict(network, weights, samples.X, identity, (), compute, samples.rows)
        parameter = settings.hyperparameters.loss_parameter
        losses = row_losses(settings.step.loss, parameter, samples.y, raw)
        mean = np.average(losses.astype(np.float64), weights=samples.weight)
        history.validation_losses.append(float(mean))

        predicted = linked(settings.criterion.validation_link, raw)
        score, best = settings.criterion.score(samples, predicted), history.best
        history.validation_scores.append(score)
        if settings.verbose:
            print(f"Validation score: {score:f}")
        if score > best:
            history.best, self._best = score, weights
        return score < best + settings.tol

    def _give_up(self) -> bool:
        """Lower an adaptive rate if it can go lower; return whether to stop instead."""
        settings, is_adaptive = self._settings, self._schedule == "adaptive"
        stops = not is_adaptive or self._rate <= MIN_ADAPTIVE_RATE
        if stops:
            outcome = "Learning rate too small. " * is_adaptive + "Stopping."
        else:
            self._rate /= 5
            self._history.no_improvement_count = 0
            outcome = f"Setting learning rate to {self._rate:f}"
        if settings.verbose:
            what = "Validation score" if settings.early_stopping else "Training loss"
            print(
                f"{what} did not improve more than tol={settings.tol:f} for "
                f"{settings.n_iter_no_change} consecutive epochs. {outcome}"
            )
        return stops

    def state(self) -> NetworkState:
        steps, _, *arrays = self._trainer.read()
        n_weights = len(self._start.weights)
        optimizer = Optimizer(
            solver=self._settings.solver,
            step=int(steps),
            base_rate=self._base_rate,
            rate=self._rate,
            slots=self._layout.nest(arrays[n_weights:]),
        )
        return NetworkState(
            arrays[:n_weights],
            optimizer,
            self._history,
            self._t,
            self._trainer.steps_done,
            self._dropout_seed,
            len(self._history.loss_curve),
            self._loss,
            self._trainer.engine,
        )

    def final_state(self) -> NetworkState:
        state, history = self.state(), self._history
        if self._best is not None:
            state = state._replace(weights=self._best)
        check_finite(state)
        if history.validation_scores and (
            not math.isfinite(history.validation_scores[-1] + history.loss_curve[-1])
            or has_overflowed(state.optimizer)
        ):
            warn(
                "Training diverged: the loss, the score or the optimizer's state is "
                "not finite, and the weights kept by early stopping may be untrained. "
                "Scale the data, lower learning_rate_init, or check that the loss is "
                "always defined.",
                ConvergenceWarning,
            )
        return state


def _history(old: History | None, early_stopping: bool) -> History:
    """Go on from `old`, unless the previous call had the other criterion."""
    if old is not None and old.early_stopping == early_stopping:
        return History(early_stopping, old.best, old.no_improvement_count)
    return History(early_stopping, -np.inf if early_stopping else np.inf)


def _split(
    settings: NetworkSettings, call: FitCall
) -> tuple[np.ndarray, Samples | None]:
    """Return the rows to train on, and the validation set."""
    order = np.arange(len(call.data.y), dtype=np.int64)
    if call.validation is not None:
        check_validation_weight(call.validation.weight)
    if not settings.early_stopping or call.validation is not None:
        return order, call.validation
    fraction, generator = settings.validation_fraction, call.random_state
    if (strata := settings.criterion.strata(call.data.y)) is None:
        order, held_out = train_test_split(
            order, test_size=fraction, random_state=generator
        )
    else:
        order, held_out = stratified_split(strata, fraction, generator)
    validation = call.data.subset(held_out)
    check_validation_weight(validation.weight)
    if len(held_out) < 2:
        raise ValueError(
            "The validation set is too small. Increase 'validation_fraction' or the "
            "size of your dataset."
        )
    return order, validation


def _batch_size(requested: int | str, n_rows: int) -> int:
    if isinstance(requested, str):
        return min(_AUTO_BATCH, n_rows)
    if requested > n_rows:
        warn(
            "Got `batch_size` less than 1 or larger than sample size. It is going "
            "to be clipped"
        )
    return int(min(requested, n_rows))
