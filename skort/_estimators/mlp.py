"""Multi-layer perceptrons."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

from numpy.random import RandomState
from numpy.typing import DTypeLike
from sklearn.neural_network import MLPClassifier, MLPRegressor

from skort._estimators import constraints, recipe
from skort._estimators import parameter_docs as docs
from skort._estimators.network_classifier import NetworkClassifier
from skort._estimators.network_regressor import NetworkRegressor
from skort._estimators.perceptron import BasePerceptron

_LAYERS = {
    "coefs_": """list of ndarray
        Each layer's matrix. With `intercepts_` it is the model: assign or edit them,
        and predictions and further training follow.""",
    "intercepts_": """list of ndarray
        Each layer's bias.""",
    "n_layers_": """int
        The number of layers, counting the input.""",
}


@docs.public_estimator(
    docs.NETWORK_REGRESSOR | docs.PERCEPTRON,
    _LAYERS | docs.NETWORK_FITTED | docs.TARGET_STATISTICS,
)
class ORTMLPRegressor(NetworkRegressor, BasePerceptron):
    """A multi-layer perceptron regressor that trains on ONNX Runtime.

    With the same parameters and `random_state` it gives the model that
    :class:`~sklearn.neural_network.MLPRegressor` gives. The parameters after `max_fun`
    are skort's own, and are off by default.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from skort import ORTMLPRegressor
    >>> X, y = make_regression(n_samples=500, n_features=5, random_state=0)
    >>> model = ORTMLPRegressor(scale_target=True, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.95
    True
    """

    _parameter_constraints = constraints.NETWORK_REGRESSOR | constraints.PERCEPTRON
    _counterpart = MLPRegressor

    def __init__(
        self,
        loss: str | Callable[..., Any] = "squared_error",
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: Any = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        l1_ratio: float = 0.0,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        huber_delta: float = 1.0,
        quantile: float = 0.5,
        absolute_ratio: float = 0.5,
        scale_target: bool = False,
        init: Any = None,
        dtype: DTypeLike | None = None,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    @classmethod
    def tabular(cls, **overrides: Any) -> Self:
        """Return a regressor with settings that work well on tables, untuned.

        It trains in float32 on a standardised target, with a cosine schedule, an L1
        penalty and weight decay. It keeps the epoch that scores best on a tenth of the
        rows, so it needs more than ten.

        Parameters
        ----------
        **overrides : dict
            Constructor parameters, which replace the recipe's.

        Returns
        -------
        estimator : ORTMLPRegressor
            Not fitted. Standardise the columns that it is given.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.preprocessing import StandardScaler
        >>> from skort import ORTMLPRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> mlp = ORTMLPRegressor.tabular(random_state=0)
        >>> make_pipeline(StandardScaler(), mlp).fit(X, y).score(X, y) > 0.4
        True
        """
        return cls(**recipe.REGRESSOR | overrides)


@docs.public_estimator(
    docs.NETWORK_CLASSIFIER | docs.PERCEPTRON,
    docs.CLASSES | _LAYERS | docs.NETWORK_FITTED,
)
class ORTMLPClassifier(NetworkClassifier, BasePerceptron):
    """A multi-layer perceptron classifier that trains on ONNX Runtime.

    With the same parameters and `random_state` it gives the model that
    :class:`~sklearn.neural_network.MLPClassifier` gives, for binary, multiclass and
    multilabel data. The parameters after `max_fun` are skort's own, and are off by
    default.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skort import ORTMLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ORTMLPClassifier(random_state=0).fit(X, y)
    >>> model.predict(X[:4])
    array([0, 1, 2, 3])
    """

    _parameter_constraints = constraints.NETWORK_CLASSIFIER | constraints.PERCEPTRON
    _counterpart = MLPClassifier

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: Any = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        l1_ratio: float = 0.0,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        loss: str | Callable[..., Any] = "log_loss",
        class_weight: Any = None,
        init: Any = None,
        dtype: DTypeLike | None = None,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    @classmethod
    def tabular(cls, **overrides: Any) -> Self:
        """Return a classifier with settings that work well on tables, untuned.

        It trains one wide layer on all the rows, in float32, with a cosine schedule, an
        L1 penalty and dropout.

        Parameters
        ----------
        **overrides : dict
            Constructor parameters, which replace the recipe's.

        Returns
        -------
        estimator : ORTMLPClassifier
            Not fitted. Standardise the columns that it is given.

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.preprocessing import StandardScaler
        >>> from skort import ORTMLPClassifier
        >>> X, y = load_wine(return_X_y=True)
        >>> mlp = ORTMLPClassifier.tabular(random_state=0)
        >>> make_pipeline(StandardScaler(), mlp).fit(X, y).score(X, y) > 0.95
        True
        """
        return cls(**recipe.CLASSIFIER | overrides)
