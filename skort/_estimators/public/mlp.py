"""The public multi-layer perceptrons."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.random import RandomState
from numpy.typing import DTypeLike
from sklearn import neural_network

from skort._estimators import constraints
from skort._estimators import parameter_docs as docs
from skort._estimators.classifier import Classifier
from skort._estimators.mlp import BaseMLP
from skort._estimators.regressor import Regressor


@docs.public_estimator(
    docs.NETWORK_REGRESSOR | docs.PERCEPTRON,
    docs.LAYERS | docs.NETWORK_FITTED | docs.TARGET_STATISTICS,
)
class ORTMLPRegressor(Regressor, BaseMLP):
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
    _counterpart = neural_network.MLPRegressor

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
        quantile: float | Sequence[float] = 0.5,
        tweedie_power: float = 1.5,
        absolute_ratio: float = 0.5,
        scale_target: bool = False,
        init: Any = None,
        dtype: DTypeLike | None = None,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
        engine: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@docs.public_estimator(
    docs.NETWORK_CLASSIFIER | docs.PERCEPTRON,
    docs.CLASSES | docs.LAYERS | docs.NETWORK_FITTED,
)
class ORTMLPClassifier(Classifier, BaseMLP):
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
    _counterpart = neural_network.MLPClassifier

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
        engine: str = "auto",
    ) -> None:
        self._store_parameters(locals())
