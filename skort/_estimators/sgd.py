"""Linear models trained by stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike, DTypeLike
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.utils import compute_class_weight

from skort._estimators import constraints
from skort._estimators import parameter_docs as docs
from skort._estimators.classifier import BaseClassifier
from skort._estimators.fit_loop import Samples
from skort._estimators.linear import BaseLinear
from skort._estimators.regressor import BaseRegressor, validation_r2
from skort._pieces import links, losses

_PROBABILITY_LINKS = {
    "log_loss": links.one_vs_rest_logistic,
    "modified_huber": links.one_vs_rest_modified_huber,
}
_FITTED = docs.FITTED | {
    "t_": """float
        One more than the number of rows seen.""",
}


@docs.public_estimator(
    docs.LINEAR
    | {
        "loss": """str or callable
        'squared_error', 'huber', 'epsilon_insensitive', 'squared_epsilon_insensitive',
        or a function ``(y_true, raw_prediction)`` written with :mod:`skort.ops`."""
    },
    {
        "coef_": """ndarray of shape (n_features,)
        The features' weights.""",
        "intercept_": """ndarray of shape (1,)
        The constant term.""",
    }
    | _FITTED,
)
class ORTSGDRegressor(BaseRegressor, BaseLinear):
    """A linear regressor that trains by mini-batch SGD on ONNX Runtime.

    Settings tuned for :class:`~sklearn.linear_model.SGDRegressor` give an equally good
    model. It is faster on large dense data, and slower on small or sparse data.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from skort import ORTSGDRegressor
    >>> X, y = make_regression(n_samples=5000, n_features=5, noise=1, random_state=0)
    >>> ORTSGDRegressor(random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    _parameter_constraints = constraints.LINEAR_REGRESSOR
    _counterpart = SGDRegressor
    _losses = losses.LINEAR_REGRESSION
    _passive_aggressive_loss = "epsilon_insensitive"

    def __init__(
        self,
        loss: str | Callable[..., Any] = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: int | RandomState | None = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | str = "auto",
        init: Any = None,
        dtype: DTypeLike | None = None,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on the given data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,)
            The targets.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The updated estimator.
        """
        self._partial_fit(X, y, sample_weight)
        return self

    def _public_coef(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.ravel()

    def _validation_scores(self, samples: Samples, raw: np.ndarray) -> np.ndarray:
        return np.array([validation_r2(samples.y, raw, samples.weight)])


@docs.public_estimator(
    docs.LINEAR
    | {
        "loss": """str or callable
        'hinge', 'log_loss', 'modified_huber', 'squared_hinge', 'perceptron', a loss of
        :class:`ORTSGDRegressor`, or a function ``(y_true, raw_prediction)`` of 0/1
        indicators and scores, written with :mod:`skort.ops`.""",
        "n_jobs": """int or None
        Has no effect, since all classes train together. See `n_threads`.""",
    },
    docs.CLASSES
    | {
        "coef_": """ndarray of shape (1, n_features) or (n_classes, n_features)
        The features' weights: one row for two classes, else a row for each.""",
        "intercept_": """ndarray of shape (1,) or (n_classes,)
        The constant terms.""",
    }
    | _FITTED,
)
class ORTSGDClassifier(BaseClassifier, BaseLinear):
    """A linear classifier that trains by mini-batch SGD on ONNX Runtime.

    Settings tuned for :class:`~sklearn.linear_model.SGDClassifier` give an equally good
    model. As there, more than two classes are learnt one against the rest, and each
    stops on its own.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from skort import ORTSGDClassifier
    >>> X, y = [[-2, -1], [-1, -1], [1, 1], [2, 1]], ["no", "no", "yes", "yes"]
    >>> ORTSGDClassifier(random_state=0).fit(X, y).predict([[3, 2]]).tolist()
    ['yes']
    """

    _parameter_constraints = constraints.LINEAR_CLASSIFIER
    _counterpart = SGDClassifier
    _losses = losses.LINEAR_CLASSIFICATION
    _passive_aggressive_loss = "hinge"

    def __init__(
        self,
        loss: str | Callable[..., Any] = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: int | RandomState | None = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | str = "auto",
        init: Any = None,
        dtype: DTypeLike | None = None,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
    ) -> None:
        self._store_parameters(locals())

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
        self._partial_fit(X, y, sample_weight, classes)
        return self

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
        scores = self._predict(self._checked(X), links.identity)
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

    def _public_coef(self, matrix: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(matrix.T)

    def _class_weights(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if self.class_weight is None:
            return None
        labels = self.classes_[y.ravel()]
        weight = compute_class_weight(
            self.class_weight, classes=self.classes_, y=labels
        )
        return (
            (weight, np.ones_like(weight)) if y.ndim == 1 else (weight[1:], weight[:1])
        )

    def _validation_scores(self, samples: Samples, raw: np.ndarray) -> np.ndarray:
        y = samples.y
        truth = y[:, None] == np.arange(raw.shape[1]) if y.ndim == 1 else y > 0
        return np.average((raw > 0) == truth, axis=0, weights=samples.weight)
