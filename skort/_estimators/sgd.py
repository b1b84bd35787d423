"""Linear models trained by stochastic gradient descent: `coef_` and `intercept_`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config

from skort._engines.tables import cast
from skort._estimators.base import BaseORTEstimator
from skort._estimators.classifier import Classifier
from skort._estimators.init_model import checked_init
from skort._estimators.inputs import check_X
from skort._estimators.interop.sklearn_sgd import (
    dense_coef,
    latest_iterate,
    sgd_to_sklearn,
)
from skort._estimators.limits import check_model_size
from skort._estimators.plain import plain_rows
from skort._estimators.tasks import Classification, Task
from skort._formulas import links, losses
from skort._graph.network import Network
from skort._inference.wide_rows import by_entry
from skort._models.dense import Linear, linear_network
from skort._runtime.warning import warn
from skort._solvers.finite import is_finite
from skort._solvers.linear import LinearSolver
from skort._solvers.linear_run import LinearSettings, LinearState, Weights
from skort._solvers.loop import FitCall
from skort._solvers.split import check_validation_weight
from skort._steps.linear_step import LinearHyperparameters, LinearStep

_PROBABILITY_LINKS = {
    "log_loss": links.one_vs_rest_logistic,
    "modified_huber": links.one_vs_rest_modified_huber,
}


class BaseSGD(BaseORTEstimator):
    _weights_attribute = "coef_"
    _multi_output = False
    _fitted_state = ("_averaging",)
    #: With `average`: the latest iterate, and the mean that was published beside it.
    _averaging: dict[str, np.ndarray] | None = None

    _losses = losses.LINEAR_REGRESSION
    _passive_aggressive_loss = "epsilon_insensitive"

    alpha: float
    average: bool | int
    batch_size: int | str
    eta0: float
    fit_intercept: bool
    init: Any
    l1_ratio: float | None
    learning_rate: str
    penalty: str | None
    power_t: float
    tol: float | None
    coef_: Any
    intercept_: Any
    loss_curve_: list[float]
    validation_scores_: list[float] | None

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
        validation = X_val, y_val, sample_weight_val
        return self._fit(
            X, y, sample_weight, validation, coef=coef_init, intercept=intercept_init
        )

    def _solver(
        self, task: Task, call: FitCall, coef: Any = None, intercept: Any = None
    ) -> LinearSolver:
        is_zero = not call.resume and self.init is None and coef is None
        network, start = self._first_state(call, coef, intercept)
        return LinearSolver(self._settings(network, task, call), start, call, is_zero)

    def _first_state(
        self, call: FitCall, coef: Any, intercept: Any
    ) -> tuple[Network, LinearState]:
        shape = (call.n_outputs, self.n_features_in_)
        if not call.resume:
            check_model_size((shape[1] + 1) * shape[0], call.dtype)
            if self.init is None:
                self.coef_ = np.zeros(shape, call.dtype)
                self.intercept_ = np.zeros(shape[0], call.dtype)
            else:
                model = checked_init(self, (self._counterpart, BaseSGD))
                self.coef_, self.intercept_ = dense_coef(model), model.intercept_
        if not (call.resume and call.incremental):
            self.t_, self._averaging = 1.0, None
        if not (call.resume and call.incremental and hasattr(self, "loss_curve_")):
            self.loss_curve_, self.validation_scores_ = [], None
        if coef is not None:
            self.coef_ = _given_weights("coef_init", coef, shape)
        if intercept is not None:
            self.intercept_ = _given_weights("intercept_init", intercept, shape[:1])

        matrix, intercept = self._weights()
        network = self._network([matrix, intercept], call.dtype)
        self._check_features(call.data.X, network)
        self._check_outputs(call.n_outputs, network.n_outputs)
        weights = latest = _cast_weights(call, matrix.T, intercept)
        if self.average:
            iterate = latest_iterate(self._averaging, matrix.T, intercept)
            latest = _cast_weights(call, iterate["coef"], iterate["intercept"])
        return network, LinearState(weights, latest, getattr(self, "t_", 1.0))

    def _attributes(self, solver: LinearSolver) -> dict[str, Any]:
        state = solver.state()
        coef, intercept = self._public_coef(state.weights.coef), state.weights.intercept
        averaging = None
        if self.average:
            averaging = {
                "coef": self._public_coef(state.latest.coef),
                "intercept": state.latest.intercept.copy(),
                "average_coef": coef.copy(),
                "average_intercept": intercept.copy(),
            }
        scores = self.validation_scores_
        if self.early_stopping:
            scores = list(state.validation_scores)
        return {
            "coef_": coef,
            "intercept_": intercept,
            "_averaging": averaging,
            "t_": state.t,
            "n_iter_": len(state.loss_curve),
            "validation_scores_": scores,
            "loss_curve_": self._extended_curve(state.loss_curve, solver),
        }

    def _settings(self, network: Network, task: Task, call: FitCall) -> LinearSettings:
        step = self._step(network)
        alpha = 0.0 if self.penalty is None else self.alpha
        l1_ratio = float(self.penalty == "l1")
        if self.penalty == "elasticnet":
            l1_ratio = self.l1_ratio or 0.0
        hyperparameters = LinearHyperparameters(
            rate=self.eta0,
            alpha=self.alpha,
            power_t=self.power_t,
            l2=alpha * (1 - l1_ratio),
            l1=alpha * l1_ratio,
            loss_parameter=self._loss_parameter(step.loss),
            intercept_rate=float(self.fit_intercept),
            average_from=int(self.average),
        )
        class_weights = []
        if isinstance(task, Classification) and step.class_weighted:
            weight = task.weights_of_classes(call.data.y).astype(call.dtype)
            class_weights = [weight, np.ones_like(weight)]
            if call.n_outputs == 1:
                class_weights = [weight[1:], weight[:1]]
        batch_size = 1 if step.one_row else min(int(self.batch_size), len(call.data.y))
        return LinearSettings(
            step,
            hyperparameters,
            isinstance(task, Classification),
            task.linear_scores,
            class_weights,
            batch_size=batch_size,
            shuffle=self.shuffle,
            tol=None if call.incremental else self.tol,
            n_iter_no_change=self.n_iter_no_change,
            validation_fraction=self.validation_fraction,
            random_state=self.random_state,
        )

    def _step(self, network: Network) -> LinearStep:
        """Return the step of one class, unless a custom loss ties them together."""
        if network.n_outputs > 1 and self._loss(network).separable:
            network = linear_network((network.n_features, 1), network.dtype)
        return LinearStep(
            network,
            self._loss(network),
            self.gradients,
            self.learning_rate,
            one_row=self.batch_size in ("auto", 1) or self._is_passive_aggressive,
            l2=self.penalty in ("l2", "elasticnet"),
            l1=self.penalty in ("l1", "elasticnet"),
            average=self.average > 0,
            class_weighted=getattr(self, "class_weight", None) is not None,
        )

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
        self.coef_ = self._public_coef(self._weights()[0].T)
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
        return sgd_to_sklearn(self._snapshot())

    def _predict_rows(
        self, X: Any, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        # A row that is not finite has no finite score, which saves a pass over `X`.
        if link is links.identity and (rows := plain_rows(self, X)) is not None:
            if not is_finite(scores := self._predict(rows, link)):
                check_X(self, X)
            return scores
        return super()._predict_rows(X, link, statistics)

    def _public_coef(self, matrix: np.ndarray) -> np.ndarray:
        """Return an (outputs, features) matrix in the shape of `coef_`."""
        return matrix.ravel()

    def _weights(self) -> Sequence[Any]:
        return [
            np.array(dense_coef(self), ndmin=2, copy=None).T,
            np.array(self.intercept_, ndmin=1, copy=None),
        ]

    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> Linear:
        coef, intercept = weights
        if coef.ndim != 2 or coef.shape[1:] != intercept.shape:
            raise ValueError(
                f"coef_ and intercept_ do not form a model: their shapes are "
                f"{np.shape(self.coef_)} and {intercept.shape}."
            )
        return linear_network(coef.shape, dtype)

    def _loss(self, network: Network) -> losses.Loss:
        if isinstance(self.loss, str):
            return self._losses[self.loss]
        return losses.trace_loss(
            self.loss, network.dtype, network.n_outputs, averaged=False
        )

    def _check_combinations(self, incremental: bool) -> None:
        if incremental and self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ValueError(
                "alpha must be > 0 since learning_rate is 'optimal'. alpha is used to "
                "compute the optimal learning rate."
            )
        if self._is_passive_aggressive and self.loss != self._passive_aggressive_loss:
            raise ValueError(
                f"Learning rate '{self.learning_rate}' only works with loss "
                f"'{self._passive_aggressive_loss}'."
            )
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        if self.power_t < 0 and not incremental:
            warn(
                "Negative values for `power_t` are deprecated in scikit-learn since "
                "version 1.8. Use values in the range [0.0, inf) instead.",
                FutureWarning,
            )

    @property
    def _is_passive_aggressive(self) -> bool:
        return self.learning_rate in ("pa1", "pa2")


class BaseSGDClassifier(Classifier, BaseSGD):
    _losses = losses.LINEAR_CLASSIFICATION
    _passive_aggressive_loss = "hinge"

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on the given data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,)
            The labels.

        classes : array-like of shape (n_classes,), default=None
            Every label that any call will bring. Required on the first call.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The updated estimator.
        """
        return self._fit(X, y, sample_weight, incremental=True, classes=classes)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the scores whose sign, or largest entry, gives the label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, a positive score means ``classes_[1]``.
        """
        model = self._snapshot()
        scores = model._predict_rows(X, links.identity)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def _gives_probabilities(self) -> bool:
        return isinstance(self.loss, str) and self.loss in _PROBABILITY_LINKS

    def _probability_link(self) -> links.Link:
        return _PROBABILITY_LINKS[self.loss]

    def _learn_classes(self, y: np.ndarray, classes: Any, incremental: bool) -> None:
        super()._learn_classes(y, classes, incremental)
        if len(self.classes_) < 2:
            raise ValueError(
                "The number of classes has to be greater than one; got "
                f"{len(self.classes_)} class"
            )

    def _predict(
        self, X: Any, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        if sp.issparse(X) and (narrow := by_entry(X, self.coef_)):
            X, coef = narrow
            twin = self._twin(vars(self) | {"coef_": coef})
            return BaseSGD._predict(twin, X, link, statistics)
        return super()._predict(X, link, statistics)

    def _public_coef(self, matrix: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(matrix)


def _cast_weights(call: FitCall, coef: np.ndarray, intercept: np.ndarray) -> Weights:
    coef = cast(coef, call.dtype, "coef_").reshape(call.n_outputs, -1)
    return Weights(coef, cast(intercept, call.dtype, "intercept_"))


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
