"""Training a network with scipy's L-BFGS, on losses and gradients from the graph."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.exceptions import ConvergenceWarning

from skort._inference.predict import batch_size_for
from skort._runtime.warning import warn
from skort._solvers.loop import FitCall, Monitor, Solver
from skort._solvers.network_state import NetworkSettings, check_finite
from skort._steps.data import TrainingSet
from skort._steps.gradient_step import GradientHyperparameters, GradientStep
from skort._steps.trainer import ZERO_TOTALS, Trainer, as_arrays


class LbfgsSolver(Solver):
    """Minimises the loss of the whole data set, in scipy's loop."""

    def __init__(
        self, settings: NetworkSettings, weights: Sequence[np.ndarray], call: FitCall
    ) -> None:
        if call.validation is not None:
            raise ValueError(
                "X_val needs a stochastic solver: 'lbfgs' does not stop early."
            )
        self.network = network = settings.step.network
        self._settings, self.call, self._reached = settings, call, weights
        self._fitted: dict[str, Any] = {"n_iter_": 0, "_optimizer": None}
        data = TrainingSet(call.data, network)
        self._rows, h = range(data.n_rows), settings.hyperparameters
        weight = (
            data.n_rows if data.weight is None else data.weight.sum(dtype=np.float64)
        )
        self._hyperparameters = GradientHyperparameters(
            h.alpha, h.l1_ratio, h.loss_parameter, weight, data.n_rows
        )
        self._zeros = {f"gradient/{w.name}": np.zeros(w.shape) for w in network.weights}
        self._ends = list(accumulate(x.size for x in self._zeros.values()))[:-1]
        # A step also passes over all the weights, which must not outweigh its rows.
        by_weights = network.n_features // data.row_entries * 8
        batch_size = min(
            max(2 * batch_size_for(network, data), by_weights), data.n_rows
        )
        step = GradientStep(settings.step)
        self._trainer = Trainer(step, data, batch_size, call.compute)
        self.engine = self._trainer.engine

    def state(self) -> tuple[Sequence[np.ndarray], dict[str, Any]]:
        return self._reached, self._fitted

    def _iterate(self, monitor: Monitor | None) -> bool:
        settings, fitted, is_stopped = self._settings, self._fitted, False

        # scipy reports an iteration only once it is over.
        def report(intermediate_result: OptimizeResult) -> None:
            nonlocal is_stopped
            if monitor is not None:
                monitor.begin_epoch()
            self._adopt(intermediate_result)
            fitted["n_iter_"] += 1
            if self.call.verbose:
                print(f"Iteration {fitted['n_iter_']}, loss = {fitted['loss_']:.8f}")
            if is_stopped := monitor is not None and monitor.end_epoch():
                raise StopIteration

        result = minimize(
            self._loss_and_gradient,
            np.concatenate(self._reached, axis=None, dtype=np.float64),
            method="L-BFGS-B",
            jac=True,
            callback=report,
            options={
                "maxfun": settings.max_fun,
                "maxiter": self.call.max_iter,
                "gtol": settings.tol,
            },
        )
        self._adopt(result)
        if result.status != 0 and not is_stopped:
            warn(
                f"lbfgs failed to converge after {fitted['n_iter_']} iteration(s) "
                f"(status={result.status}):\n{result.message}\nIncrease the number of "
                f"iterations (max_iter={self.call.max_iter}), or scale the data.",
                ConvergenceWarning,
            )
        return is_stopped

    def _finish(self, is_stopped: bool) -> None:
        check_finite(self._reached, self._fitted.get("loss_"))

    def _adopt(self, result: OptimizeResult) -> None:
        self._reached = self._weights(result.x)
        self._fitted["loss_"] = float(result.fun)

    def _weights(self, vector: np.ndarray) -> list[np.ndarray]:
        return [
            part.astype(self.network.dtype).reshape(weight.shape)
            for part, weight in zip(np.split(vector, self._ends), self.network.weights)
        ]

    def _loss_and_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        zeros, weights = self._zeros | ZERO_TOTALS, self._weights(vector)
        calls = self._trainer.run(zeros, [self._rows], self._hyperparameters, weights)
        ((state, (epoch,)),) = deque(calls, maxlen=1)
        sums = as_arrays(state)
        return epoch.loss, np.concatenate([sums[x] for x in self._zeros], axis=None)
