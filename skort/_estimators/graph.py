"""A user's ONNX model as an estimator's network: `weights_` and the frozen rest."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnx
from sklearn.base import BaseEstimator

from skort._estimators.limits import check_model_size
from skort._estimators.neural import BaseNeuralEstimator
from skort._estimators.tasks import Classification, Regression, Task
from skort._fitting.call import FitCall
from skort._fitting.network_state import NetworkState
from skort._formulas import links
from skort._formulas.losses import LOG_LINKED
from skort._graph.network import Network
from skort._graph.tensor import Tensor
from skort._models.imported.adapting import adapt
from skort._models.imported.graph_network import GraphNetwork
from skort._models.imported.linking import append_link
from skort._models.imported.reading import ModelSource
from skort._models.imported.trials import gives_probabilities
from skort._runtime.warning import warn


class BaseGraphEstimator(BaseNeuralEstimator):
    _weights_attribute = "weights_"
    _transient = (*BaseNeuralEstimator._transient, "_fitted_network")
    #: The model decides the type, so this is no parameter.
    dtype = None
    #: The network, as plain Python values.
    _graph: dict[str, Any]
    #: The `trainable` and `inputs` that the network was made with.
    _graph_settings: str

    inputs: Any
    model: ModelSource
    trainable: Any
    weights_: dict[str, np.ndarray]

    @cached_property
    def _fitted_network(self) -> GraphNetwork:
        return GraphNetwork.from_builtins(**self._graph)

    def _weights(self) -> Sequence[Any]:
        names = self._graph["trainable"]
        if self.weights_.keys() != set(names):
            raise ValueError(
                f"weights_ must hold {list(names)}, but it holds {list(self.weights_)}."
            )
        return [self.weights_[name] for name in names]

    def _weight_attributes(self, weights: Sequence[np.ndarray]) -> dict[str, Any]:
        return {"weights_": dict(zip(self._graph["trainable"], weights))}

    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> GraphNetwork:
        network = self._fitted_network
        for array, (name, shape, _) in zip(weights, network.weights):
            if array.shape != shape:
                raise ValueError(
                    f"weights_[{name!r}] has the shape {array.shape}, not {shape}."
                )
        return network

    def _model_dtype(self) -> np.dtype:
        return self._fitted_network.dtype

    def _prediction_dtype(self, X: Any) -> np.dtype:
        return self._model_dtype()

    def _model(self, dtype: np.dtype) -> tuple[Network, list[np.ndarray]]:
        return super()._model(self._model_dtype())

    # Fitting

    def _initialize(self, call: FitCall) -> None:
        self._adopt(self.model, call)

    def _adopt(self, model: ModelSource, call: FitCall) -> None:
        names = getattr(self, "feature_names_in_", None)
        network, weights = adapt(
            model, self.trainable, self.inputs, self.n_features_in_, names
        )
        check_model_size(network.n_parameters, network.dtype)
        network = self._suited_to_task(network, weights, call)
        if network.n_outputs != call.n_outputs:
            raise ValueError(
                f"The model's output {network.output!r} has {network.width} entries "
                f"for each row, but {self._describe_targets(call)}."
            )
        self._fitted_network = GraphNetwork.from_builtins(**network.to_builtins())
        self._graph = self._fitted_network.to_builtins()
        self._graph_settings = self._structure()
        self.__dict__.update(self._weight_attributes(weights))

    def _structure(self) -> str:
        return repr((self.trainable, self.inputs))

    def _suited_to_task(
        self, network: GraphNetwork, weights: Sequence[np.ndarray], call: FitCall
    ) -> GraphNetwork:
        remedy = (
            "Export the model without that step, or cut it off with "
            "onnx.utils.extract_model."
        )
        if isinstance(self._task, Classification):
            if gives_probabilities(network, weights):
                warn(
                    f"The model's output {network.output!r} stays between 0 and 1, as "
                    "after a Softmax or a Sigmoid, but it is read as logits, so the "
                    f"probabilities will be too flat. {remedy}"
                )
            return replace(network, is_pair=(network.width, call.n_outputs) == (2, 1))
        if self.loss in LOG_LINKED and network.last_operator() == "Exp":
            warn(
                f"The model's output {network.output!r} comes from an Exp, but with "
                f"loss={self.loss!r} it is read as a logarithm, so it will be "
                f"exponentiated twice. {remedy}"
            )
        return network

    def _describe_targets(self, call: FitCall) -> str:
        if isinstance(task := self._task, Regression):
            return f"y has {call.n_outputs}"
        kind = "labels" if task.multilabel else "classes"
        return f"it needs a logit for each of the {len(task.classes)} {kind} of y"

    def _check_resumed(self, call: FitCall) -> None:
        if self._graph_settings != self._structure():
            before = self._graph["trainable"]
            self._adopt(self._trained_model(), call)
            if self._graph["trainable"] != before:
                self._optimizer = None

    def _first_state(self, task: Task, call: FitCall) -> tuple[Network, NetworkState]:
        start = super()._first_state(task, call)
        for samples in filter(None, (call.data, call.validation)):
            self._fitted_network.check_rows(samples.X)
        return start

    # Predicting and exporting

    def _predict(self, X: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        self._fitted_network.check_rows(X)
        return super()._predict(X, *args, **kwargs)

    def _inference(self, X: Tensor) -> dict[str, Tensor]:
        return {
            name: x if name == "label" else x.astype(X.dtype)
            for name, x in super()._inference(X).items()
        }

    def to_onnx(self) -> onnx.ModelProto:  # type: ignore[override]
        """Return the given model with the trained values in its initializers.

        Returns
        -------
        model : onnx.ModelProto
            It has the given model's inputs and outputs. For a regressor with a log link
            or `scale_target`, last nodes are added so that it gives what `predict`
            gives. A classifier's gives logits: for labels and probabilities, export
            with :func:`skort.to_onnx`.
        """
        fitted = self._snapshot()
        model, task = fitted._trained_model(), fitted._task
        if isinstance(task, Regression) and task.link is not links.identity:
            append_link(model, fitted._fitted_network, task.link, task.statistics)
        return fitted._with_metadata(model)

    def _trained_model(self) -> onnx.ModelProto:
        _, weights = self._model(self._model_dtype())
        return self._fitted_network.with_weights(weights)

    # Displaying. scikit-learn would write out a whole model, and only then shorten it.

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return BaseEstimator.__repr__(self._with_model_summarised(), N_CHAR_MAX)

    def _get_params_html(self, *args: Any, **kwargs: Any) -> Any:
        twin = self._with_model_summarised()
        return BaseEstimator._get_params_html(twin, *args, **kwargs)

    def _with_model_summarised(self) -> Self:
        twin = copy.copy(self)
        if isinstance(self.model, bytes):
            twin.model = _Summary(f"<{len(self.model):,} bytes>")
        elif isinstance(self.model, onnx.ModelProto):
            twin.model = _Summary(f"<ModelProto {self.model.graph.name!r}>")
        return twin


class _Summary(str):
    def __repr__(self) -> str:
        return str(self)
