"""The public estimators: their parameters and their documentation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.random import RandomState
from numpy.typing import DTypeLike
from sklearn import linear_model, neural_network

from skort._estimators import constraints
from skort._estimators import parameter_docs as docs
from skort._estimators.classifier import Classifier
from skort._estimators.graph import BaseGraphEstimator
from skort._estimators.mlp import BaseMLP
from skort._estimators.regressor import Regressor
from skort._estimators.sgd import BaseSGD, BaseSGDClassifier
from skort._estimators.tabular import BaseTabular
from skort._models.imported.reading import ModelSource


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
        random_state: int | RandomState | None = None,
        n_threads: int | None = None,
        n_jobs: int | None = None,
        engine: str = "auto",
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())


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


@docs.public_estimator(
    docs.NETWORK_REGRESSOR | docs.GRAPH, docs.GRAPH_FITTED | docs.TARGET_STATISTICS
)
class ORTGraphRegressor(Regressor, BaseGraphEstimator):
    """A regressor that trains the initializers of any differentiable ONNX model.

    The model's output has an entry for each column of `y`. With a log link it
    is the logarithm of the prediction. A fitted estimator holds the whole model.

    `X` may also be a dict of arrays by input name, or an array of any rank. `output`,
    `pooling` and `head` fit a published model to a new task.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> import onnx.parser
    >>> from skort import ORTGraphRegressor
    >>> model = onnx.parser.parse_model('''
    ...     <opset_import: ["" : 18]>
    ...     wave (double[N] x) => (double[N] y) <double[1] a = {1}> {
    ...         sine = Sin(x)
    ...         y = Mul(a, sine)
    ...     }''')
    >>> X = np.linspace(0, 6, 50).reshape(-1, 1)
    >>> est = ORTGraphRegressor(model, solver="lbfgs").fit(X, 3 * np.sin(X[:, 0]))
    >>> est.weights_["a"].round(2)
    array([3.])
    """

    _parameter_constraints = constraints.for_graph(constraints.NETWORK_REGRESSOR)

    def __init__(
        self,
        model: ModelSource,
        *,
        trainable: str | Sequence[str] | None = None,
        inputs: Mapping[str, Any] | None = None,
        output: str | None = None,
        pooling: str | None = None,
        head: str | Sequence[int] | None = None,
        learning_rates: Mapping[str, float] | None = None,
        warmup_steps: int = 0,
        loss: str | Callable[..., Any] = "squared_error",
        solver: Any = "adam",
        alpha: float = 0.0,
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
        l1_ratio: float = 0.0,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        huber_delta: float = 1.0,
        quantile: float | Sequence[float] = 0.5,
        tweedie_power: float = 1.5,
        absolute_ratio: float = 0.5,
        scale_target: bool = False,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
        engine: str = "auto",
    ) -> None:
        self._store_parameters(locals())


@docs.public_estimator(
    docs.NETWORK_CLASSIFIER | docs.GRAPH, docs.CLASSES | docs.GRAPH_FITTED
)
class ORTGraphClassifier(Classifier, BaseGraphEstimator):
    """A classifier that trains the initializers of an ONNX model that outputs logits.

    The model gives a logit for each class, in the order of `classes_`, or for each
    label of multilabel data. For two classes, one logit will also do. Once fitted, the
    estimator holds the whole model.

    `X` may also be a dict of arrays by input name, or an array of any rank. `output`,
    `pooling` and `head` fit a published model to a new task.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import onnx.parser
    >>> from skort import ORTGraphClassifier
    >>> model = onnx.parser.parse_model('''
    ...     <opset_import: ["" : 18]>
    ...     threshold (float[N] x) => (float[N] logit) <float[1] cut = {0}> {
    ...         logit = Sub(x, cut)
    ...     }''')
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "very high", "very high"]
    >>> est = ORTGraphClassifier(model, solver="lbfgs").fit(X, y)
    >>> est.predict([[4], [6]]).tolist()
    ['low', 'very high']
    """

    _parameter_constraints = constraints.for_graph(constraints.NETWORK_CLASSIFIER)

    def __init__(
        self,
        model: ModelSource,
        *,
        trainable: str | Sequence[str] | None = None,
        inputs: Mapping[str, Any] | None = None,
        output: str | None = None,
        pooling: str | None = None,
        head: str | Sequence[int] | None = None,
        learning_rates: Mapping[str, float] | None = None,
        warmup_steps: int = 0,
        solver: Any = "adam",
        alpha: float = 0.0,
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
        l1_ratio: float = 0.0,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        loss: str | Callable[..., Any] = "log_loss",
        class_weight: Any = None,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
        engine: str = "auto",
    ) -> None:
        self._store_parameters(locals())


#: Those for which scikit-learn has the same model.
WITH_COUNTERPARTS = ORTMLPRegressor, ORTMLPClassifier, ORTSGDRegressor, ORTSGDClassifier
# doctest would pass over classes that name another module.
__test__ = {name: cls for name, cls in globals().items() if name.startswith("ORT")}
