"""The public estimators for tables."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.random import RandomState

from skort._estimators import constraints
from skort._estimators import parameter_docs as docs
from skort._estimators.classifier import Classifier
from skort._estimators.regressor import Regressor
from skort._estimators.tabular import BaseTabular


@docs.public_estimator(docs.TABULAR_REGRESSOR, docs.TABULAR_FITTED)
class ORTTabularRegressor(Regressor, BaseTabular):
    """A regressor for raw tables: an ensemble of small networks on encoded columns.

    It takes a pandas or polars frame, or an array, with numbers, booleans, text,
    categories, dates and missing values. It needs no preprocessing and no tuning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from skort import ORTTabularRegressor
    >>> X = [["flat", 40], ["flat", 80], ["house", 80], ["house", None]] * 10
    >>> model = ORTTabularRegressor(random_state=0).fit(X, [5, 9, 12, 15] * 10)
    >>> model.predict([["flat", 80], ["house", None]]).round()
    array([ 9., 15.])
    """

    _parameter_constraints = constraints.TABULAR_REGRESSOR

    def __init__(
        self,
        *,
        n_estimators: int = 10,
        hidden_layer_sizes: Sequence[int] | int = (48, 48, 48),
        max_iter: int | str = "auto",
        learning_rate_init: float = 0.1,
        loss: str | Callable[..., Any] = "squared_error",
        huber_delta: float | str = "auto",
        quantile: float | Sequence[float] = 0.5,
        tweedie_power: float = 1.5,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        refit: bool = False,
        random_state: int | RandomState | None = None,
        n_threads: int | None = None,
        n_jobs: int | None = None,
        engine: str = "auto",
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())


@docs.public_estimator(
    docs.NETWORK_CLASSIFIER | docs.TABULAR, docs.CLASSES | docs.TABULAR_FITTED
)
class ORTTabularClassifier(Classifier, BaseTabular):
    """A classifier for raw tables: an ensemble of small networks on encoded columns.

    It takes a pandas or polars frame, or an array, with numbers, booleans, text,
    categories, dates and missing values. It needs no preprocessing and no tuning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from skort import ORTTabularClassifier
    >>> X = [["flat", 40], ["flat", 80], ["house", 80], ["house", None]] * 10
    >>> y = ["let", "let", "sold", "sold"] * 10
    >>> ORTTabularClassifier(random_state=0).fit(X, y).predict([["house", 60]]).tolist()
    ['sold']
    """

    _parameter_constraints = constraints.TABULAR_CLASSIFIER

    def __init__(
        self,
        *,
        n_estimators: int = 10,
        hidden_layer_sizes: Sequence[int] | int = (48, 48, 48),
        max_iter: int | str = "auto",
        learning_rate_init: float = 0.1,
        loss: str | Callable[..., Any] = "log_loss",
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        refit: bool = False,
        random_state: int | RandomState | None = None,
        n_threads: int | None = None,
        n_jobs: int | None = None,
        engine: str = "auto",
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())
