"""Formulas for the operators that onnxruntime lacks in float64 or float16.

They are substituted when a model is written, after differentiation, so an operator
keeps its own gradient rule.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from skort._graph.tensor import Node, Tensor, op

GELU_CUBIC = 0.044715
SELU_ALPHA = 1.67326319217681884765625
SELU_GAMMA = 1.05070102214813232421875


def _softplus(x: Tensor) -> Tensor:
    # With Max, unlike Relu, the formula's own gradient is right at zero too.
    return op("Max", x, 0.0) + op("Log", 1.0 + op("Exp", -abs(x)))


def _leaky_relu(x: Tensor, alpha: Tensor | float = 0.01) -> Tensor:
    return op("Relu", x) + alpha * op("Min", x, 0.0)


def _elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return op("Relu", x) + alpha * (op("Exp", op("Min", x, 0.0)) - 1)


def _hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return op("Clip", alpha * x + beta, 0.0, 1.0)


def _gelu(x: Tensor, approximate: bytes | str = "none") -> Tensor | None:
    if approximate not in (b"tanh", "tanh"):
        return None  # Erf has no formula
    scale = math.sqrt(2 / math.pi)
    return 0.5 * x * (1 + op("Tanh", x * (scale + scale * GELU_CUBIC * (x * x))))


def _cos(x: Tensor) -> Tensor:
    half = op("Sin", 0.5 * x)
    return 1 - 2 * (half * half)


def _asinh(x: Tensor) -> Tensor:
    return op("Sign", x) * op("Log", abs(x) + op("Sqrt", x * x + 1))


def _spatial_axes(x: Tensor) -> list[int]:
    return list(range(2, x.ndim))


_FORMULAS: dict[str, Callable[..., Tensor | None]] = {
    "Acosh": lambda x: op("Log", x + op("Sqrt", x * x - 1)),
    "Asinh": _asinh,
    "Atanh": lambda x: 0.5 * op("Log", (1 + x) / (1 - x)),
    "Cos": _cos,
    "Cosh": lambda x: 0.5 * (op("Exp", x) + op("Exp", -x)),
    "Elu": _elu,
    "Gelu": _gelu,
    "GlobalAveragePool": lambda x: op("ReduceMean", x, _spatial_axes(x)),
    "GlobalMaxPool": lambda x: op("ReduceMax", x, _spatial_axes(x)),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "LeakyRelu": _leaky_relu,
    "Mean": lambda *terms: sum(terms[1:], terms[0]) / len(terms),
    "Mish": lambda x: x * op("Tanh", _softplus(x)),
    "PRelu": _leaky_relu,
    "ReduceL2": lambda x, *axes, **attrs: op(
        "Sqrt", op("ReduceSum", x * x, *axes, **attrs)
    ),
    "Selu": lambda x, alpha=SELU_ALPHA, gamma=SELU_GAMMA: gamma * _elu(x, alpha),
    "Sinh": lambda x: 0.5 * (op("Exp", x) - op("Exp", -x)),
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Tan": lambda x: op("Sin", x) / _cos(x),
    "ThresholdedRelu": lambda x, alpha=1.0: op("Where", x > alpha, x, 0.0),
}


def _scatter_in_float32(node: Node) -> Tensor:
    x, at, updates = (x for x in node.inputs if x is not None)
    wide = [x.astype(np.float32), at, updates.astype(np.float32)]
    return op(node.op_type, *wide, **node.attrs).astype(x.dtype)


def formula_of(node: Node) -> Tensor | None:
    """Return the node's result written with simpler operators, if it can be."""
    formula = None if node.domain else _FORMULAS.get(node.op_type)
    return None if formula is None else formula(*node.inputs, **node.attrs)


def lower(node: Node) -> list[Tensor] | None:
    if node.op_type == "ScatterElements" and node.outputs[0].dtype == np.float16:
        return [_scatter_in_float32(node)]
    result = formula_of(node) if node.outputs[0].dtype == np.float64 else None
    return None if result is None else [result]


def sigmoid_by_exp(node: Node) -> list[Tensor] | None:
    """Write out the float64 Sigmoid, whose own kernel is slower than its formula."""
    x = node.inputs[0] if node.op_type == "Sigmoid" else None
    return None if x is None or x.dtype != np.float64 else [1 / (1 + op("Exp", -x))]
