"""numpy's entrywise functions on float64 tensors, with its results for NaN.

onnxruntime has few of them in float64, and its Max, Min and Sign lose a NaN.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from skort import ops
from skort._graph.tensor import Operand, Tensor, op

_is_nan, _sin, _cos, _round = (
    partial(op, name) for name in ("IsNaN", "Sin", "Cos", "Round")
)


def maximum(a: Tensor, b: Operand) -> Tensor:
    return ops.where((a > b) | _is_nan(a), a, b)


def minimum(a: Tensor, b: Operand) -> Tensor:
    return ops.where((a < b) | _is_nan(a), a, b)


def log1p(x: Tensor) -> Tensor:
    rounded = 1 + x
    lost = ops.where(abs(x) < 0.5, (x - (rounded - 1)) / rounded, 0)
    return ops.log(rounded) + lost


def expm1(x: Tensor) -> Tensor:
    t = ops.tanh(x / 2)
    return ops.where(abs(x) < 0.5, 2 * t / (1 - t), ops.exp(x) - 1)


def expit(x: Tensor) -> Tensor:
    return 1 / (1 + ops.exp(-x))  # Sigmoid rounds small values to zero


def remainder(a: Tensor, b: Operand) -> Tensor:
    rest = op("Mod", a, b, fmod=1)
    return ops.where(ops.sign(rest) * b < 0, rest + b, rest)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    return ops.where(b == 0, a / b, _round((a - remainder(a, b)) / b))


def _signed(size: Tensor, x: Tensor) -> Tensor:
    return ops.where(x < 0, -size, size)


def _inverse(function: Callable[[Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """Return `y`, or the integer beside it if `function` maps that to `x` exactly."""
    return ops.where(function(_round(y)) == x, _round(y), y)


def _logarithm(base: float, x: Tensor) -> Tensor:
    return _inverse(lambda y: base**y, x, ops.log(x) / math.log(base))


def _cbrt(x: Tensor) -> Tensor:
    return _inverse(lambda y: y**3, x, _signed(abs(x) ** (1 / 3), x))


def _arctan(x: Tensor) -> Tensor:
    # Atan exists only in float32. The tangent of its error is small enough to add.
    x = maximum(minimum(x, 1e30), -1e30)
    y = op("Atan", x.astype(np.float32)).astype(np.float64)
    return y + (x * _cos(y) - _sin(y)) / (_cos(y) + x * _sin(y))


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    angle = ops.where((y == 0) & (x == 0), 0, _arctan(y / abs(x)))
    return ops.where(x < 0, ops.where(y < 0, -math.pi, math.pi) - angle, angle)


def _other_side(x: Tensor) -> Tensor:
    return ops.sqrt((1 - x) * (1 + x))


def _arcsinh(x: Tensor) -> Tensor:
    return _signed(log1p(abs(x) + abs(x) / (ops.sqrt(1 + x**-2) + 1 / abs(x))), x)


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    return maximum(a, b) + log1p(ops.exp(-ops.where(a == b, 0, abs(a - b))))


FORMULAS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: _floor_divide,
    np.remainder: remainder,
    np.fmod: partial(op, "Mod", fmod=1),
    np.power: operator.pow,
    np.float_power: operator.pow,
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.reciprocal: lambda x: 1 / x,
    np.absolute: ops.abs,
    np.fabs: ops.abs,
    np.sign: lambda x: ops.where(_is_nan(x), x, ops.sign(x)),
    np.square: lambda x: x * x,
    np.sqrt: ops.sqrt,
    np.cbrt: _cbrt,
    np.hypot: lambda a, b: ops.sqrt(a * a + b * b),
    np.exp: ops.exp,
    np.exp2: lambda x: 2**x,
    np.expm1: expm1,
    np.log: ops.log,
    np.log2: partial(_logarithm, 2),
    np.log10: partial(_logarithm, 10),
    np.log1p: log1p,
    np.logaddexp: _logaddexp,
    special.expit: expit,
    special.logit: lambda x: ops.log(x / (1 - x)),
    np.sin: _sin,
    np.cos: _cos,
    np.tan: lambda x: _sin(x) / _cos(x),
    np.arcsin: lambda x: _arctan2(x, _other_side(x)),
    np.arccos: lambda x: _arctan2(_other_side(x), x),
    np.arctan: _arctan,
    np.arctan2: _arctan2,
    np.sinh: lambda x: (expm1(x) - expm1(-x)) / 2,
    np.cosh: lambda x: (ops.exp(x) + ops.exp(-x)) / 2,
    np.tanh: ops.tanh,
    np.arcsinh: _arcsinh,
    np.arccosh: lambda x: ops.log(x + ops.sqrt(x - 1) * ops.sqrt(x + 1)),
    np.arctanh: lambda x: (log1p(x) - log1p(-x)) / 2,
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi)),
    np.floor: partial(op, "Floor"),
    np.ceil: partial(op, "Ceil"),
    np.rint: _round,
    np.trunc: lambda x: _signed(op("Floor", abs(x)), x),
    np.maximum: maximum,
    np.minimum: minimum,
    np.fmax: lambda a, b: ops.where((a > b) | _is_nan(b), a, b),
    np.fmin: lambda a, b: ops.where((a < b) | _is_nan(b), a, b),
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.isnan: _is_nan,
    np.isinf: lambda x: abs(x) == np.inf,
    np.isfinite: lambda x: abs(x) < np.inf,
    **dict.fromkeys([np.logical_not, np.invert], lambda x: x == 0),
    **dict.fromkeys([np.logical_and, np.bitwise_and], lambda a, b: (a != 0) & (b != 0)),
    **dict.fromkeys([np.logical_or, np.bitwise_or], lambda a, b: (a != 0) | (b != 0)),
}
