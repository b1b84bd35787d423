"""Functions for writing custom losses and update rules.

A custom loss or update rule is called with symbolic tensors, and what it does to them
is recorded as ONNX nodes. Tensors support ``+ - * / **``, comparisons, ``& | ~`` and
``abs``, with numpy's broadcasting, and mix with numbers and numpy arrays. The functions
here do the rest.

Examples
--------
>>> from skort import ops
>>> def log_cosh(y_true, raw_prediction):
...     residual = raw_prediction - y_true
...     return residual + ops.softplus(-2 * residual) - ops.log(2)
"""

from __future__ import annotations

from skort._graph.shapes import broadcast_like as _broadcast_like
from skort._graph.tensor import Operand as _Operand
from skort._graph.tensor import Tensor as _Tensor
from skort._graph.tensor import op as _op
from skort._graph.tensor import promote as _promote

__all__ = [
    "abs",
    "clip",
    "exp",
    "log",
    "log_softmax",
    "maximum",
    "mean",
    "minimum",
    "ones_like",
    "relu",
    "sigmoid",
    "sign",
    "softmax",
    "softplus",
    "sqrt",
    "square",
    "sum",
    "tanh",
    "where",
    "zeros_like",
]


def abs(x: _Operand) -> _Tensor:
    """Return the absolute value. Its gradient at zero is zero."""
    return _op("Abs", *_promote(x))


def sign(x: _Operand) -> _Tensor:
    """Return -1, 0 or 1, and NaN for NaN. Its gradient is zero."""
    return _op("Sign", *_promote(x))


def square(x: _Operand) -> _Tensor:
    """Return ``x ** 2``."""
    return _promote(x)[0] ** 2


def sqrt(x: _Operand) -> _Tensor:
    """Return the square root."""
    return _op("Sqrt", *_promote(x))


def exp(x: _Operand) -> _Tensor:
    """Return the exponential."""
    return _op("Exp", *_promote(x))


def log(x: _Operand) -> _Tensor:
    """Return the natural logarithm."""
    return _op("Log", *_promote(x))


def tanh(x: _Operand) -> _Tensor:
    """Return the hyperbolic tangent."""
    return _op("Tanh", *_promote(x))


def sigmoid(x: _Operand) -> _Tensor:
    """Return ``1 / (1 + exp(-x))``.

    In float32 its tail is exactly zero: for its logarithm use ``-softplus(-x)``.
    """
    return _op("Sigmoid", *_promote(x))


def softplus(x: _Operand) -> _Tensor:
    """Return ``log(1 + exp(x))``, without overflow."""
    return _op("Softplus", *_promote(x))


def relu(x: _Operand) -> _Tensor:
    """Return ``maximum(x, 0)``. Its gradient at zero is zero."""
    return _op("Relu", *_promote(x))


def softmax(x: _Tensor) -> _Tensor:
    """Return the softmax over the last axis."""
    return _op("Softmax", x, axis=-1)


def log_softmax(x: _Tensor) -> _Tensor:
    """Return the logarithm of the softmax over the last axis, without overflow."""
    return _op("LogSoftmax", x, axis=-1)


def maximum(a: _Operand, b: _Operand) -> _Tensor:
    """Return the larger of each pair of entries."""
    return _op("Max", *_promote(a, b))


def minimum(a: _Operand, b: _Operand) -> _Tensor:
    """Return the smaller of each pair of entries."""
    return _op("Min", *_promote(a, b))


def clip(x: _Operand, low: _Operand, high: _Operand) -> _Tensor:
    """Limit entries to the interval from `low` to `high`."""
    x, low, high = _promote(x, low, high)
    if low.ndim == high.ndim == 0:
        return _op("Clip", x, low, high)
    return minimum(maximum(x, low), high)


def where(condition: _Tensor, a: _Operand, b: _Operand) -> _Tensor:
    """Take entries from `a` where `condition` holds, and from `b` elsewhere."""
    return _op("Where", condition, *_promote(a, b))


def sum(x: _Tensor, axis: int | None = None, keepdims: bool = False) -> _Tensor:
    """Sum over one axis, or over all of them."""
    return _reduce("ReduceSum", x, axis, keepdims)


def mean(x: _Tensor, axis: int | None = None, keepdims: bool = False) -> _Tensor:
    """Average over one axis, or over all of them."""
    return _reduce("ReduceMean", x, axis, keepdims)


def zeros_like(x: _Tensor) -> _Tensor:
    """Return zeros of the shape and type of `x`."""
    return _broadcast_like(0, x)


def ones_like(x: _Tensor) -> _Tensor:
    """Return ones of the shape and type of `x`."""
    return _broadcast_like(1, x)


def _reduce(op_type: str, x: _Tensor, axis: int | None, keepdims: bool) -> _Tensor:
    axes = [] if axis is None else [[axis]]
    return _op(op_type, *_promote(x), *axes, keepdims=int(keepdims))
