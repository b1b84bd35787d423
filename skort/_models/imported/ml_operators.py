"""Writing skl2onnx's linear operators in standard ones, which have gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from skort._graph.shapes import take
from skort._graph.tensor import Tensor, constant, op, placeholder
from skort._models.imported.editing import (
    as_nodes,
    fresh_name,
    set_nodes,
    upgraded,
)

_ML = "ai.onnx.ml"
#: Given a name and values, adds an initializer and returns its placeholder.
_NewWeight = Callable[[str, np.ndarray], Tensor]


def expand_ml_operators(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model with the coefficients of linear operators as initializers."""
    if not any(map(_is_expanded, model.graph.node)):
        return model
    model = upgraded(model)
    graph = model.graph
    for index in reversed(range(len(graph.node))):
        if _is_expanded(node := graph.node[index]):
            nodes = _expand(node, graph)
            set_nodes(graph, [*graph.node[:index], *nodes, *graph.node[index + 1 :]])
    return model


def _is_expanded(node: onnx.NodeProto) -> bool:
    return node.domain == _ML and node.op_type in _FORMULAS


def _expand(node: onnx.NodeProto, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    inputs = [placeholder(node.input[0], np.float32, (None, None))]

    def new_weight(name: str, values: np.ndarray) -> Tensor:
        name = fresh_name(graph, f"{node.name or node.op_type}.{name}")
        graph.initializer.append(
            numpy_helper.from_array(values.astype(np.float32), name)
        )
        inputs.append(placeholder(name, np.float32, values.shape))
        return inputs[-1]

    # These operators take any number type, and answer in float32.
    x = op("Cast", inputs[0], to=TensorProto.FLOAT)
    attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    outputs = dict(zip(node.output, _FORMULAS[node.op_type](x, new_weight, **attrs)))
    for value in (*graph.output, *graph.value_info):
        if value.name in outputs and not value.type.HasField("tensor_type"):
            value.type.CopyFrom(
                helper.make_tensor_type_proto(TensorProto.FLOAT, [None] * 2)
            )
    return as_nodes(inputs, outputs, fresh_name(graph, f"{node.output[0]}/"))


def _scaler(x: Tensor, _: _NewWeight, offset: Any = 0, scale: Any = 1) -> list[Tensor]:
    return [(x - np.asarray(offset)) * np.asarray(scale)]


def _normalizer(x: Tensor, _: _NewWeight, norm: bytes = b"MAX") -> list[Tensor]:
    reduction = {b"MAX": "ReduceMax", b"L1": "ReduceL1", b"L2": "ReduceL2"}[norm]
    size = op(reduction, x, [-1])
    return [x / (size + (size == 0))]


def _scores(
    x: Tensor,
    new_weight: _NewWeight,
    n_outputs: int,
    coefficients: Any,
    intercepts: Any,
) -> Tensor:
    matrix = new_weight("coefficients", np.reshape(coefficients, (n_outputs, -1)))
    bias = [new_weight("intercepts", np.asarray(intercepts))] if intercepts else []
    return op("Gemm", op("Flatten", x, axis=-1), matrix, *bias, transB=1)


def _transformed(scores: Tensor, post_transform: bytes) -> Tensor:
    if post_transform == b"NONE":
        return scores
    if post_transform not in (b"LOGISTIC", b"SOFTMAX"):
        raise ValueError(
            f"A linear operator with post_transform={post_transform.decode()} can't be "
            "differentiated. Use NONE, LOGISTIC or SOFTMAX."
        )
    return op("Sigmoid" if post_transform == b"LOGISTIC" else "Softmax", scores)


def _linear_regressor(
    x: Tensor,
    new_weight: _NewWeight,
    coefficients: list[float],
    intercepts: list[float] | None = None,
    targets: int = 1,
    post_transform: bytes = b"NONE",
) -> list[Tensor]:
    scores = _scores(x, new_weight, targets, coefficients, intercepts)
    return [_transformed(scores, post_transform)]


def _linear_classifier(
    x: Tensor,
    new_weight: _NewWeight,
    coefficients: list[float],
    intercepts: list[float] | None = None,
    classlabels_ints: list[int] | None = None,
    classlabels_strings: list[bytes] | None = None,
    multi_class: int = 0,
    post_transform: bytes = b"NONE",
) -> list[Tensor]:
    labels = constant(
        classlabels_strings or classlabels_ints,
        object if classlabels_strings else np.int64,
    )
    n_outputs = len(intercepts or classlabels_strings or classlabels_ints or ())
    scores = _scores(x, new_weight, n_outputs, coefficients, intercepts)
    if n_outputs == 1:
        scores = op("Concat", -scores, scores, axis=1)
    best = op("ArgMax", scores, axis=1, keepdims=0)
    return [take(labels, best), _transformed(scores, post_transform)]


_FORMULAS: dict[str, Callable[..., list[Tensor]]] = {
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "Normalizer": _normalizer,
    "Scaler": _scaler,
    # A list of dictionaries has no gradient, so its matrix is the output instead.
    "ZipMap": lambda x, _, **labels: [x],
}
