"""Rules for activation functions.

A mask is multiplied in, since onnxruntime's Where is several times slower than a
comparison, a Cast and a Mul.
"""

from __future__ import annotations

import math

from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, elementwise, rule, text
from skort._graph.lowering import GELU_CUBIC, SELU_ALPHA, SELU_GAMMA
from skort._graph.tensor import Tensor, op

elementwise("Relu", lambda g, out, x: g * (out > 0))
elementwise("ThresholdedRelu", lambda g, out, x, alpha=1.0: g * (x > alpha))
elementwise("Tanh", lambda g, out, x: g * (1 - out * out))
elementwise("Sigmoid", lambda g, out, x: g * (out - out * out))
elementwise("Softplus", lambda g, out, x: g * op("Sigmoid", x))
elementwise("Softsign", lambda g, out, x: g / (1 + abs(x)) ** 2)


@rule("LeakyRelu")
def _leaky_relu(g: Tensor, out: Tensor, x: Tensor, alpha: float = 0.01) -> Gradients:
    return [g * ((x > 0).astype(g.dtype) * (1 - alpha) + alpha)]


@rule("PRelu")
def _prelu(g: Tensor, out: Tensor, x: Tensor, slope: Tensor) -> Gradients:
    above = g * (x > 0)
    below = g - above
    return above + below * slope, unbroadcast(below * x, slope)


@rule("Elu")
def _elu(g: Tensor, out: Tensor, x: Tensor, alpha: float = 1.0) -> Gradients:
    above = g * (x > 0)
    return [above + (g - above) * (out + alpha)]


@rule("Selu")
def _selu(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    alpha: float = SELU_ALPHA,
    gamma: float = SELU_GAMMA,
) -> Gradients:
    return _elu(g * gamma, out / gamma, x, alpha)


@rule("Celu")
def _celu(g: Tensor, out: Tensor, x: Tensor, alpha: float = 1.0) -> Gradients:
    return _elu(g, out / alpha, x)


@rule("HardSigmoid")
def _hard_sigmoid(
    g: Tensor, out: Tensor, x: Tensor, alpha: float = 0.2, beta: float = 0.5
) -> Gradients:
    return [(g * alpha) * ((out > 0) & (out < 1))]


@rule("HardSwish")
def _hard_swish(g: Tensor, out: Tensor, x: Tensor) -> Gradients:
    return [g * ((x / 3 + 0.5) * (abs(x) < 3) + (x >= 3))]


@rule("Mish")
def _mish(g: Tensor, out: Tensor, x: Tensor) -> Gradients:
    gate = op("Tanh", op("Softplus", x))
    return [g * (gate + x * (1 - gate * gate) * op("Sigmoid", x))]


@rule("Gelu")
def _gelu(g: Tensor, out: Tensor, x: Tensor, approximate: bytes = b"none") -> Gradients:
    scale = math.sqrt(2 / math.pi)
    square = x * x
    if text(approximate) == "tanh":
        gate = op("Tanh", x * (scale + scale * GELU_CUBIC * square))
        slope = (1 - gate * gate) * (scale + 3 * scale * GELU_CUBIC * square)
    else:
        gate = op("Erf", x * math.sqrt(0.5))
        slope = scale * op("Exp", -0.5 * square)
    return [(g * 0.5) * (1 + gate + x * slope)]


@rule("Softmax")
def _softmax(g: Tensor, out: Tensor, x: Tensor, axis: int = -1) -> Gradients:
    return [out * (g - op("ReduceSum", g * out, [axis]))]


@rule("LogSoftmax")
def _log_softmax(g: Tensor, out: Tensor, x: Tensor, axis: int = -1) -> Gradients:
    return [g - op("Exp", out) * op("ReduceSum", g, [axis])]
