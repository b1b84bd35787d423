"""Training a network with scipy's L-BFGS, on losses and gradients from the graph."""

from __future__ import annotations

from itertools import accumulate

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.exceptions import ConvergenceWarning

from skort._fitting.call import FitCall, Monitor, absorb_interrupt
from skort._fitting.network_state import NetworkSettings, NetworkState, check_finite
from skort._inference.predict import batch_size_for
from skort._runtime.warning import warn
from skort._training.data import TrainingSet
from skort._training.gradient_step import GradientHyperparameters, GradientStep
from skort._training.trainer import Trainer


def fit_lbfgs(
    settings: NetworkSettings,
    state: NetworkState,
    call: FitCall,
    monitor: Monitor[NetworkState],
) -> NetworkState:
    """Return the state after minimising the loss of the whole data set."""
    if call.validation is not None:
        raise ValueError(
            "X_val needs a stochastic solver: 'lbfgs' does not stop early."
        )
    objective = _Objective(settings, call)
    state = state._replace(optimizer=None, history=None, engine=objective.engine)
    is_stopped = False

    def reached(result: OptimizeResult) -> NetworkState:
        return state._replace(
            weights=objective.weights(result.x), loss=float(result.fun)
        )

    # scipy reports an iteration only once it is over.
    def report(intermediate_result: OptimizeResult) -> None:
        nonlocal state, is_stopped
        monitor.begin_epoch(lambda: state)
        state = reached(intermediate_result)._replace(n_iter=state.n_iter + 1)
        if settings.verbose:
            print(f"Iteration {state.n_iter}, loss = {state.loss:.8f}")
        if is_stopped := monitor.end_epoch(lambda: state):
            raise StopIteration

    limits = {
        "maxfun": settings.max_fun,
        "maxiter": settings.max_iter,
        "gtol": settings.tol,
    }
    start = np.concatenate(state.weights, axis=None, dtype=np.float64)
    try:
        result = minimize(
            objective,
            start,
            method="L-BFGS-B",
            jac=True,
            callback=report,
            options=limits,
        )
    except KeyboardInterrupt:
        absorb_interrupt(call)
        return check_finite(state)
    if result.status != 0 and not is_stopped:
        warn(
            f"lbfgs failed to converge after {state.n_iter} iteration(s) "
            f"(status={result.status}):\n{result.message}\nIncrease the number of "
            f"iterations (max_iter={settings.max_iter}), or scale the data.",
            ConvergenceWarning,
        )
    return check_finite(reached(result))


class _Objective:
    """A function of one float64 vector of weights, as scipy's optimizers take it."""

    def __init__(self, settings: NetworkSettings, call: FitCall) -> None:
        self._network = network = settings.step.network
        data = TrainingSet(call.data, network, settings.compute.device)
        self._rows, h = range(data.n_rows), settings.hyperparameters
        weight = (
            data.n_rows if data.weight is None else data.weight.sum(dtype=np.float64)
        )
        self._hyperparameters = GradientHyperparameters(
            h.alpha, h.l1_ratio, h.loss_parameter, weight, data.n_rows
        )
        self._zeros = [np.zeros(()), *(np.zeros(w.shape) for w in network.weights)]
        self._ends = list(accumulate(zeros.size for zeros in self._zeros[1:-1]))
        # A step also passes over all the weights, which must not outweigh its rows.
        by_weights = network.n_features // data.row_entries * 8
        batch_size = min(
            max(2 * batch_size_for(network, data), by_weights), data.n_rows
        )
        step = GradientStep(settings.step)
        self._trainer = Trainer(step, data, batch_size, settings.compute)
        self.engine = self._trainer.engine

    def weights(self, vector: np.ndarray) -> list[np.ndarray]:
        return [
            part.astype(self._network.dtype).reshape(weight.shape)
            for part, weight in zip(np.split(vector, self._ends), self._network.weights)
        ]

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        self._trainer.state = self._zeros
        for _ in self._trainer.run(
            self._rows, self._hyperparameters, self.weights(vector)
        ):
            pass
        loss, *gradients = self._trainer.read()
        return float(loss), np.concatenate(gradients, axis=None)
