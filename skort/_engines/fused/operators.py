"""ONNX's operators, written as the fused engine's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from skort._engines.fused.values import FLOAT64, Builder, Size, UnsupportedError, Value
from skort._engines.program import ENTRIES
from skort._graph.tensor import ROWS, Tensor

_SHORT_ROW = 128


class Values(Builder):
    """Knows the value of each tensor so far, or why it has none."""

    def __init__(self, one_row: bool) -> None:
        super().__init__()
        self.rows = 1 if one_row else ROWS
        self.known: dict[Tensor, Value | UnsupportedError] = {}
        self.batch_size = self.make("count", (), FLOAT64, (1, 1))
        #: The placeholder for the columns of a sparse batch's stored entries.
        self.stored_columns: Tensor | None = None

    def __call__(self, x: Tensor) -> Value:
        if x not in self.known:
            self.known[x] = self._constant(x)
        if isinstance(found := self.known[x], UnsupportedError):
            raise found
        return found

    def size_of(self, x: Tensor) -> Size:
        """Return its size as a matrix. A vector is a row, unless it is by row."""
        shape = x.known_shape
        if shape is None or len(shape) > 2 or 0 in shape:
            raise UnsupportedError
        by_row = shape[:1] in ((ROWS,), (ENTRIES,))
        if not all(isinstance(n, int) for n in shape[by_row:]):
            raise UnsupportedError
        rows, columns = (*shape, 1)[:2] if by_row else (1, 1, *shape)[-2:]
        return self.rows if rows == ROWS else rows, columns

    def whole(self, x: Tensor) -> Value:
        return self.full(self(x), float_type(x), self.size_of(x))

    def _constant(self, x: Tensor) -> Value:
        if x.value is None or x.dtype.kind not in "bf":
            raise UnsupportedError
        size, dtype = self.size_of(x), float_type(x)
        if (x.value == x.value.flat[0]).all():
            return self.number(x.value.flat[0], dtype)
        return self.make("input", (), dtype, size, x)


def float_type(x: Tensor) -> np.dtype:
    """Return the type that holds `x`, if it is a float, a truth value or an index."""
    if x.dtype in (np.float32, np.float64):
        return x.dtype
    if x.dtype.kind not in "biu":
        raise UnsupportedError
    return FLOAT64


def _type_for(v: Values, *operands: Tensor) -> np.dtype:
    """Return the type in which to compute. Truth values keep that of their source."""
    if any(x.dtype.kind in "iu" for x in operands):
        raise UnsupportedError
    if operands[0].dtype.kind != "b":
        return float_type(operands[0])
    return min((v(x).dtype for x in operands), key=lambda dtype: dtype.itemsize)


def _integers(x: Tensor | None) -> list[int]:
    if x is None or x.value is None or x.ndim > 1:
        raise UnsupportedError
    return x.value.ravel().tolist()


def _matrix_axis(x: Tensor, axis: int) -> int:
    return axis % 2 if x.ndim == 2 else int(isinstance(x.shape[0], int))


def _reshaped(v: Values, x: Value, size: Size, out: Tensor) -> Value:
    if out.known_shape == (None, size[1]) and size[0] == v.rows:
        return x  # the gradient rules state its rows in the next node
    if v.size_of(out) == size:
        return x
    if v.size_of(out) == size[::-1] and 1 in size:
        return v.transpose(x)
    raise UnsupportedError


def _same_entries(v: Values, out: Tensor, x: Tensor, *_: Any, **attrs: Any) -> Value:
    size = v(x).size if x.known_shape and x.shape[0] is None else v.size_of(x)
    return _reshaped(v, v(x), size, out)


def _expand(v: Values, out: Tensor, x: Tensor, shape: Tensor) -> Value:
    v.size_of(out)
    return v(x)


def _dropout(v: Values, out: Any, x: Tensor, *rest: Any, seed: int = 0) -> Value:
    if isinstance(out, tuple) or (rest[1:] and _integers(rest[1]) != [False]):
        raise UnsupportedError
    return v(x)


def _cast(v: Values, out: Tensor, x: Tensor, *_: Tensor, **attrs: Any) -> Value:
    if out.dtype.kind == "b":
        return v.entrywise("select", v(x).dtype, v(x), 1.0, 0.0)
    if out.dtype.kind == "f":
        return v(x) if v.size_of(x) == (1, 1) else v.as_type(v(x), float_type(out))
    if x.dtype.kind != "b":
        raise UnsupportedError
    return v(x)


def _entrywise(formula: Callable[..., Value]) -> Callable[..., Value]:
    """Lower `formula(f, *values)`, where `f(op, *values)` is one operation."""

    def lower(v: Values, out: Tensor, *xs: Tensor, **attrs: Any) -> Value:
        v.size_of(out)
        dtype = _type_for(v, *xs)
        return formula(lambda op, *a: v.entrywise(op, dtype, *a), *map(v, xs), **attrs)

    return lower


def _folded(op: str) -> Callable[..., Value]:
    def formula(f: Any, *xs: Value) -> Value:
        return (
            f(op, xs[0])
            if len(xs) == 1 and op in _UNARY
            else reduce(partial(f, op), xs)
        )

    return _entrywise(formula)


def _power(v: Values, out: Tensor, x: Tensor, power: Tensor) -> Value:
    def f(op: str, *operands: Value | float) -> Value:
        return v.entrywise(op, _type_for(v, x), *operands)

    v.size_of(out)
    base, exponent = v(x), v(power.astype(x.dtype))
    if exponent.is_number(0.5):
        return f("sqrt", base)
    if exponent.op == "number" and exponent.option in (2, 3, 4):
        return reduce(partial(f, "multiply"), [base] * int(exponent.option))
    return f("power", base, exponent)


def _clip(v: Values, out: Tensor, x: Tensor, *limits: Tensor | None) -> Value:
    result = v(x)
    for op, limit in zip(("maximum", "minimum"), limits):
        if limit is not None:
            result = v.entrywise(op, _type_for(v, x), result, v(limit))
    return result


def _where(v: Values, out: Tensor, test: Tensor, a: Tensor, b: Tensor) -> Value:
    v.size_of(out)
    return v.where(_type_for(v, a, b), v(test), v(a), v(b))


def _softplus(f: Any, x: Value) -> Value:
    small = f("exp", f("multiply", f("abs", x), -1.0))
    rounded = f("add", small, 1.0)
    lost = f("subtract", small, f("subtract", rounded, 1.0))  # in the tail, all of it
    return f("add", f("relu", x), f("add", f("log", rounded), lost))


def _gelu(f: Any, x: Value, approximate: bytes = b"none") -> Value:
    if approximate != b"none":  # lowering.py has the formula of the other form
        raise UnsupportedError
    gate = f("add", f("erf", f("multiply", x, 0.5**0.5)), 1.0)
    return f("multiply", f("multiply", x, 0.5), gate)


def _softmax(v: Values, out: Tensor, x: Tensor, axis: int = -1, *, log: bool) -> Value:
    def f(op: str, *operands: Value) -> Value:
        return v.entrywise(op, x.dtype, *operands)

    axis = _matrix_axis(x, axis)
    shifted = f("subtract", v.whole(x), v.reduce(v.whole(x), axis, is_maximum=True))
    total = v.reduce(v.as_type(f("exp", shifted), x.dtype), axis)
    if log:
        return f("subtract", shifted, f("log", total))
    return f("divide", f("exp", shifted), total)


def _reduction(
    v: Values,
    out: Tensor,
    x: Tensor,
    axes: Tensor | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
    *,
    kind: str,
) -> Value:
    def f(op: str, *operands: Value | float) -> Value:
        return v.as_type(v.entrywise(op, dtype, *operands), dtype)

    dtype, size, result = _type_for(v, x), list(v.size_of(x)), v.whole(x)
    given = [] if axes is None else _integers(axes)
    if not given and noop_with_empty_axes:
        raise UnsupportedError
    if kind == "SumSquare":
        result = f("multiply", result, result)
    result = f("abs", result) if kind == "L1" else result
    sign = -1.0 if kind == "Min" else 1.0
    # Summing the columns of short rows first saves adding up the lanes of each row.
    chosen = {_matrix_axis(x, axis) for axis in given} or {0, 1}
    for axis in sorted(chosen, reverse=size[1] > _SHORT_ROW):
        total = v.reduce(f("multiply", result, sign), axis, kind in ("Max", "Min"))
        result = f("multiply", total, sign)
        if kind == "Mean":
            result = f(
                "divide", result, v.batch_size if size[axis] == ROWS else size[axis]
            )
        size[axis] = 1
    return _reshaped(v, result, (size[0], size[1]), out)


def _count(v: Values, out: Tensor, x: Tensor, *axes: Any, **attrs: int) -> Value:
    """Lower the product of a shape, by which the gradient of a mean divides."""
    if x.node is None or x.node.op_type != "Shape" or x.node.attrs:
        raise UnsupportedError
    rows, columns = v.size_of(*x.node.inputs)  # type: ignore[arg-type]
    return v.entrywise(
        "multiply", FLOAT64, v.batch_size if rows == ROWS else rows, columns
    )


def _arg_max(
    v: Values, out: Tensor, x: Tensor, axis: int = 0, keepdims: int = 1, **attrs: int
) -> Value:
    """Find the first largest entry, as the one furthest from the last column."""
    dtype, (rows, width) = _type_for(v, x), v.size_of(x)
    if _matrix_axis(x, axis) != 1 or attrs.get("select_last_index") or width > 2**24:
        raise UnsupportedError
    distances = Tensor(dtype, (width,), value=np.arange(width, dtype=dtype)[::-1])
    is_largest = v.entrywise("equal", dtype, v(x), v.reduce(v.whole(x), 1, True))
    candidates = v.entrywise("select", dtype, is_largest, v(distances), 0.0)
    furthest = v.reduce(candidates, 1, True)
    return _reshaped(
        v, v.entrywise("subtract", dtype, width - 1, furthest), (rows, 1), out
    )


def _gemm(
    v: Values,
    out: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    dtype = _type_for(v, a, b)
    left = v.transpose(v.whole(a)) if transA else v.whole(a)
    right = v.transpose(v.whole(b)) if transB else v.whole(b)
    result = v.entrywise("multiply", dtype, v.product(left, right), alpha)
    if c is None:
        return result
    return v.entrywise("add", dtype, result, v.entrywise("multiply", dtype, v(c), beta))


def _matmul(v: Values, out: Tensor, a: Tensor, b: Tensor) -> Value:
    if a.ndim != 2 or not isinstance(b.shape[0], int):
        raise UnsupportedError
    result = _gemm(v, out, a, b, transB=b.ndim == 1)
    return _reshaped(v, result, (v.size_of(a)[0], 1), out) if b.ndim == 1 else result


def _transpose(
    v: Values, out: Tensor, x: Tensor, perm: Sequence[int] = (1, 0)
) -> Value:
    v.size_of(out)
    return v.transpose(v(x)) if x.ndim == 2 and perm[0] == 1 else v(x)


def _take_columns(v: Values, out: Tensor, x: Tensor, axis: int, wanted: Any) -> Value:
    rows, width = v.size_of(x)
    if _matrix_axis(x, axis) != 1:
        raise UnsupportedError
    try:
        columns = np.arange(width)[wanted].tolist()
    except IndexError:
        raise UnsupportedError from None
    v.size_of(out)
    runs = [list(run) for _, run in groupby(enumerate(columns), lambda c: c[1] - c[0])]
    pieces = [(v.whole(x), run[0][1], len(run)) for run in runs]
    return _reshaped(v, v.columns(_type_for(v, x), pieces), (rows, len(columns)), out)


def _gather(v: Values, out: Tensor, x: Tensor, index: Tensor, axis: int = 0) -> Value:
    if index is v.stored_columns:
        return v.make("gather", [v.whole(x)], x.dtype, v.size_of(out))
    return _take_columns(v, out, x, axis, _integers(index))


def _scatter(
    v: Values, out: Tensor, x: Tensor, at: Tensor, rows: Tensor, **_: Any
) -> Value:
    if at.node is None or at.node.inputs[0] is not v.stored_columns:
        raise UnsupportedError
    return v.make("scatter", [v.whole(x), v.whole(rows)], x.dtype, v.size_of(out))


def _slice(v: Values, out: Tensor, x: Tensor, *bounds: Tensor | None) -> Value:
    given = [_integers(bound) for bound in bounds]
    if len(given[0]) != 1:
        raise UnsupportedError
    (start,), (stop,), (axis,), (step,) = [*given, *[[0], [1]][len(given) - 2 :]]
    start = max(start, -v.size_of(x)[1])  # in Python, a backward slice would be empty
    return _take_columns(v, out, x, axis, slice(start, stop, step))


def _split(
    v: Values, outs: Any, x: Tensor, *_: Tensor, axis: int = 0, **attrs: int
) -> Any:
    outs = outs if isinstance(outs, tuple) else (outs,)
    ends = list(accumulate((v.size_of(out)[1] for out in outs), initial=0))
    return [
        _take_columns(v, out, x, axis, slice(start, stop))
        for out, start, stop in zip(outs, ends, ends[1:])
    ]


def _concat(v: Values, out: Tensor, *xs: Tensor, axis: int) -> Value:
    if _matrix_axis(out, axis) != 1:
        raise UnsupportedError
    return v.columns(_type_for(v, *xs), [(v.whole(x), 0, v.size_of(x)[1]) for x in xs])


_UNARY = {x.lower(): x for x in ("Abs", "Sqrt", "Exp", "Log", "Tanh", "Erf", "Sin")}
_UNARY |= {"floor": "Floor", "relu": "Relu", "sign": "Sign"}
_OPERATIONS = {name: op for op, name in _UNARY.items()} | {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Max": "maximum",
    "Min": "minimum",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "And": "multiply",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Or": "maximum",
}
_FORMULAS: dict[str, Callable[..., Value]] = {
    "Neg": lambda f, x: f("multiply", x, -1.0),
    "Not": lambda f, x: f("subtract", 1.0, x),
    "Xor": lambda f, a, b: f("abs", f("subtract", a, b)),
    "IsNaN": lambda f, x: f("subtract", 1.0, f("equal", x, x)),
    "Reciprocal": lambda f, x: f("divide", 1.0, x),
    "Sigmoid": lambda f, x: f(
        "divide", 1.0, f("add", f("exp", f("multiply", x, -1.0)), 1.0)
    ),
    "Softplus": _softplus,
    "Gelu": _gelu,
}

#: Each takes the known values, the output (or several), the inputs and the attributes.
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _folded(op) for name, op in _OPERATIONS.items()},
    **{name: _entrywise(formula) for name, formula in _FORMULAS.items()},
    **dict.fromkeys(("Identity", "Reshape", "Flatten"), _same_entries),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), _same_entries),
    **{
        f"Reduce{kind}": partial(_reduction, kind=kind)
        for kind in ("Sum", "SumSquare", "L1", "Mean", "Max", "Min")
    },
    "Softmax": partial(_softmax, log=False),
    "LogSoftmax": partial(_softmax, log=True),
    "Cast": _cast,
    "CastLike": _cast,
    "Expand": _expand,
    "Dropout": _dropout,
    "Pow": _power,
    "Clip": _clip,
    "Where": _where,
    "ArgMax": _arg_max,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Transpose": _transpose,
    "ReduceProd": _count,
    "Gather": _gather,
    "ScatterND": _scatter,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
}
