"""Rules for arithmetic on entries.

Where a constant scales the gradient it is applied to `g` first: `g` is often the same
for every batch, and the product then leaves the training loop.
"""

from __future__ import annotations

import math

import numpy as np

from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, elementwise, rule
from skort._graph.tensor import Tensor, op


@rule("Add", "Sum")
def _add(g: Tensor, out: Tensor, *terms: Tensor) -> Gradients:
    return [unbroadcast(g, x) for x in terms]


@rule("Mean")
def _mean(g: Tensor, out: Tensor, *terms: Tensor) -> Gradients:
    return _add(g / len(terms), out, *terms)


@rule("Sub")
def _sub(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return unbroadcast(g, a), -unbroadcast(g, b)


@rule("Mul", entrywise=True)
def _mul(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return unbroadcast(g * b, a), unbroadcast(g * a, b)


@rule("Div", entrywise=True)
def _div(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    scaled = g / b
    return unbroadcast(scaled, a), -unbroadcast(scaled * out, b)


@rule("Pow", entrywise=True)
def _pow(g: Tensor, out: Tensor, x: Tensor, power: Tensor) -> Gradients:
    p = power.astype(x.dtype)
    if p.value is not None and np.all(p.value == 2):
        dx = (g * 2) * x
    elif p.value is not None and np.all(p.value >= 1):
        dx = (g * p) * x ** (p.value - 1)
    else:
        dx = (g * p) * _infinite_where((x == 0) & (p < 1), x) ** (p - (p != 0))
    # The comparisons keep 0 * inf out of the gradients at x = 0.
    dp = g * out * op("Log", x + (x == 0))
    return unbroadcast(dx, x), unbroadcast(dp, power).astype(power.dtype)


def _infinite_where(test: Tensor, x: Tensor) -> Tensor:
    """Prepare the divisor of a root's derivative, so that it is zero at zero.

    An infinite one would turn to NaN in ``sqrt(w * x)`` at a row whose `x` is zero.
    """
    return op("Where", test, math.inf, x)


@rule("Cast", "CastLike")
def _cast(g: Tensor, out: Tensor, x: Tensor, *_: Tensor, **attrs: int) -> Gradients:
    return [g.astype(x.dtype)]


elementwise("Identity", lambda g, out, x: g)
elementwise("Neg", lambda g, out, x: -g)
elementwise("Abs", lambda g, out, x: g * op("Sign", x))
elementwise("Reciprocal", lambda g, out, x: -g * out * out)
elementwise("Sqrt", lambda g, out, x: (g * 0.5) / _infinite_where(out == 0, out))
elementwise("Exp", lambda g, out, x: g * out)
elementwise("Log", lambda g, out, x: g / x)
elementwise("Erf", lambda g, out, x: g * (2 / math.sqrt(math.pi)) * op("Exp", -x * x))
elementwise("Sin", lambda g, out, x: g * op("Cos", x))
elementwise("Cos", lambda g, out, x: -g * op("Sin", x))
elementwise("Tan", lambda g, out, x: g * (1 + out * out))
elementwise("Asin", lambda g, out, x: g / op("Sqrt", 1 - x * x))
elementwise("Acos", lambda g, out, x: -g / op("Sqrt", 1 - x * x))
elementwise("Atan", lambda g, out, x: g / (1 + x * x))
elementwise("Sinh", lambda g, out, x: g * op("Cosh", x))
elementwise("Cosh", lambda g, out, x: g * op("Sinh", x))
elementwise("Asinh", lambda g, out, x: g / op("Sqrt", x * x + 1))
elementwise("Acosh", lambda g, out, x: g / op("Sqrt", x * x - 1))
elementwise("Atanh", lambda g, out, x: g / (1 - x * x))
