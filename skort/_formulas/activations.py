"""The hidden layers' activations, in operators that are the same from opset 13 on."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, sqrt

from skort import ops
from skort._graph.tensor import Tensor


def _gelu(x: Tensor) -> Tensor:
    # The tanh form, in fewer nodes: (1 + tanh(u)) / 2 is sigmoid(2 * u).
    factor = 2 * sqrt(2 / pi)
    return x * ops.sigmoid(x * (factor + factor * 0.044715 * x**2))


def _leaky_relu(x: Tensor) -> Tensor:
    # LeakyRelu would round its slope, an attribute, to float32.
    return x * (0.01 + 0.99 * (x > 0).astype(x.dtype))


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "logistic": ops.sigmoid,
    "tanh": ops.tanh,
    "relu": ops.relu,
    "gelu": _gelu,
    "silu": lambda x: x * ops.sigmoid(x),
    "leaky_relu": _leaky_relu,
}
