"""Gradients from onnxruntime-training's builder, one node at a time."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from skort._autodiff.axes import with_shape
from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, text
from skort._graph.inline import inline
from skort._graph.serialize import to_model
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Node, Tensor, apply, placeholder
from skort._runtime.gradient_builder import build_gradients

_BROADCASTING = ("Add", "Expand", "Gemm", "MatMul", "Mul", "Sub")


def _any_use(*inputs: Any, **attrs: Any) -> bool:
    return True


def _is_float_constant(x: Tensor | None) -> bool:
    return x is not None and x.value is not None and x.dtype == np.float32


def _has_forward_steps(x: Tensor, *bounds: Tensor | None) -> bool:
    steps = bounds[3] if len(bounds) == 4 else None
    return steps is None or (steps.value is not None and bool(np.all(steps.value > 0)))


def _is_plain_convolution(
    x: Tensor, *weights: Any, auto_pad: str = "", group: int = 1, **attrs: Any
) -> bool:
    """With groups, its kernel writes out of bounds unless there are two dimensions."""
    return not text(auto_pad).startswith("SAME") and (group == 1 or x.ndim == 4)


#: The operators that the builder is tested on, each with a check of a node's inputs and
#: attributes. On others it may crash the process, or return a wrong gradient.
TESTED: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(
        [
            "Abs",
            "Add",
            "Cast",
            "Concat",
            "Cos",
            "Div",
            "Erf",
            "Exp",
            "Expand",
            "Flatten",
            "Gather",
            "GatherElements",
            "GlobalAveragePool",
            "Identity",
            "Log",
            "LogSoftmax",
            "Mul",
            "Neg",
            "Reciprocal",
            "ReduceMean",
            "ReduceSum",
            "Relu",
            "Reshape",
            "Sigmoid",
            "Sin",
            "Softmax",
            "Split",
            "Sqrt",
            "Squeeze",
            "Sub",
            "Tanh",
            "Tile",
            "Transpose",
            "Trilu",
            "Unsqueeze",
        ],
        _any_use,
    ),
    "Conv": _is_plain_convolution,
    "Gelu": lambda x, approximate="none": text(approximate) == "none",
    "Gemm": lambda a, b, c=None, **attrs: c is None or c.ndim > 0,
    "LayerNormalization": lambda x, scale, bias=None, **attrs: bias is not None,
    "LeakyRelu": lambda x, alpha=0.01: alpha >= 0,
    "MatMul": lambda a, b: min(a.ndim, b.ndim) > 1,
    "Pow": lambda x, power: _is_float_constant(power) and power.ndim == 0,
    "ScatterND": lambda *_, reduction="none": text(reduction) == "none",
    "Slice": _has_forward_steps,
}


def builder_refusal(node: Node, varying: Set[Tensor]) -> str:
    """Return why the builder is not given this node, or nothing if it is."""
    if node.domain or node.op_type not in TESTED:
        return "its builder is not known to be right for that operator"
    if len(node.outputs) > 1 and node.op_type != "Split":
        return "its builder is not known to be right with optional outputs"
    if not TESTED[node.op_type](*node.inputs, **node.attrs):
        return "its builder is not known to be right for such inputs or attributes"
    tensors = [x for x in (*node.inputs, *node.outputs) if x is not None]
    if any(x.dtype != np.float32 for x in tensors if x in varying):
        return "its builder works only in float32"
    return ""


def by_builder(node: Node, incoming: Gradients, varying: Set[Tensor]) -> Gradients:
    """Return the gradients of a node's `varying` inputs, given those of its outputs."""
    names = [f"x{i}" for i in range(len(node.inputs))]
    given = {
        name: x
        for name, x in zip(names, node.inputs)
        if x is not None and (x.value is None or x in varying)
    }
    wrt = [name for name, x in given.items() if x in varying]
    model = _model_of(node, names, given)
    outputs = [output.name for output in model.graph.output]
    model = build_gradients(model, outputs, wrt)

    # Read the outputs from the forward pass, in place of computing them again.
    for step in model.graph.node:
        step.output[:] = [f"{y}/unused" if y in outputs else y for y in step.output]
    for name, y, g in zip(outputs, node.outputs, incoming):
        given[name] = y
        given[f"{name}_grad"] = broadcast_like(0, y) if g is None else g
    _declare_private_operators(model.graph)
    results = inline(model, given)
    found = [results.get(f"{name}_grad") for name in names]
    if node.op_type in _BROADCASTING:
        return [_summed(g, x, node.outputs[0]) for g, x in zip(found, node.inputs)]
    return found


def _summed(g: Tensor | None, x: Tensor | None, out: Tensor) -> Tensor | None:
    """Sum `g` along the symbolic axes of `x`, which the builder takes not to be 1."""
    if g is None or x is None or x.known_shape is None or out.known_shape is None:
        return g
    if all(
        isinstance(n, int) or n == m for n, m in zip(x.shape[::-1], out.shape[::-1])
    ):
        return g
    return unbroadcast(with_shape(g, [None] * x.ndim), x)


def _model_of(
    node: Node, names: list[str], given: dict[str, Tensor]
) -> onnx.ModelProto:
    inputs = {
        name: placeholder(name, x.dtype, x.known_shape) for name, x in given.items()
    }
    outputs = apply(
        node.op_type,
        [inputs.get(name, x) for name, x in zip(names, node.inputs)],
        node.attrs,
        # The builder reads this operator's mean and inverse deviation from its outputs.
        n_outputs=3 if node.op_type == "LayerNormalization" else len(node.outputs),
        opset=node.opset,
    )
    named = {f"y{i}": y for i, y in enumerate(outputs[: len(node.outputs)])}
    return to_model(list(inputs.values()), named)


def _declare_private_operators(graph: onnx.GraphProto) -> None:
    """Give types to the outputs of onnxruntime's own operators, which onnx lacks."""
    for node in graph.node:
        if node.domain or not onnx.defs.has(node.op_type):
            is_axes = node.op_type == "BroadcastGradientArgs"
            kind = (TensorProto.INT64, [None]) if is_axes else (TensorProto.FLOAT, None)
            for name in filter(None, node.output):
                graph.value_info.append(helper.make_tensor_value_info(name, *kind))
