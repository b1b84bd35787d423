"""Estimators that train a user's ONNX model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.random import RandomState

from skort._conversion.user_model.linking import append_link
from skort._conversion.user_model.network import GraphNetwork
from skort._conversion.user_model.reading import ModelSource
from skort._conversion.user_model.trials import gives_probabilities
from skort._estimators import constraints
from skort._estimators import parameter_docs as docs
from skort._estimators.fit_loop import FitCall
from skort._estimators.graph_model import BaseGraphEstimator
from skort._estimators.network_classifier import NetworkClassifier
from skort._estimators.network_regressor import NetworkRegressor
from skort._pieces import links

_PARAMETERS = {
    "model": """onnx.ModelProto, bytes or path
        A model with one float output. A fresh fit starts from its initializers, and
        computes in their type. It is never changed.""",
    "trainable": """str, list of str or None
        Names or glob patterns of the initializers to train; the rest stay frozen. With
        None, those that :func:`skort.list_weights` marks as trainable.""",
    "inputs": """dict or None
        For each of the model's inputs, its columns of `X`: positions, names, a slice
        or a mask. A model with one input gets all columns by default. Rows are
        reshaped and cast to suit the input.""",
    "alpha": """float
        The strength of the penalty on the trained tensors of rank 2 or more. It is
        divided by the number of rows in a batch, or by their total weight.""",
}
_FITTED = {
    "weights_": """dict of str to ndarray
        The trained initializers, by name. Assign or edit them, and predictions and
        further training follow.""",
    **docs.NETWORK_FITTED,
}


def _constraints(network: constraints.Constraints) -> constraints.Constraints:
    return {
        **{name: x for name, x in network.items() if name not in ("dtype", "init")},
        "model": [onnx.ModelProto, bytes, str, os.PathLike],
        "trainable": [str, list, tuple, np.ndarray, None],
        "inputs": [Mapping, None],
    }


@docs.public_estimator(
    docs.NETWORK_REGRESSOR | _PARAMETERS, _FITTED | docs.TARGET_STATISTICS
)
class ORTGraphRegressor(NetworkRegressor, BaseGraphEstimator):
    """A regressor that trains the initializers of any differentiable ONNX model.

    The model's output has an entry for each column of `y`. With ``loss='poisson'`` it
    is the logarithm of the prediction. A fitted estimator holds the whole model.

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

    _parameter_constraints = _constraints(constraints.NETWORK_REGRESSOR)

    def __init__(
        self,
        model: ModelSource,
        *,
        trainable: str | Sequence[str] | None = None,
        inputs: Mapping[str, Any] | None = None,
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
        quantile: float = 0.5,
        absolute_ratio: float = 0.5,
        scale_target: bool = False,
        n_threads: int | None = None,
        device: str = "cpu",
        gradients: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def to_onnx(self) -> onnx.ModelProto:  # type: ignore[override]
        """Return the given model with the trained values in its initializers.

        Returns
        -------
        model : onnx.ModelProto
            It has the given model's inputs and outputs. With ``loss='poisson'`` or
            `scale_target`, last nodes are added so that it gives what `predict` gives.
        """
        self._check_fitted()
        model, (link, statistics) = self._trained_model(), self._link()
        if link is not links.identity:
            append_link(model, self._fitted_network, link, statistics)
        return self._with_metadata(model)

    def _suited_to_task(
        self, network: GraphNetwork, weights: Sequence[np.ndarray], call: FitCall
    ) -> GraphNetwork:
        if self.loss == "poisson" and network.last_operator() == "Exp":
            warnings.warn(
                f"The model's output {network.output!r} comes from an Exp, but with "
                "loss='poisson' it is read as a logarithm, so it will be exponentiated "
                "twice. Export the model without that step, or cut it off with "
                "onnx.utils.extract_model.",
                stacklevel=2,
            )
        return network


@docs.public_estimator(docs.NETWORK_CLASSIFIER | _PARAMETERS, docs.CLASSES | _FITTED)
class ORTGraphClassifier(NetworkClassifier, BaseGraphEstimator):
    """A classifier that trains the initializers of an ONNX model that outputs logits.

    The model gives a logit for each class, in the order of `classes_`, or for each
    label of multilabel data. For two classes, one logit will also do. Once fitted, the
    estimator holds the whole model.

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

    _parameter_constraints = _constraints(constraints.NETWORK_CLASSIFIER)

    def __init__(
        self,
        model: ModelSource,
        *,
        trainable: str | Sequence[str] | None = None,
        inputs: Mapping[str, Any] | None = None,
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
    ) -> None:
        self._store_parameters(locals())

    def to_onnx(self) -> onnx.ModelProto:  # type: ignore[override]
        """Return the given model with the trained values in its initializers.

        Returns
        -------
        model : onnx.ModelProto
            It has the given model's inputs, and outputs logits. For labels and
            probabilities, export with :func:`skort.to_onnx`.
        """
        self._check_fitted()
        return self._with_metadata(self._trained_model())

    def _suited_to_task(
        self, network: GraphNetwork, weights: Sequence[np.ndarray], call: FitCall
    ) -> GraphNetwork:
        if gives_probabilities(network, weights):
            warnings.warn(
                f"The model's output {network.output!r} stays between 0 and 1, as "
                "after a Softmax or a Sigmoid, but it is read as logits, so the "
                "probabilities will be too flat. Export the model without that step, "
                "or cut it off with onnx.utils.extract_model.",
                stacklevel=2,
            )
        return replace(network, is_pair=(network.width, call.n_outputs) == (2, 1))

    def _describe_targets(self, call: FitCall) -> str:
        kind = "labels" if self._multilabel else "classes"
        return f"it needs a logit for each of the {len(self.classes_)} {kind} of y"
