"""A user's ONNX model as an estimator's network: `weights_` and the frozen rest."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnx
from sklearn.base import BaseEstimator

from skort._conversion.user_model.adapting import adapt
from skort._conversion.user_model.network import GraphNetwork
from skort._conversion.user_model.reading import ModelSource
from skort._estimators.fit_loop import FitCall, Run
from skort._estimators.limits import check_model_size
from skort._estimators.network import BaseNetworkEstimator
from skort._graph.network import Network
from skort._graph.tensor import Tensor


class BaseGraphEstimator(BaseNetworkEstimator):
    _weights_attribute = "weights_"
    _transient = (*BaseNetworkEstimator._transient, "_fitted_network")
    #: The model decides the type, so this is no parameter.
    dtype = None
    #: The network, as plain Python values.
    _graph: dict[str, Any]
    #: The `trainable` and `inputs` that the network was made with.
    _graph_settings: str

    inputs: Any
    model: ModelSource
    trainable: Any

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

    def _set_weights(self, weights: Sequence[np.ndarray]) -> None:
        self.weights_: dict[str, np.ndarray] = dict(
            zip(self._graph["trainable"], weights)
        )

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
        self._graph_settings = self._settings()
        self._set_weights(weights)

    def _settings(self) -> str:
        return repr((self.trainable, self.inputs))

    def _suited_to_task(
        self, network: GraphNetwork, weights: Sequence[np.ndarray], call: FitCall
    ) -> GraphNetwork:
        return network

    def _describe_targets(self, call: FitCall) -> str:
        return f"y has {call.n_outputs}"

    def _start(self, call: FitCall, **initial: Any) -> Run:
        if call.resume and self._graph_settings != self._settings():
            before = self._graph["trainable"]
            self._adopt(self._trained_model(), call)
            if self._graph["trainable"] != before:
                self._optimizer = None
        run = super()._start(call)
        for samples in filter(None, (call.data, call.validation)):
            self._fitted_network.check_rows(samples.X)
        return run

    # Predicting and exporting

    def _predict(self, X: Any, *args: Any, **kwargs: Any) -> np.ndarray:
        self._fitted_network.check_rows(X)
        return super()._predict(X, *args, **kwargs)

    def _inference(self, X: Tensor) -> dict[str, Tensor]:
        return {
            name: x if name == "label" else x.astype(X.dtype)
            for name, x in super()._inference(X).items()
        }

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
