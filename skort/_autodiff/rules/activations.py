"""Rules for activation functions."""

from __future__ import annotations

import math

from skort._autodiff.branches import discard, select
from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, elementwise, rule, text
from skort._graph.lowering import GELU_CUBIC, SELU_ALPHA, SELU_GAMMA
from skort._graph.tensor import Tensor, op

# Relu alone multiplies by its mask: onnxruntime's Where is several times slower.
elementwise("Relu", lambda g, out, x: g * (out > 0))
elementwise("ThresholdedRelu", lambda g, out, x, alpha=1.0: select(x > alpha, g))
elementwise("Tanh", lambda g, out, x: g * (1 - out * out))
elementwise("Sigmoid", lambda g, out, x: g * (out - out * out))
elementwise("Softplus", lambda g, out, x: g * op("Sigmoid", x))
elementwise("Softsign", lambda g, out, x: g / (1 + abs(x)) ** 2)


@rule("LeakyRelu", entrywise=True)
def _leaky_relu(g: Tensor, out: Tensor, x: Tensor, alpha: float = 0.01) -> Gradients:
    return [op("Where", x > 0, g, g * alpha)]


@rule("PRelu", entrywise=True)
def _prelu(g: Tensor, out: Tensor, x: Tensor, slope: Tensor) -> Gradients:
    above = x > 0
    return op("Where", above, g, g * slope), unbroadcast(discard(above, g * x), slope)


@rule("Elu", entrywise=True)
def _elu(g: Tensor, out: Tensor, x: Tensor, alpha: float = 1.0) -> Gradients:
    return [op("Where", x > 0, g, g * (out + alpha))]


@rule("Selu", entrywise=True)
def _selu(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    alpha: float = SELU_ALPHA,
    gamma: float = SELU_GAMMA,
) -> Gradients:
    return _elu(g * gamma, out / gamma, x, alpha)


@rule("Celu", entrywise=True)
def _celu(g: Tensor, out: Tensor, x: Tensor, alpha: float = 1.0) -> Gradients:
    return _elu(g, out / alpha, x)


@rule("HardSigmoid", entrywise=True)
def _hard_sigmoid(
    g: Tensor, out: Tensor, x: Tensor, alpha: float = 0.2, beta: float = 0.5
) -> Gradients:
    return [select((out > 0) & (out < 1), g * alpha)]


@rule("HardSwish", entrywise=True)
def _hard_swish(g: Tensor, out: Tensor, x: Tensor) -> Gradients:
    return [op("Where", abs(x) < 3, g * (x / 3 + 0.5), select(x >= 3, g))]


@rule("Mish", entrywise=True)
def _mish(g: Tensor, out: Tensor, x: Tensor) -> Gradients:
    gate = op("Tanh", op("Softplus", x))
    return [g * (gate + x * (1 - gate * gate) * op("Sigmoid", x))]


@rule("Gelu", entrywise=True)
def _gelu(g: Tensor, out: Tensor, x: Tensor, approximate: bytes = b"none") -> Gradients:
    scale = math.sqrt(2 / math.pi)
    square = x * x
    if text(approximate) == "tanh":
        gate = op("Tanh", x * (scale + scale * GELU_CUBIC * square))
        derivative = (1 - gate * gate) * (scale + 3 * scale * GELU_CUBIC * square)
    else:
        gate = op("Erf", x * math.sqrt(0.5))
        derivative = scale * op("Exp", -0.5 * square)
    return [(g * 0.5) * (1 + gate + x * derivative)]


@rule("Softmax", entrywise=True)
def _softmax(g: Tensor, out: Tensor, x: Tensor, axis: int = -1) -> Gradients:
    return [out * (g - op("ReduceSum", g * out, [axis]))]


@rule("LogSoftmax", entrywise=True)
def _log_softmax(g: Tensor, out: Tensor, x: Tensor, axis: int = -1) -> Gradients:
    return [g - op("Exp", out) * op("ReduceSum", g, [axis])]
