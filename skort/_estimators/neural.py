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
from skort._solvers.network_state import NetworkSettings, Optimizer
from skort._steps.dropout import threshold_of
from skort._steps.network_step import NetworkHyperparameters, NetworkStep


class BaseNeuralEstimator(BaseORTEstimator):
    _multi_output = True
    _fitted_state: tuple[str, ...] = (
        "loss_",
        "loss_curve_",
        "best_loss_",
        "target_mean_",
        "target_scale_",
        "validation_scores_",
        "validation_loss_curve_",
        "best_validation_score_",
        "_optimizer",
        "_no_improvement_count",
        "_n_steps",
        "_dropout_seed",
    )
    _optimizer: Optimizer | None = None
    _no_improvement_count = 0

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
        self.out_activation_ = task.out_activation
        if call.resume:
            self._check_resumed(call)
        else:
            self._initialize(call)
        network, weights = self._model(call.dtype)
        self._check_features(call.data.X, network)
        self._check_outputs(call.n_outputs, network.n_outputs)
        self.n_outputs_ = network.n_outputs
        self.t_ = getattr(self, "t_", 0) if call.resume else 0
        settings, call = self._problem(network, task, call)
        if self.solver == "lbfgs":
            return LbfgsSolver(settings, weights, call)
        return NetworkSolver(settings, weights, vars(self), call)

    def _attributes(self, solver: Solver) -> dict[str, Any]:
        weights, fitted = solver.state()
        fitted = fitted | self._weight_attributes(weights)
        if "loss_curve_" in fitted:
            fitted["loss_curve_"] = self._extended_curve(fitted["loss_curve_"], solver)
        return fitted

    def _problem(
        self, network: Network, task: Task, call: FitCall
    ) -> tuple[NetworkSettings, FitCall]:
        """Return what the solver is given: its settings, and the data in its terms."""
        return self._settings(network, task), task.for_network(call)

    def _settings(self, network: Network, task: Task) -> NetworkSettings:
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
            max_fun=self.max_fun,
            shuffle=self.shuffle,
            tol=self.tol,
            n_iter_no_change=self.n_iter_no_change,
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
