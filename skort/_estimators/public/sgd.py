"""The public linear models."""

from collections.abc import Callable
from typing import Any

from numpy.random import RandomState
from numpy.typing import DTypeLike
from sklearn import linear_model

from skort._estimators import constraints
from skort._estimators import parameter_docs as docs
from skort._estimators.regressor import Regressor
from skort._estimators.sgd import BaseSGD, BaseSGDClassifier


@docs.public_estimator(docs.LINEAR_REGRESSOR, docs.LINEAR_REGRESSOR_FITTED)
class ORTSGDRegressor(Regressor, BaseSGD):
    """A linear regressor that trains by SGD on ONNX Runtime.

    With the same parameters and `random_state` it gives the coefficients that
    :class:`~sklearn.linear_model.SGDRegressor` gives.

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
    _counterpart = linear_model.SGDRegressor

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
        engine: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@docs.public_estimator(docs.LINEAR_CLASSIFIER, docs.LINEAR_CLASSIFIER_FITTED)
class ORTSGDClassifier(BaseSGDClassifier):
    """A linear classifier that trains by SGD on ONNX Runtime.

    With the same parameters and `random_state` it gives the coefficients that
    :class:`~sklearn.linear_model.SGDClassifier` gives. As there, more than two classes
    are learnt one against the rest, and each stops on its own.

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
    _counterpart = linear_model.SGDClassifier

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
        engine: str = "auto",
    ) -> None:
        self._store_parameters(locals())
