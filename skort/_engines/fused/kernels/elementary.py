"""exp, log and tanh of a vector, within a few units in the last place.

Each reduces its argument to a short interval, and sums a Taylor series there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from skort._engines.fused.kernels.code import Term, where

#: log(2) in two parts, of which the first times any exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 45426 / 65536, 1.4286068203094173e-6


class _Format:
    """How a type of float is laid out."""

    def __init__(self, dtype: np.dtype) -> None:
        limits = np.finfo(dtype)
        self.is_single = dtype.itemsize == 4
        self.dtype, self.integer = dtype, np.dtype(f"i{dtype.itemsize}")
        self.mantissa, self.bias = limits.nmant, limits.maxexp - 1
        #: Adding this rounds to an integer, and leaves it in the low bits.
        self.rounder = 1.5 * 2**self.mantissa

    def bits(self, x: float) -> int:
        return int(self.dtype.type(x).view(self.integer))

    def rounded(self, x: Term) -> Term:
        return (x + self.rounder) - self.rounder

    def power_of_two(self, n: Term) -> Term:
        exponent = (n + (self.rounder + self.bias)).view(self.integer)
        return (exponent << self.mantissa).view(self.dtype)


def exp(x: Term) -> Term:
    f = _Format(x.dtype)
    beyond_range = 110 if f.is_single else 750
    x = where(x > beyond_range, beyond_range, x)
    x = where(x < -beyond_range, -beyond_range, x)
    n = f.rounded(x * math.log2(math.e))
    half = f.rounded(n * 0.5)
    # In two factors, so that the result overflows and underflows where it should.
    return (_reduced_expm1(x, n) + 1) * f.power_of_two(half) * f.power_of_two(n - half)


def tanh(x: Term) -> Term:
    f, twice = _Format(x.dtype), 2 * abs(x)
    twice = where(twice > 40, 40, twice)
    n = f.rounded(twice * math.log2(math.e))
    scale = f.power_of_two(n)
    expm1 = scale * _reduced_expm1(twice, n) + (scale - 1)
    return x.code.call("llvm.copysign", expm1 / (expm1 + 2), x)


def log(x: Term) -> Term:
    # x = m * 2**n, with m between sqrt(1/2) and sqrt(2).
    f = _Format(x.dtype)
    bits, one = x.view(f.integer), f.bits(1)
    exponent = (bits + (one - f.bits(0.5**0.5))) >> f.mantissa
    m = (bits - (exponent << f.mantissa) + one).view(x.dtype)
    n = (exponent + f.bits(f.rounder)).view(x.dtype) - (f.rounder + f.bias)
    # log(m) = 2 atanh(s) = 2s + 2s**3 / 3 + ..., and 2s = t - s * t.
    t = m - 1
    s = t / (m + 1)
    square, powers = s * s, range(3, 10 if f.is_single else 22, 2)
    series = square * _polynomial(square, [2 / k for k in powers])
    result = n * _LOG_2_HIGH + (t + (n * _LOG_2_LOW - s * (t - series)))
    result = where(x < math.inf, result, x)
    result = where(x < 0, math.nan, result)
    return where(x == 0, -math.inf, result)


def _reduced_expm1(x: Term, n: Term) -> Term:
    """Return exp(x - n * log(2)) - 1."""
    r = (x - n * _LOG_2_HIGH) - n * _LOG_2_LOW
    powers = range(2, 8 if x.dtype.itemsize == 4 else 14)
    return r + r * r * _polynomial(r, [1 / math.factorial(k) for k in powers])


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The constant term comes first."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        result = result * x + coefficient
    return result
