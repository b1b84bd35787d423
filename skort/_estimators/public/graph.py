"""The public estimators that train an ONNX model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.random import RandomState

from skort._estimators import constraints
from skort._estimators import parameter_docs as docs
from skort._estimators.classifier import Classifier
from skort._estimators.graph import BaseGraphEstimator
from skort._estimators.regressor import Regressor
from skort._models.imported.reading import ModelSource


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
