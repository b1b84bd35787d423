"""Formulas for the operators that onnxruntime has no float64 kernel for.

They are substituted when a model is written, after differentiation, so an operator
keeps its own gradient rule.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from skort._graph.tensor import Node, Tensor, op

GELU_CUBIC = 0.044715
SELU_ALPHA = 1.67326319217681884765625
SELU_GAMMA = 1.05070102214813232421875


def _softplus(x: Tensor) -> Tensor:
    return op("Relu", x) + op("Log", 1.0 + op("Exp", -abs(x)))


def _leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return op("Relu", x) + alpha * op("Min", x, 0.0)


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Softplus": _softplus,
    "LeakyRelu": _leaky_relu,
}


def lower(node: Node) -> list[Tensor] | None:
    formula = None if node.domain else _FORMULAS.get(node.op_type)
    if formula is None or node.outputs[0].dtype != np.float64:
        return None
    return [formula(*node.inputs, **node.attrs)]
