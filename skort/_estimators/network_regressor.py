"""A network's regression head: losses, links and the scaling of targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from skort import ops
from skort._estimators import constraints
from skort._estimators.fit_loop import FitCall, Samples
from skort._estimators.network import BaseNetworkEstimator, is_stochastic
from skort._estimators.regressor import BaseRegressor, validation_r2
from skort._graph.network import Network
from skort._pieces import links, losses


class NetworkRegressor(BaseRegressor, BaseNetworkEstimator):
    _parameter_constraints = constraints.NETWORK_REGRESSOR

    scale_target: bool
    out_activation_: str
    target_mean_: np.ndarray
    target_scale_: np.ndarray

    @available_if(is_stochastic)
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on the given data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights. A batch whose weight is zero is skipped.

        Returns
        -------
        self : object
            The updated estimator.
        """
        self._partial_fit(X, y, sample_weight)
        return self

    def _check_combinations(self, incremental: bool) -> None:
        super()._check_combinations(incremental)
        if self.scale_target and self.loss == "poisson":
            raise ValueError(
                "scale_target=True cannot be used with loss='poisson', whose targets "
                "must not be negative."
            )

    def _loss(self, network: Network) -> losses.Loss:
        if isinstance(self.loss, str):
            return losses.REGRESSION[self.loss]
        return losses.trace_loss(self.loss, network.dtype, network.n_outputs)

    def _prepare(self, call: FitCall) -> FitCall:
        data = call.data
        link = "exp" if self.loss == "poisson" else "identity"
        if link == "exp" and data.y.min() < 0:
            raise ValueError("loss='poisson' requires non-negative y.")
        if call.resume:
            if link != getattr(self, "out_activation_", link):
                raise _change_of_units("loss cannot change to or from 'poisson'")
            if self.scale_target != hasattr(self, "target_scale_"):
                raise _change_of_units("scale_target cannot change")
        self.out_activation_ = link
        if not self.scale_target:
            return call
        if call.resume:
            self._check_outputs(data.y, len(self.target_scale_))
        else:
            self.target_mean_, self.target_scale_ = _statistics(data)
        return call.map_samples(lambda s: s._replace(y=self._training_target(s.y)))

    def _training_target(self, y: np.ndarray) -> np.ndarray:
        if not hasattr(self, "target_scale_"):
            return y
        return (y - self.target_mean_) / self.target_scale_

    def _link(self) -> tuple[links.Link, Sequence[np.ndarray]]:
        if hasattr(self, "target_scale_"):
            return links.rescale, (self.target_scale_, self.target_mean_)
        return self._validation_link(), ()

    def _validation_link(self) -> links.Link:
        return ops.exp if self.out_activation_ == "exp" else links.identity

    def _validation_score(self, samples: Samples, predicted: np.ndarray) -> float:
        return validation_r2(samples.y, predicted, samples.weight)


def _change_of_units(what: str) -> ValueError:
    return ValueError(
        f"{what} while a model trains on, because its weights are in the old units. "
        "Fit it afresh, with warm_start=False."
    )


def _statistics(data: Samples) -> tuple[np.ndarray, np.ndarray]:
    y = data.y.astype(np.float64, copy=False)
    # In units of a power of two, which is exact and keeps the squares in range.
    unit = np.ldexp(0.5, np.frexp(np.abs(y).max(axis=0))[1])
    y = y / unit
    mean = np.average(y, axis=0, weights=data.weight)
    scale = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=data.weight))
    is_constant = scale <= 10 * np.finfo(np.float64).eps * np.abs(mean)
    return mean * unit, np.where(is_constant, 1.0, scale * unit)
