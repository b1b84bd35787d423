"""A user's ONNX model as an estimator's network: `weights_` and the frozen rest."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnx
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skort._engines.choice import Compute
from skort._estimators.constraints import hidden_sizes
from skort._estimators.graph_inputs import check_arrays, is_table, refuse_texts
from skort._estimators.graph_parameters import rate_groups
from skort._estimators.inputs import check_X, check_X_y
from skort._estimators.limits import check_model_size
from skort._estimators.neural import BaseNeuralEstimator
from skort._estimators.tasks import Classification, Regression, Task
from skort._formulas import links
from skort._formulas.losses import LOG_LINKED
from skort._graph.network import Network
from skort._graph.store import share
from skort._graph.tensor import Tensor
from skort._inference.predict import predict
from skort._models.imported.adapting import Changes, Inputs, adapt
from skort._models.imported.arrays import Arrays, arrange
from skort._models.imported.graph_network import GraphNetwork
from skort._models.imported.heads import Head
from skort._models.imported.last_step import MEANS, PROBABILITIES
from skort._models.imported.linking import append_link
from skort._models.imported.reading import ModelSource
from skort._models.imported.sizing import predict_at_any_size, resized
from skort._models.imported.trials import gives_probabilities
from skort._solvers.frozen_part import skip_frozen_part
from skort._solvers.loop import FitCall
from skort._solvers.network_state import NetworkSettings
from skort._steps.network_step import NetworkStep

#: With more weights than this, a penalty of zero is worth a step of its own.
_MANY_WEIGHTS = 1 << 18


class BaseGraphEstimator(BaseNeuralEstimator):
    _weights_attribute = "weights_"
    _transient = (*BaseNeuralEstimator._transient, "_fitted_network")
    #: The model decides the type, so this is no parameter.
    dtype = None
    #: The network, as plain Python values, and its large frozen arrays by key.
    _graph: dict[str, Any]
    _frozen: Mapping[str, np.ndarray] = {}
    #: The `trainable` and `inputs` that the network was made with.
    _graph_settings: str
    #: The `output`, `pooling` and `head` that it was made with, and the head's weights.
    _changes: tuple[Any, ...] = (None, None, None)
    _head_weights: tuple[str, ...] = ()

    inputs: Any
    model: ModelSource
    trainable: Any
    weights_: dict[str, np.ndarray]
    head: Any
    learning_rates: Mapping[str, float] | None
    output: str | None
    pooling: str | None
    warmup_steps: int

    @cached_property
    def _fitted_network(self) -> GraphNetwork:
        if not hasattr(self, "_graph"):
            raise NotFittedError(
                "weights_ was set before the model was read. Call fit or partial_fit "
                "first, or put the values in the model's initializers."
            )
        return GraphNetwork.from_builtins(**self._graph)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._frozen:
            self._frozen = {key: share(key, x) for key, x in self._frozen.items()}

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

    # Checking X

    def _checked_X(self, X: Any) -> Any:
        refuse_texts(X)
        if is_table(self, X, self._fitted_network):
            return check_X(self, X)
        return arrange(check_arrays(self, X), self._fitted_network.declared_inputs)

    def _checked_X_y(
        self, X: Any, y: Any, *, reset: bool, multi_output: bool
    ) -> tuple[Any, np.ndarray]:
        refuse_texts(X)
        if reset:  # the model is read later, once all the data has been checked
            for name in ("_graph", "_fitted_network"):
                self.__dict__.pop(name, None)
        network = self._fitted_network if hasattr(self, "_graph") else None
        if is_table(self, X, network):
            return check_X_y(self, X, y, reset=reset, multi_output=multi_output)
        arrays = check_arrays(self, X)
        if network is not None:
            arrays = arrange(arrays, network.declared_inputs)
        if reset:
            for name in ("feature_names_in_", "n_features_in_"):
                self.__dict__.pop(name, None)
        # `y` is checked as beside a table, by a twin that may learn that one's columns.
        twin, table = self._twin(vars(self).copy()), np.zeros((len(arrays), 1))
        return arrays, check_X_y(twin, table, y, reset=True, multi_output=True)[1]

    def _check_features(self, X: Any, network: Network) -> None:
        if not isinstance(X, Arrays):
            super()._check_features(X, network)

    # Fitting

    def _check_combinations(self, incremental: bool) -> None:
        super()._check_combinations(incremental)
        for name in ("learning_rates", "warmup_steps"):
            if self.solver == "lbfgs" and getattr(self, name):
                raise ValueError(f"{name} needs a stochastic solver, not 'lbfgs'.")

    def _initialize(self, call: FitCall) -> None:
        output, pooling, hidden = self._changes = self._asked_changes()
        head = None
        if hidden is not None:
            head = Head((*hidden, call.n_outputs), call.random_state)
        self._head_weights = ()
        self._adopt(self.model, call, Changes(output, pooling, head))

    def _asked_changes(self) -> tuple[Any, ...]:
        hidden = () if isinstance(self.head, str) else self.head
        if hidden is not None:
            hidden = tuple(hidden_sizes(hidden, "The layer sizes in head"))
        return self.output, self.pooling, hidden

    def _adopt(
        self, model: ModelSource, call: FitCall, changes: Changes | None = None
    ) -> None:
        changes = changes or Changes()
        rows = Inputs(
            call.data.X, self.inputs, getattr(self, "feature_names_in_", None)
        )
        network, weights, self._frozen, self._head_weights, size = adapt(
            model, changes, self.trainable, rows, self._head_weights
        )
        check_model_size(network.n_parameters, network.dtype)
        if not self._head_weights:
            network = self._suited_to_task(network, weights, call)
        if network.n_outputs != call.n_outputs:
            raise ValueError(
                f"The model's output {network.output!r} has {network.width} entries "
                f"for each row, but {self._describe_targets(call)}. head='linear' adds "
                "a layer of that size."
            )
        if self.verbose:
            print(
                f"Training {network.n_parameters:,} of the model's {size:,} weights, "
                f"in {len(weights)} tensors."
            )
        self.n_features_in_ = network.n_features
        self._fitted_network = GraphNetwork.from_builtins(**network.to_builtins())
        self._graph = self._fitted_network.to_builtins()
        self._graph_settings = self._structure()
        self.__dict__.update(self._weight_attributes(weights))

    def _structure(self) -> str:
        return repr((self.trainable, self.inputs))

    def _suited_to_task(
        self, network: GraphNetwork, weights: Sequence[np.ndarray], call: FitCall
    ) -> GraphNetwork:
        operator, source = network.last_step()
        remedy = "Export the model without that step, or cut it off with output="
        remedy += f"{source!r}." if operator in PROBABILITIES + MEANS else "."
        if isinstance(self._task, Classification):
            if operator in PROBABILITIES or gives_probabilities(network, weights):
                raise ValueError(
                    f"The model's output {network.output!r} stays between 0 and 1, as "
                    f"after a Softmax or a Sigmoid, but it must hold logits. {remedy}"
                )
            return replace(network, is_pair=(network.width, call.n_outputs) == (2, 1))
        if self.loss in LOG_LINKED and operator in MEANS:
            raise ValueError(
                f"The model's output {network.output!r} comes from {operator}, but "
                f"with loss={self.loss!r} it must be the mean's logarithm. {remedy}"
            )
        return network

    def _describe_targets(self, call: FitCall) -> str:
        if isinstance(task := self._task, Regression):
            return f"y has {call.n_outputs}"
        kind = "labels" if task.multilabel else "classes"
        return f"it needs a logit for each of the {len(task.classes)} {kind} of y"

    def _check_resumed(self, call: FitCall) -> None:
        if self._changes != self._asked_changes():
            raise ValueError(
                "output, pooling and head can't change while a model trains on. Fit it "
                "afresh, with warm_start=False."
            )
        if self._graph_settings != self._structure():
            before = self._graph["trainable"]
            self._adopt(self._trained_model(), call)
            if self._graph["trainable"] != before:
                self._optimizer = None

    def _problem(
        self, network: Network, task: Task, call: FitCall
    ) -> tuple[NetworkSettings, FitCall]:
        fitted, call = self._fitted_network, task.for_network(call)
        parts = []
        for samples in filter(None, (call.data, call.validation)):
            X = samples.X
            if isinstance(X, Arrays):
                X = arrange(X, fitted.declared_inputs)
            elif X.shape[1] != fitted.n_features or not is_table(self, X, fitted):
                X = self._checked_X(X)
            fitted.check_rows(X)
            parts.append((resized(fitted, X), samples._replace(X=X)))
        budget = get_config()["working_memory"] * 2**20
        (network, data), *held_out = skip_frozen_part(parts, budget, call.compute)

        settings = self._settings(network, task)
        groups, rates = rate_groups(
            self.learning_rates, self.learning_rate_init, fitted
        )
        settings = settings._replace(
            step=settings.step._replace(rate_groups=groups),
            hyperparameters=settings.hyperparameters._replace(
                warmup_steps=self.warmup_steps
            ),
            rate_factors=rates,
            validation_network=held_out[0][0] if held_out else None,
        )
        validation = held_out[0][1] if held_out else None
        return settings, call._replace(data=data, validation=validation)

    def _step(self, network: Network) -> NetworkStep:
        penalty = self.alpha > 0 or network.n_parameters < _MANY_WEIGHTS
        step = super()._step(network)
        return step._replace(warmup=self.warmup_steps > 0, penalty=penalty)

    # Predicting and exporting

    def _forward(
        self,
        network: GraphNetwork,
        weights: Sequence[np.ndarray],
        X: Any,
        link: links.Link,
        statistics: Sequence[np.ndarray],
        compute: Compute,
    ) -> np.ndarray:
        network.check_rows(X)
        if compute.engine == "fused":  # which may have trained only the last layers
            compute = compute._replace(engine="auto")
        run = predict if network.takes(X) else predict_at_any_size
        return run(network, weights, X, link, statistics, compute)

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
            It has the given model's inputs, and its outputs or else those of `output`,
            `pooling` and `head`. For a regressor with a log link or `scale_target`,
            last nodes are added so that it gives what `predict` gives. A classifier's
            gives logits: for labels and probabilities, export with
            :func:`skort.to_onnx`.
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
