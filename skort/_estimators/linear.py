"""The weights of a linear model: `coef_` and `intercept_`."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config

from skort._conversion.layers import Linear
from skort._conversion.sklearn_sgd import dense_coef, sgd_to_sklearn
from skort._estimators.base import BaseORTEstimator
from skort._estimators.fit_loop import FitCall, Run, Samples, check_validation_weight
from skort._estimators.init_model import checked_init
from skort._estimators.limits import check_model_size
from skort._estimators.linear_run import LinearRun
from skort._graph.network import Network
from skort._pieces.losses import Loss, trace_loss
from skort._training.feeds import Form
from skort._training.linear_step import LinearStep

_linear = lru_cache(maxsize=256)(Linear)


class BaseLinear(BaseORTEstimator):
    _weights_attribute = "coef_"
    _multi_output = False
    _fitted_state = ("_averaging",)
    #: With `average`: the latest iterate, and the mean that was published beside it.
    _averaging: dict[str, np.ndarray] | None = None

    _counterpart: type
    _losses: dict[str, Loss]
    _passive_aggressive_loss: str

    alpha: float
    average: bool | int
    batch_size: int | str
    init: Any
    l1_ratio: float | None
    learning_rate: str
    penalty: str | None
    power_t: float
    coef_: Any
    intercept_: Any

    @abstractmethod
    def _public_coef(self, matrix: np.ndarray) -> np.ndarray:
        """Return a (n_features, n_outputs) matrix in the shape of `coef_`."""

    @abstractmethod
    def _validation_scores(self, samples: Samples, raw: np.ndarray) -> np.ndarray:
        """Return a score for each column of raw predictions."""

    def _class_weights(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return each column's weights for its positive and its negative rows."""
        return None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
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
            The input data. A sparse matrix stays sparse.

        y : array-like of shape (n_samples,)
            The targets or labels.

        coef_init : array-like of the shape of `coef_`, default=None
            The coefficients to start from. It wins over `warm_start` and `init`.

        intercept_init : array-like of the shape of `intercept_`, default=None
            The intercept to start from.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            The validation set for `early_stopping`, in place of a split of `X`.

        y_val : array-like of shape (n_val,), default=None
            Its targets or labels.

        sample_weight_val : array-like of shape (n_val,), default=None
            Its weights.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if self.early_stopping and X_val is None and sample_weight is not None:
            # For weights that are all zero, this error comes first in scikit-learn.
            check_validation_weight(np.asarray(sample_weight))
        self._fit(
            X,
            y,
            sample_weight,
            validation=(X_val, y_val, sample_weight_val),
            coef_init=coef_init,
            intercept_init=intercept_init,
        )
        return self

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller if most of it is zero.

        Returns
        -------
        self : object
            The estimator.
        """
        self._check_fitted()
        as_array = get_config().get("sparse_interface") == "sparray"
        coef = np.atleast_2d(dense_coef(self))
        self.coef_ = sp.csr_array(coef) if as_array else sp.csr_matrix(coef)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again.

        Returns
        -------
        self : object
            The estimator.
        """
        self._check_fitted()
        self.coef_ = self._public_coef(self._weights()[0])
        return self

    def to_sklearn(self) -> Any:
        """Return this model as a fitted scikit-learn estimator.

        It predicts the same, can train on, and needs no skort to unpickle. A custom
        loss is dropped with a warning.

        Returns
        -------
        estimator : SGDRegressor or SGDClassifier
            It shares no array with this one.
        """
        self._check_fitted()
        return sgd_to_sklearn(self, self._counterpart)

    def _weights(self) -> Sequence[Any]:
        return [np.atleast_2d(dense_coef(self)).T, np.atleast_1d(self.intercept_)]

    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> Linear:
        coef, intercept = weights
        if coef.ndim != 2 or coef.shape[1:] != intercept.shape:
            raise ValueError(
                f"coef_ and intercept_ do not form a model: their shapes are "
                f"{np.shape(self.coef_)} and {intercept.shape}."
            )
        return _linear(coef.shape, dtype)

    def _loss(self, network: Network) -> Loss:
        if isinstance(self.loss, str):
            return self._losses[self.loss]
        return trace_loss(self.loss, network.dtype, network.n_outputs, averaged=False)

    def _check_combinations(self, incremental: bool) -> None:
        super()._check_combinations(incremental)
        if incremental and self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ValueError(
                "alpha must be > 0 since learning_rate is 'optimal'. alpha is used to "
                "compute the optimal learning rate."
            )
        if self._passive_aggressive and self.loss != self._passive_aggressive_loss:
            raise ValueError(
                f"Learning rate '{self.learning_rate}' only works with loss "
                f"'{self._passive_aggressive_loss}'."
            )
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        if self.power_t < 0 and not incremental:
            warnings.warn(
                "Negative values for `power_t` are deprecated in scikit-learn since "
                "version 1.8. Use values in the range [0.0, inf) instead.",
                FutureWarning,
                stacklevel=2,
            )

    @property
    def _passive_aggressive(self) -> str | None:
        return self.learning_rate if self.learning_rate in ("pa1", "pa2") else None

    def _step(self, network: Network, form: Form) -> LinearStep:
        return LinearStep(
            network,
            form,
            self._loss(network),
            self.gradients,
            one_row=self.batch_size == 1 or self._passive_aggressive is not None,
            passive_aggressive=self._passive_aggressive,
            l1=self.penalty in ("l1", "elasticnet"),
            average=self.average > 0,
            adaptive=self.learning_rate == "adaptive",
            class_weighted=getattr(self, "class_weight", None) is not None,
        )

    def _start(self, call: FitCall, **initial: Any) -> Run:
        if not call.resume:
            self._initialize(call)
        if not (call.resume and call.incremental):
            self.t_, self._averaging = 1.0, None
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] | None = (
                [] if self.early_stopping else None
            )
        shape = (call.n_outputs, self.n_features_in_)
        if (coef := initial.get("coef_init")) is not None:
            self.coef_ = _given_weights("coef_init", coef, shape)
        if (intercept := initial.get("intercept_init")) is not None:
            self.intercept_ = _given_weights("intercept_init", intercept, shape[:1])
        network, weights = self._model(call.dtype)
        self._check_features(call.data.X, network)
        self._check_outputs(call.data.y, network.n_outputs)
        return LinearRun(self, call, network, weights)

    def _initialize(self, call: FitCall) -> None:
        check_model_size((self.n_features_in_ + 1) * call.n_outputs, call.dtype)
        if self.init is None:
            self.coef_ = np.zeros((call.n_outputs, self.n_features_in_), call.dtype)
            self.intercept_ = np.zeros(call.n_outputs, call.dtype)
        else:
            model = checked_init(self, (self._counterpart, BaseLinear))
            self.coef_, self.intercept_ = dense_coef(model), model.intercept_


def _given_weights(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values, dtype=np.float64)
    if array.shape != shape and not (shape[0] == 1 and array.size == shape[-1]):
        raise ValueError(
            f"Provided {name} does not match dataset: its shape is {array.shape}, not "
            f"{shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array.reshape(shape)
