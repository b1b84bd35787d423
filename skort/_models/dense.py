"""The networks of scikit-learn's models: a multi-layer perceptron and a linear model.

Training differentiates the graph that skl2onnx makes of the model. Importing skl2onnx
is slow, so that graph is kept on disk, and predicting and exporting write the same
layers directly. A test holds the two graphs equal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import metadata
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
import sklearn

# A fit that finds its graph in the cache imports no skl2onnx, but the user may.
import skort._models.skl2onnx_workaround  # noqa: F401
from skort._formulas.activations import ACTIVATIONS
from skort._graph.inline import inline
from skort._graph.lowering import sigmoid_by_exp
from skort._graph.network import Network, Weight
from skort._graph.tensor import OPSET, Node, Tensor
from skort._graph.walk import transform
from skort._runtime import disk_cache
from skort._runtime.imports import importing
from skort._version import __version__


@dataclass(frozen=True)
class _Layers(Network):
    """Dense layers. The weights are every layer's matrix, then every layer's bias."""

    units: tuple[int, ...]
    dtype: np.dtype
    activation: str = "identity"

    def __post_init__(self) -> None:
        vars(self).update(n_features=self.units[0], n_outputs=self.units[-1])

    @cached_property
    def weights(self) -> Sequence[Weight]:
        shapes = list(enumerate(pairwise(self.units)))
        return [
            *(Weight(f"coef_{i}", shape, True) for i, shape in shapes),
            *(Weight(f"intercept_{i}", shape[1:], False) for i, shape in shapes),
        ]

    @property
    def starts_with_product(self) -> bool:
        return True

    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        for i, (coef, intercept) in enumerate(_by_layer(weights)):
            X = (ACTIVATIONS[self.activation](X) if i else X) @ coef + intercept
        # onnxruntime 1.19 cannot load an export with a float64 `x * Sigmoid(x)`.
        return transform([X], sigmoid_by_exp)[0]


class Perceptron(_Layers):
    @property
    def mask_widths(self) -> tuple[int, ...]:
        return self.units[1:-1]

    def training_forward(
        self, X: Tensor, weights: Sequence[Tensor], masks: Sequence[Tensor]
    ) -> Tensor:
        remaining = list(masks)

        def activate(node: Node) -> list[Tensor] | None:
            if node.op_type != "Relu" or (x := node.inputs[0]) is None:
                return None
            x = ACTIVATIONS[self.activation](x)
            return [x * remaining.pop(0) if masks else x]

        model = _converted(_convert_mlp, len(self.units) - 1, self.dtype)
        return transform([_body(model, X, weights)], activate)[0]


class Linear(_Layers):
    @property
    def is_linear(self) -> bool:
        return True

    def training_forward(
        self, X: Tensor, weights: Sequence[Tensor], masks: Sequence[Tensor]
    ) -> Tensor:
        return _body(_converted(_convert_linear, 1, self.dtype), X, weights)


linear_network = lru_cache(maxsize=256)(Linear)


def _by_layer(weights: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    n_layers = len(weights) // 2
    return list(zip(weights[:n_layers], weights[n_layers:]))


# skl2onnx converts only fitted models of exact types, and slowly if they are large. Its
# nodes depend on the depth alone, so it is given a model of width 1 whose weights then
# become inputs, and whose Relu nodes mark where the activation goes.


@lru_cache(maxsize=32)
def _converted(
    convert: Callable[[int, np.dtype], onnx.ModelProto], n_layers: int, dtype: np.dtype
) -> onnx.ModelProto:
    """Return what `convert` gives, or gave in an earlier process."""
    libraries = [found.version for found in metadata.distributions(name="skl2onnx")]
    libraries += [onnx.__version__, sklearn.__version__]
    key = __version__, libraries, OPSET, convert.__name__, n_layers, dtype.name
    return onnx.ModelProto.FromString(
        disk_cache.fetch(
            repr(key), lambda: convert(n_layers, dtype).SerializeToString()
        )
    )


def _convert_mlp(n_layers: int, dtype: np.dtype) -> onnx.ModelProto:
    from sklearn.neural_network import MLPRegressor

    model = MLPRegressor(hidden_layer_sizes=(1,) * (n_layers - 1), activation="relu")
    model.coefs_ = [np.full((1, 1), i + 1.0) for i in range(n_layers)]
    model.intercepts_ = [np.full(1, -i - 1.0) for i in range(n_layers)]
    model.n_layers_, model.n_outputs_, model.out_activation_ = (
        n_layers + 1,
        1,
        "identity",
    )
    return _convert(model, "SklearnMLPRegressor", dtype)


def _convert_linear(n_layers: int, dtype: np.dtype) -> onnx.ModelProto:
    from sklearn.linear_model import SGDRegressor

    model = SGDRegressor()
    model.coef_, model.intercept_ = np.ones(1), -np.ones(1)
    return _convert(model, "SklearnLinearRegressor", dtype)


def _convert(model: Any, operator: str, dtype: np.dtype) -> onnx.ModelProto:
    """Return the model's layers, without the head, with its weights as inputs."""
    with importing():
        from skort._models.skl2onnx_import import data_types, registration, skl2onnx

    # skl2onnx knows a model by the class that scikit-learn's module had when skl2onnx
    # was imported, which a program may have replaced with skort's.
    converted = skl2onnx.convert_sklearn(
        model,
        initial_types=data_types.guess_data_type(np.zeros((1, 1), dtype)),
        target_opset=OPSET,
        black_op={"LinearRegressor"},
        custom_conversion_functions={type(model): registration.get_converter(operator)},
        custom_shape_calculators={
            type(model): registration.get_shape_calculator(operator)
        },
    )
    # skl2onnx's head is a Reshape that runs all outputs together in one column.
    graph = converted.graph
    last = max(i for i, node in enumerate(graph.node) if node.op_type == "Add")
    graph.output[0].CopyFrom(onnx.ValueInfoProto(name=graph.node[last].output[0]))
    del graph.node[last + 1 :]
    return converted


def _body(model: onnx.ModelProto, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
    nodes = (node for node in model.graph.node if node.op_type in ("MatMul", "Add"))
    tensors = (tensor for layer in _by_layer(weights) for tensor in layer)
    inputs = {node.input[1]: x for node, x in zip(nodes, tensors, strict=True)}
    (raw,) = inline(model, {model.graph.input[0].name: X, **inputs}).values()
    return raw
