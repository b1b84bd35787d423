"""Estimators that train a network with Adam, SGD, L-BFGS or a custom rule."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skort._estimators.base import BaseORTEstimator
from skort._estimators.fit_loop import FitCall, Run, Samples
from skort._estimators.inputs import is_finite
from skort._estimators.lbfgs_run import LbfgsRun
from skort._estimators.network_run import NetworkRun
from skort._graph.network import Network
from skort._pieces import links
from skort._pieces.custom_rule import TracedRule, trace_rule
from skort._pieces.losses import Loss
from skort._training.feeds import Form
from skort._training.network_step import NetworkNumbers, NetworkStep


def is_stochastic(estimator: BaseNetworkEstimator) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError(
            "partial_fit is only available for stochastic optimizers. lbfgs is not "
            "stochastic."
        )
    return True


class BaseNetworkEstimator(BaseORTEstimator):
    _multi_output = True
    _fitted_state: tuple[str, ...] = (
        *("loss_curve_", "validation_scores_", "best_loss_", "best_validation_score_"),
        *("loss_", "target_mean_", "target_scale_"),
        *("_optimizer", "_no_improvement_count", "_n_steps", "_dropout_seed"),
    )
    #: The solver's name, step count, rates, and a dict of slots for each weight.
    _optimizer: dict[str, Any] | None = None
    _no_improvement_count = 0
    #: Steps since the weights were initialised. With the seed, they fix the masks.
    _n_steps = 0
    _dropout_seed: int | None = None

    alpha: float
    beta_1: float
    beta_2: float
    epsilon: float
    l1_ratio: float
    learning_rate: str
    learning_rate_init: float
    max_grad_norm: float | None
    momentum: float
    nesterovs_momentum: bool
    solver: Any
    weight_decay: float

    @abstractmethod
    def _initialize(self, call: FitCall) -> None:
        """Set the weights that a fresh fit starts from."""

    @abstractmethod
    def _set_weights(self, weights: Sequence[np.ndarray]) -> None: ...

    @abstractmethod
    def _prepare(self, call: FitCall) -> FitCall:
        """Set `out_activation_` and what else `y` decides; adjust the samples."""

    @abstractmethod
    def _validation_link(self) -> links.Link: ...

    @abstractmethod
    def _validation_score(self, samples: Samples, predicted: np.ndarray) -> float: ...

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        """Return what the validation split is stratified by."""
        return None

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
        self._fit(X, y, sample_weight, validation=(X_val, y_val, sample_weight_val))
        return self

    @property
    def _dropout(self) -> float:
        return getattr(self, "dropout", 0.0)

    def _check_combinations(self, incremental: bool) -> None:
        super()._check_combinations(incremental)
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

    def _start(self, call: FitCall, **initial: Any) -> Run:
        call = self._prepare(call)
        if not call.resume:
            self.n_iter_, self.t_ = 0, 0
            self._initialize(call)
        network, weights = self._model(call.dtype)
        self._check_features(call.data.X, network)
        self._check_outputs(call.data.y, network.n_outputs)
        self.n_outputs_ = network.n_outputs
        run = LbfgsRun if self.solver == "lbfgs" else NetworkRun
        return run(self, call, network, weights)

    def _step(self, network: Network, form: Form) -> NetworkStep:
        return NetworkStep(
            network,
            form,
            self._loss(network),
            self._rule(network),
            self.gradients,
            dropout=self._dropout > 0,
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

    def _numbers(
        self, loss: Loss, rate: float = 0.0, n_steps: int = 0
    ) -> NetworkNumbers:
        return NetworkNumbers(
            rate,
            self.alpha,
            self.l1_ratio,
            self._loss_parameter(loss),
            self.momentum,
            self.beta_1,
            self.beta_2,
            self.epsilon,
            self.weight_decay,
            self.max_grad_norm or 0.0,
            self._dropout,
            n_steps,
        )

    def _set_final_weights(self, weights: Sequence[np.ndarray]) -> None:
        for weight in weights:
            if not is_finite(weight):
                raise ValueError(
                    "Solver produced non-finite parameter weights. The input data may "
                    "contain large values and need to be preprocessed."
                )
        self._set_weights(weights)
