"""A network's fit by epochs: the split, schedules and messages of MLPRegressor."""

from __future__ import annotations

import copy
import math

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skort._engines.program import STEPS
from skort._runtime.warning import warn
from skort._solvers.loop import EpochSolver, FitCall
from skort._solvers.network_state import (
    History,
    NetworkSettings,
    NetworkState,
    Optimizer,
    check_finite,
    has_overflowed,
)
from skort._solvers.run import Patience, Run
from skort._solvers.split import validation_split
from skort._solvers.validation import Validator
from skort._steps.data import Samples, TrainingSet
from skort._steps.dropout import MaskBits
from skort._steps.trainer import Epoch, State, Trainer
from skort._steps.updates import state_layout

_AUTO_BATCH = 200


class NetworkRun(Run):
    def __init__(
        self,
        settings: NetworkSettings,
        start: NetworkState,
        call: FitCall,
        order: np.ndarray,
        batch_size: int,
    ) -> None:
        self._settings, self._generator = settings, call.random_state
        self._order, self.t, self.inputs = order, start.t, settings.rate_factors
        self.keeps_epochs = self.keeps_best = settings.early_stopping
        self.layout = state_layout(settings.step.network, settings.step.rule)
        schedule = "constant" if settings.solver == "adam" else settings.learning_rate
        self._decays = schedule == "invscaling"

        limit = settings.n_iter_no_change + 1
        patience = Patience(limit, settings.tol, schedule == "adaptive")
        if (old := start.history) and old.early_stopping == settings.early_stopping:
            patience.best = -old.best if old.early_stopping else old.best
            patience.stalls = old.no_improvement_count
        # A warm start that never beats the earlier score keeps its last weights.
        if settings.early_stopping and patience.best == math.inf:
            self.best = start.weights

        h, optimizer, state = settings.hyperparameters, start.optimizer, None
        if call.incremental and optimizer and optimizer["solver"] == settings.solver:
            state = self.layout.resume(
                start.weights, optimizer["step"], optimizer["slots"]
            )
            if state and patience.adapts and optimizer["base_rate"] == h.rate:
                h = h._replace(rate=optimizer["rate"])
        if settings.step.cosine:
            h = h._replace(n_steps=settings.max_iter * -(-len(order) // batch_size))
        super().__init__(state or self.layout.start(start.weights), h, patience)
        if state and self._decays:
            self._decay_rate()

    def weights(self, state: State) -> list[np.ndarray]:
        return self.layout.weights(state)

    def _epochs_ahead(self) -> float:
        return 1 if self._decays else super()._epochs_ahead()

    def _orders(self, trainer: Trainer, n_epochs: int) -> list[np.ndarray]:
        orders = []
        for i in range(n_epochs):
            if self._settings.shuffle:
                self._order = self._order.copy() if i else self._order
                self._generator.shuffle(self._order)
            orders.append(trainer.drop_zero_weight_batches(self._order))
        return orders

    def _mean_loss(self, epoch: Epoch) -> float:
        self.t += len(self._order)
        if self._decays:
            self._decay_rate()
        # A later epoch's loss might hide it.
        if math.isnan(epoch.loss) and not self._settings.early_stopping:
            check_finite(NetworkState(self.weights(self.read()), loss=epoch.loss))
        return epoch.loss / epoch.n_rows

    def _decay_rate(self) -> None:
        settings = self._settings
        rate = settings.hyperparameters.rate / (self.t + 1) ** settings.power_t
        self.hyperparameters = self.hyperparameters._replace(rate=rate)

    def _score(self, samples: Samples, predicted: np.ndarray) -> list[float]:
        return self._settings.criterion.scores(samples, predicted)


class NetworkSolver(EpochSolver[NetworkRun]):
    def __init__(
        self, settings: NetworkSettings, start: NetworkState, call: FitCall
    ) -> None:
        self._settings, self.call, step = settings, call, settings.step
        self.network, self.max_iter = step.network, settings.max_iter
        order, criterion = np.arange(len(call.data.y)), settings.criterion
        if settings.early_stopping:
            order, held_out = validation_split(
                call,
                criterion.strata(call.data.y),
                settings.validation_fraction,
                call.random_state,
            )
            if len(held_out) < 2:
                raise ValueError(
                    "The validation set is too small. Increase 'validation_fraction' "
                    "or the size of your dataset."
                )
        batch_size = _batch_size(settings.batch_size, len(order))
        self._run = run = NetworkRun(settings, start, call, order, batch_size)
        self.runs, self._reported_rate = [run], run.hyperparameters.rate

        #: The steps that the weights had taken before the optimizer started.
        self._earlier_steps = start.n_steps - int(run.state[STEPS])
        self._dropout_seed, masks = start.dropout_seed, None
        if step.dropout:
            if self._dropout_seed is None:  # from a copy: shuffling is as without it
                generator = copy.deepcopy(call.random_state)
                self._dropout_seed = int(generator.randint(2**31 - 1))
            widths = step.network.mask_widths
            masks = MaskBits(self._dropout_seed, widths, self._earlier_steps)
        data = TrainingSet(call.data, step.network)
        self.trainer = Trainer(step, data, batch_size, call.compute, masks)
        self.engine = self.trainer.engine
        if settings.early_stopping:
            network = settings.validation_network or step.network
            if call.validation is not None:
                data = TrainingSet(call.validation, network)
            link, run.held_out = criterion.validation_link, held_out
            self.validator = Validator(network, step.loss, link, data, call.compute)
        self._final: NetworkState | None = None

    def state(self) -> NetworkState:
        if self._final is not None:
            return self._final
        settings, run, state = self._settings, self._run, self._run.read()
        optimizer = Optimizer(
            solver=settings.solver,
            step=int(state[STEPS]),
            base_rate=settings.hyperparameters.rate,
            rate=run.hyperparameters.rate,
            slots=run.layout.slots(state),
        )
        history = History(
            settings.early_stopping,
            -run.patience.best if settings.early_stopping else run.patience.best,
            run.patience.stalls,
            run.losses,
            run.scores,
            run.validation_losses,
        )
        return NetworkState(
            run.weights(state),
            optimizer,
            history,
            run.t,
            self._earlier_steps + optimizer["step"],
            self._dropout_seed,
            len(run.losses),
            run.losses[-1] if run.losses else None,
        )

    def _finish(self, is_stopped: bool) -> None:
        run, state = self._run, self.state()
        # A cosine schedule is meant to use all of its epochs.
        has_fixed_length = self.call.incremental or self._settings.step.cosine
        if not (is_stopped or run.has_converged or has_fixed_length):
            warn(
                f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) reached "
                "and the optimization hasn't converged yet.",
                ConvergenceWarning,
            )
        if run.best is not None:
            state = state._replace(weights=run.best)
        self._final = check_finite(state)
        if run.scores and (
            not math.isfinite(run.scores[-1] + run.losses[-1])
            or has_overflowed(state.optimizer)
        ):
            warn(
                "Training diverged: the loss, the score or the optimizer's state is "
                "not finite, and the weights kept by early stopping may be untrained. "
                "Scale the data, lower learning_rate_init, or check that the loss is "
                "always defined.",
                ConvergenceWarning,
            )

    def _report(self) -> None:
        settings, run = self._settings, self._run
        print(f"Iteration {len(run.losses)}, loss = {run.losses[-1]:.8f}")
        if settings.early_stopping:
            print(f"Validation score: {run.scores[-1]:f}")
        rate, adapts = run.hyperparameters.rate, run.patience.adapts
        if run.has_converged:
            outcome = "Learning rate too small. " * adapts + "Stopping."
        elif adapts and rate != self._reported_rate:
            outcome, self._reported_rate = f"Setting learning rate to {rate:f}", rate
        else:
            return
        what = "Validation score" if settings.early_stopping else "Training loss"
        print(
            f"{what} did not improve more than tol={settings.tol:f} for "
            f"{settings.n_iter_no_change} consecutive epochs. {outcome}"
        )


def _batch_size(requested: int | str, n_rows: int) -> int:
    if isinstance(requested, str):
        return min(_AUTO_BATCH, n_rows)
    if requested > n_rows:
        warn(
            "Got `batch_size` less than 1 or larger than sample size. It is going "
            "to be clipped"
        )
    return int(min(requested, n_rows))
