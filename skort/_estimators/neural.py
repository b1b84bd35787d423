"""Estimators that train a network with Adam, SGD, L-BFGS or a custom rule."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skort._estimators.base import BaseORTEstimator
from skort._estimators.tasks import Regression, Task
from skort._formulas.custom_rule import TracedRule, trace_rule
from skort._formulas.losses import Loss, trace_loss
from skort._graph.network import Network
from skort._solvers.lbfgs import LbfgsSolver
from skort._solvers.loop import FitCall, Solver
from skort._solvers.network import NetworkSolver
from skort._solvers.network_state import (
    History,
    NetworkSettings,
    NetworkState,
    Optimizer,
)
from skort._steps.dropout import threshold_of
from skort._steps.network_step import NetworkHyperparameters, NetworkStep

_VALIDATION = "validation_scores_", "validation_loss_curve_", "best_validation_score_"


class BaseNeuralEstimator(BaseORTEstimator):
    _multi_output = True
    _fitted_state: tuple[str, ...] = (
        "loss_",
        "loss_curve_",
        "best_loss_",
        "target_mean_",
        "target_scale_",
        *_VALIDATION,
        "_optimizer",
        "_no_improvement_count",
        "_n_steps",
        "_dropout_seed",
    )
    _optimizer: Optimizer | None = None
    _no_improvement_count = 0
    _n_steps = 0
    _dropout_seed: int | None = None
    best_loss_: float | None
    best_validation_score_: float | None
    loss_curve_: list[float]
    validation_scores_: list[float] | None

    alpha: float
    batch_size: int | str
    beta_1: float
    beta_2: float
    epsilon: float
    l1_ratio: float
    learning_rate: str
    learning_rate_init: float
    max_fun: int
    max_grad_norm: float | None
    momentum: float
    nesterovs_momentum: bool
    power_t: float
    solver: Any
    tol: float
    weight_decay: float

    @abstractmethod
    def _initialize(self, call: FitCall) -> None:
        """Set the weights that a fresh fit starts from."""

    @abstractmethod
    def _check_resumed(self, call: FitCall) -> None:
        """Follow the parameters that have changed since the weights were set."""

    @abstractmethod
    def _weight_attributes(self, weights: Sequence[np.ndarray]) -> dict[str, Any]: ...

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, the labels, or multilabel indicators.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights. A batch whose weight is zero is skipped.

        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            The validation set for `early_stopping`, in place of a split of `X`.

        y_val : array-like of shape (n_val,) or (n_val, n_outputs), default=None
            Its targets.

        sample_weight_val : array-like of shape (n_val,), default=None
            Its weights.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, (X_val, y_val, sample_weight_val))

    def _solver(self, task: Task, call: FitCall) -> Solver:
        network, start = self._first_state(task, call)
        settings, call = self._problem(network, task, call)
        solver = LbfgsSolver if self.solver == "lbfgs" else NetworkSolver
        return solver(settings, start, call)

    def _first_state(self, task: Task, call: FitCall) -> tuple[Network, NetworkState]:
        self.out_activation_ = task.out_activation
        if call.resume:
            self._check_resumed(call)
        else:
            self._initialize(call)
        network, weights = self._model(call.dtype)
        self._check_features(call.data.X, network)
        self._check_outputs(call.n_outputs, network.n_outputs)
        self.n_outputs_, history = network.n_outputs, None
        if hasattr(self, "loss_curve_"):
            by_score = self.best_loss_ is None
            best = self.best_validation_score_ if by_score else self.best_loss_
            if best is not None:
                history = History(by_score, best, self._no_improvement_count)
        t = getattr(self, "t_", 0) if call.resume else 0
        return network, NetworkState(
            weights, self._optimizer, history, t, self._n_steps, self._dropout_seed
        )

    def _attributes(self, solver: Solver) -> dict[str, Any]:
        state: NetworkState = solver.state()
        fitted = self._weight_attributes(state.weights)
        fitted.update(n_iter_=state.n_iter, t_=state.t)
        fitted.update(_optimizer=state.optimizer, _n_steps=state.n_steps)
        if state.loss is not None:
            fitted["loss_"] = state.loss
        if (history := state.history) is None:
            return fitted
        fitted["loss_curve_"] = self._extended_curve(history.loss_curve, solver.call)
        fitted["_no_improvement_count"] = history.no_improvement_count
        fitted["_dropout_seed"] = state.dropout_seed
        earlier = {name: getattr(self, name, None) for name in _VALIDATION}
        if not history.early_stopping:
            return {**fitted, **earlier, "best_loss_": history.best}
        if getattr(self, "best_loss_", None) is not None:  # it stopped on the loss
            earlier = {}
        fitted.update(best_loss_=None, best_validation_score_=history.best)
        curves = history.validation_scores, history.validation_losses
        for name, more in zip(_VALIDATION, curves):
            fitted[name] = [*(earlier.get(name) or ()), *more]
        return fitted

    def _problem(
        self, network: Network, task: Task, call: FitCall
    ) -> tuple[NetworkSettings, FitCall]:
        """Return what the solver is given: its settings, and the data in its terms."""
        return self._settings(network, task, call), task.for_network(call)

    def _settings(self, network: Network, task: Task, call: FitCall) -> NetworkSettings:
        step, dropout = self._step(network), getattr(self, "dropout", 0.0)
        hyperparameters = NetworkHyperparameters(
            alpha=self.alpha,
            l1_ratio=self.l1_ratio,
            loss_parameter=self._loss_parameter(step.loss),
            momentum=self.momentum,
            beta_1=self.beta_1,
            beta_2=self.beta_2,
            epsilon=self.epsilon,
            weight_decay=self.weight_decay,
            max_grad_norm=self.max_grad_norm or 0.0,
            dropout=dropout,
            dropout_threshold=threshold_of(dropout),
            rate=float(self.learning_rate_init),
        )
        is_custom = not isinstance(self.solver, str)
        return NetworkSettings(
            step,
            hyperparameters,
            task,
            solver=f"custom:{type(self.solver).__name__}" if is_custom else self.solver,
            learning_rate=self.learning_rate,
            power_t=self.power_t,
            batch_size=self.batch_size,
            max_iter=self._n_epochs(call),
            max_fun=self.max_fun,
            shuffle=self.shuffle,
            tol=self.tol,
            n_iter_no_change=self.n_iter_no_change,
            early_stopping=bool(self.early_stopping),
            validation_fraction=self.validation_fraction,
        )

    def _step(self, network: Network) -> NetworkStep:
        return NetworkStep(
            network,
            self._loss(network),
            self._rule(network),
            self.gradients,
            dropout=getattr(self, "dropout", 0) > 0,
            l1=self.l1_ratio > 0,
            weight_decay=self.weight_decay > 0,
            clip=self.max_grad_norm is not None,
            cosine=self.learning_rate == "cosine",
        )

    def _rule(self, network: Network) -> str | TracedRule:
        if not isinstance(self.solver, str):
            return trace_rule(
                self.solver, network.dtype, (w.shape for w in network.weights)
            )
        if self.solver == "sgd":
            return "nesterov" if self.nesterovs_momentum else "momentum"
        return self.solver

    def _loss(self, network: Network) -> Loss:
        task = self._task
        if isinstance(self.loss, str):
            return task.network_loss(self.loss)
        averaged = isinstance(task, Regression)
        return trace_loss(self.loss, network.dtype, network.n_outputs, averaged)

    def _check_combinations(self, incremental: bool) -> None:
        if incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        if incremental and self.learning_rate == "cosine":
            raise ValueError(
                "partial_fit does not support learning_rate='cosine', which must know "
                "the length of the training. Use 'constant', and change "
                "learning_rate_init between calls."
            )
        if self.solver == "lbfgs":
            for name in ("dropout", "weight_decay", "max_grad_norm"):
                if getattr(self, name, None):
                    raise ValueError(f"{name} needs a stochastic solver, not 'lbfgs'.")
