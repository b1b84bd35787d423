"""A network's fit by epochs: the split, schedules and messages of MLPRegressor."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skort._engines.program import STEPS
from skort._runtime.warning import warn
from skort._solvers.loop import EpochSolver, FitCall
from skort._solvers.network_state import (
    NetworkSettings,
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
_VALIDATION_CURVES = "validation_scores_", "validation_loss_curve_"


class NetworkRun(Run):
    def __init__(
        self,
        settings: NetworkSettings,
        weights: Sequence[np.ndarray],
        fitted: Mapping[str, Any],
        call: FitCall,
        order: np.ndarray,
        batch_size: int,
    ) -> None:
        self._settings, self._generator = settings, call.random_state
        self._order, self.t, self.inputs = order, fitted["t_"], settings.rate_factors
        self.keeps_epochs = self.keeps_best = call.early_stopping
        self.layout = state_layout(settings.step.network, settings.step.rule)
        schedule = "constant" if settings.solver == "adam" else settings.learning_rate
        self._decays = schedule == "invscaling"

        limit = settings.n_iter_no_change + 1
        patience = Patience(limit, settings.tol, schedule == "adaptive")
        by_score = call.early_stopping
        best = fitted.get("best_validation_score_" if by_score else "best_loss_")
        if best is not None and by_score == (fitted.get("best_loss_") is None):
            patience.best = -best if by_score else best
            patience.stalls = fitted.get("_no_improvement_count", 0)
        # A warm start that never beats the earlier score keeps its last weights.
        if call.early_stopping and patience.best == math.inf:
            self.best = weights

        h, optimizer, state = settings.hyperparameters, fitted.get("_optimizer"), None
        if call.incremental and optimizer and optimizer["solver"] == settings.solver:
            state = self.layout.resume(weights, optimizer["step"], optimizer["slots"])
            if state and patience.adapts and optimizer["base_rate"] == h.rate:
                h = h._replace(rate=optimizer["rate"])
        if settings.step.cosine:
            h = h._replace(n_steps=call.max_iter * -(-len(order) // batch_size))
        super().__init__(state or self.layout.start(weights), h, patience)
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
        if math.isnan(epoch.loss) and not self.keeps_best:
            check_finite(self.weights(self.read()), epoch.loss)
        return epoch.loss / epoch.n_rows

    def _decay_rate(self) -> None:
        settings = self._settings
        rate = settings.hyperparameters.rate / (self.t + 1) ** settings.power_t
        self.hyperparameters = self.hyperparameters._replace(rate=rate)

    def _score(self, samples: Samples, predicted: np.ndarray) -> list[float]:
        return self._settings.criterion.scores(samples, predicted)


class NetworkSolver(EpochSolver[NetworkRun]):
    """Goes on from `fitted`, the attributes of the last call, and gives new ones."""

    _is_finished = False

    def __init__(
        self,
        settings: NetworkSettings,
        weights: Sequence[np.ndarray],
        fitted: Mapping[str, Any],
        call: FitCall,
    ) -> None:
        self._settings, self.call, step = settings, call, settings.step
        self.network, self._fitted = step.network, fitted
        criterion = settings.criterion
        if call.early_stopping:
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
        else:
            order = np.arange(len(call.data.y))
        batch_size = _batch_size(settings.batch_size, len(order))
        self._run = run = NetworkRun(settings, weights, fitted, call, order, batch_size)
        self.runs, self._reported_rate = [run], run.hyperparameters.rate

        #: The steps that the weights had taken before the optimizer started.
        self._earlier_steps = fitted.get("_n_steps", 0) - int(run.state[STEPS])
        self._dropout_seed, masks = fitted.get("_dropout_seed"), None
        if step.dropout:
            if self._dropout_seed is None:  # from a copy: shuffling is as without it
                generator = copy.deepcopy(call.random_state)
                self._dropout_seed = int(generator.randint(2**31 - 1))
            widths = step.network.mask_widths
            masks = MaskBits(self._dropout_seed, widths, self._earlier_steps)
        data = TrainingSet(call.data, step.network)
        self.trainer = Trainer(step, data, batch_size, call.compute, masks)
        self.engine = self.trainer.engine
        if call.early_stopping:
            network = settings.validation_network or step.network
            if call.validation is not None:
                data = TrainingSet(call.validation, network)
            link, run.held_out = criterion.validation_link, held_out
            self.validator = Validator(network, step.loss, link, data, call.compute)

    def state(self) -> tuple[Sequence[np.ndarray], dict[str, Any]]:
        """Return the weights and the attributes. `loss_curve_` has this call's."""
        run, old, state = self._run, self._fitted, self._run.read()
        new = {
            "loss_curve_": run.losses,
            "n_iter_": len(run.losses),
            "t_": run.t,
            "_optimizer": self._optimizer(),
            "_n_steps": self._earlier_steps + int(state[STEPS]),
            "_dropout_seed": self._dropout_seed,
            "_no_improvement_count": run.patience.stalls,
        }
        if run.losses:
            new["loss_"] = run.losses[-1]
        if self.call.early_stopping:
            old = old if old.get("best_loss_") is None else {}  # it stopped on the loss
            new.update(best_loss_=None, best_validation_score_=-run.patience.best)
            curves = run.scores, run.validation_losses
            for name, more in zip(_VALIDATION_CURVES, curves):
                new[name] = [*(old.get(name) or ()), *more]
        else:
            new["best_loss_"] = run.patience.best
            for name in (*_VALIDATION_CURVES, "best_validation_score_"):
                new[name] = old.get(name)
        return run.best if self._is_finished and run.best else run.weights(state), new

    def _optimizer(self) -> Optimizer:
        return {
            "solver": self._settings.solver,
            "step": int(self._run.state[STEPS]),
            "base_rate": self._settings.hyperparameters.rate,
            "rate": self._run.hyperparameters.rate,
            "slots": self._run.layout.slots(self._run.state),
        }

    def _finish(self, is_stopped: bool) -> None:
        run, self._is_finished = self._run, True
        # A cosine schedule is meant to use all of its epochs.
        has_fixed_length = self.call.incremental or self._settings.step.cosine
        if not (is_stopped or run.has_converged or has_fixed_length):
            warn(
                f"Stochastic Optimizer: Maximum iterations ({self.call.max_iter}) "
                "reached and the optimization hasn't converged yet.",
                ConvergenceWarning,
            )
        weights, optimizer = run.weights(run.read()), self._optimizer()
        if self.call.early_stopping:  # which can keep weights from before a divergence
            check_finite(run.best or weights, run.losses[0] if run.losses else None)
        else:
            check_finite(weights, run.losses[-1] if run.losses else None, optimizer)
        if run.scores and (
            not math.isfinite(run.scores[-1] + run.losses[-1])
            or has_overflowed(optimizer)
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
        if run.scores:
            print(f"Validation score: {run.scores[-1]:f}")
        rate, adapts = run.hyperparameters.rate, run.patience.adapts
        if run.has_converged:
            outcome = "Learning rate too small. Stopping." if adapts else "Stopping."
        elif adapts and rate != self._reported_rate:
            outcome, self._reported_rate = f"Setting learning rate to {rate:f}", rate
        else:
            return
        what = "Validation score" if run.scores else "Training loss"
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
