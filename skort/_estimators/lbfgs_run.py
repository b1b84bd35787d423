"""Training a network with scipy's L-BFGS, on losses and gradients from the graph."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.exceptions import ConvergenceWarning

from skort._estimators.fit_loop import FitCall, Progress, Run
from skort._graph.network import Network
from skort._runtime.devices import parse_device
from skort._training.full_batch import FullBatchObjective
from skort._training.source import BatchSource


class LbfgsRun(Run):
    def __init__(
        self,
        estimator: Any,
        call: FitCall,
        network: Network,
        weights: Sequence[np.ndarray],
    ) -> None:
        super().__init__(estimator, call)
        if call.validation is not None:
            raise ValueError(
                "X_val needs a stochastic solver: 'lbfgs' does not stop early."
            )
        data, device = call.data, parse_device(estimator.device)
        loss = estimator._loss(network)
        self._objective = FullBatchObjective(
            network,
            BatchSource(data.X, data.y, data.weight, network, device),
            len(data.y),
            loss,
            estimator._numbers(loss),
            estimator.gradients,
            estimator.n_threads,
            device,
        )
        self._vector = self._objective.pack(weights)

    def iterate(self, progress: Progress) -> None:
        est = self.estimator
        est.n_iter_, est._optimizer = 0, None
        stopped = False

        # scipy reports an iteration only once it is over.
        def report(intermediate_result: OptimizeResult) -> None:
            nonlocal stopped
            progress.begin_epoch()
            self._accept(intermediate_result)
            est.n_iter_ += 1
            if est.verbose:
                print(f"Iteration {est.n_iter_}, loss = {est.loss_:.8f}")
            if stopped := progress.end_epoch():
                raise StopIteration

        result = minimize(
            self._objective,
            self._vector,
            method="L-BFGS-B",
            jac=True,
            callback=report,
            options={"maxfun": est.max_fun, "maxiter": self.max_iter, "gtol": est.tol},
        )
        self._accept(result)
        if result.status != 0 and not stopped:
            warnings.warn(
                f"lbfgs failed to converge after {est.n_iter_} iteration(s) "
                f"(status={result.status}):\n{result.message}\nIncrease the number of "
                f"iterations (max_iter={self.max_iter}), or scale the data.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _accept(self, result: OptimizeResult) -> None:
        self._vector, self.estimator.loss_ = result.x.copy(), float(result.fun)

    def publish(self) -> None:
        self.estimator._set_weights(self._objective.unpack(self._vector))

    def finish(self) -> None:
        self.estimator._set_final_weights(self._objective.unpack(self._vector))
