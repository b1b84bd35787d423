"""Writing skl2onnx's linear operators in standard ones, which have gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from skort._graph.serialize import to_model
from skort._graph.shapes import take
from skort._graph.tensor import Tensor, apply, constant, op, placeholder
from skort._models.imported.editing import (
    as_nodes,
    fresh_name,
    set_nodes,
    upgraded,
)
from skort._runtime.session import Session

_ML = "ai.onnx.ml"
#: Given a name and values, adds an initializer and returns its placeholder.
_NewWeight = Callable[[str, np.ndarray], Tensor]


def expand_ml_operators(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model with the coefficients of linear operators as initializers."""
    if not any(map(_is_expanded, model.graph.node)):
        return model
    model = upgraded(model)
    graph = model.graph
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {t.name: t.data_type for t in graph.initializer} | {
        value.name: value.type.tensor_type.elem_type
        for value in (*inferred.input, *inferred.value_info, *inferred.output)
    }
    for index in reversed(range(len(graph.node))):
        if _is_expanded(node := graph.node[index]):
            nodes = _expand(node, graph, types.get(node.input[0]))
            set_nodes(graph, [*graph.node[:index], *nodes, *graph.node[index + 1 :]])
    return model


def _is_expanded(node: onnx.NodeProto) -> bool:
    return node.domain == _ML and node.op_type in _FORMULAS


def _expand(
    node: onnx.NodeProto, graph: onnx.GraphProto, input_type: int | None
) -> list[onnx.NodeProto]:
    inputs = [placeholder(node.input[0], np.float32, (None, None))]

    def new_weight(name: str, values: np.ndarray) -> Tensor:
        name = fresh_name(graph, f"{node.name or node.op_type}.{name}")
        graph.initializer.append(
            numpy_helper.from_array(values.astype(np.float32), name)
        )
        inputs.append(placeholder(name, np.float32, values.shape))
        return inputs[-1]

    # These operators take any number type, and answer in float32. Only Scaler keeps a
    # double's digits until then.
    is_wide = node.op_type == "Scaler" and input_type in (TensorProto.DOUBLE, None)
    x = op("Cast", inputs[0], to=TensorProto.DOUBLE if is_wide else TensorProto.FLOAT)
    attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    outputs = dict(zip(node.output, _FORMULAS[node.op_type](x, new_weight, **attrs)))
    for value in (*graph.output, *graph.value_info):
        if value.name in outputs and not value.type.HasField("tensor_type"):
            value.type.CopyFrom(
                helper.make_tensor_type_proto(TensorProto.FLOAT, [None] * 2)
            )
    return as_nodes(inputs, outputs, fresh_name(graph, f"{node.output[0]}/"))


def _scaler(x: Tensor, _: _NewWeight, offset: Any = 0, scale: Any = 1) -> list[Tensor]:
    return [((x - np.asarray(offset)) * np.asarray(scale)).astype(np.float32)]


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
    has_bias = len(intercepts or ()) == n_outputs  # onnxruntime ignores any others
    bias = [new_weight("intercepts", np.asarray(intercepts))] if has_bias else []
    return op("Gemm", op("Flatten", x, axis=-1), matrix, *bias, transB=1)


def _transformed(scores: Tensor, post_transform: bytes) -> Tensor:
    if post_transform == b"PROBIT":
        return _probit(scores)
    if post_transform == b"NONE" or scores.shape[1] == 1:  # as in onnxruntime
        return scores
    if post_transform not in (b"LOGISTIC", b"SOFTMAX"):
        raise ValueError(
            f"A linear operator with post_transform={post_transform.decode()} can't be "
            "differentiated. Use NONE, LOGISTIC, SOFTMAX or PROBIT."
        )
    return op("Sigmoid" if post_transform == b"LOGISTIC" else "Softmax", scores)


def _probit(p: Tensor, a: float = 0.147) -> Tensor:
    """Return the normal quantile by Winitzki's approximation, as onnxruntime does."""
    x = 2 * p - 1
    log = op("Log", 1 - x * x)
    middle = 2 / (math.pi * a) + log / 2
    return op("Sign", x) * op("Sqrt", 2 * (op("Sqrt", middle**2 - log / a) - middle))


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
    if n_outputs > 1:
        best = op("ArgMax", scores, axis=1, keepdims=0)
        return [take(labels, best), _transformed(scores, post_transform)]
    if labels.shape != (2,):
        raise ValueError(
            "A LinearClassifier with one score must have two class labels. Got "
            f"{labels.shape[0]}."
        )
    best = op("Squeeze", scores > 0, [1]).astype(np.int64)
    return [take(labels, best), _for_two_classes(scores, post_transform)]


def _for_two_classes(score: Tensor, post_transform: bytes) -> Tensor:
    if post_transform == b"PROBIT":
        raise ValueError(
            "A LinearClassifier with one score can't have post_transform=PROBIT, which "
            "onnxruntime applies to only some rows. Use NONE or LOGISTIC."
        )
    if post_transform == b"LOGISTIC" and _runtime_applies_logistic():
        return op("Sigmoid", op("Concat", -score, score, axis=1))
    return op("Concat", 1 - score, score, axis=1)


@cache
def _runtime_applies_logistic() -> bool:
    """Return whether a lone score is transformed: older runtimes leave it as it is."""
    x = placeholder("x", np.float32, (1, 1))
    attrs = {"coefficients": [1.0], "intercepts": [0.0], "classlabels_ints": [0, 1]}
    _, scores = apply(
        "LinearClassifier",
        [x],
        {**attrs, "post_transform": "LOGISTIC"},
        types=[(np.dtype(np.int64), (1,)), (x.dtype, (1, 2))],
        domain=_ML,
        opset=1,
    )
    session = Session(to_model([x], {"scores": scores}))
    return bool(session.run({"x": np.zeros((1, 1), np.float32)})[0][0, 1] > 0)


_FORMULAS: dict[str, Callable[..., list[Tensor]]] = {
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "Normalizer": _normalizer,
    "Scaler": _scaler,
    # A list of dictionaries has no gradient, so its matrix is the output instead.
    "ZipMap": lambda x, _, **labels: [x],
}
