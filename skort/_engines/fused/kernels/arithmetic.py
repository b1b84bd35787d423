"""The code of each entrywise operation."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skort._engines.fused.kernels import elementary
from skort._engines.fused.kernels.code import BOOL, FLOAT64, Term, where


class Formula(NamedTuple):
    dtype: np.dtype
    #: Each is a name, then its operands' places among the inputs and the results.
    operations: tuple[tuple[Any, ...], ...] = ()

    def __call__(self, inputs: Sequence[Term]) -> list[Term]:
        """Return the inputs, then the result of each operation."""
        terms = list(inputs)
        for name, *places in self.operations:
            operands = [terms[i].astype(self.dtype) for i in places]
            if name == "select":  # a comparison's mask need not become 0 or 1 first
                test = terms[places[0]]
                operands[0] = test if test.dtype == BOOL else test != 0
            terms.append(OPERATIONS[name](*operands))
        return terms


def maximum(a: Term, b: Term) -> Term:
    """As in numpy, a NaN in either is the result."""
    return where(b != b, b, where(b > a, b, a))


def minimum(a: Term, b: Term) -> Term:
    return where(b != b, b, where(b < a, b, a))


def fold(combine: Callable[[Term, Term], Term], x: Term) -> Term:
    """Combine the lanes of a vector, half with half."""
    while x.lanes > 2:
        half = x.lanes // 2
        x = combine(x[range(half)], x[range(half, x.lanes)])
    return combine(x[0], x[1]) if x.lanes == 2 else x


def _from_c_library(name: str, *operands: Term) -> Term:
    """Call a function for each lane in turn."""
    code, dtype, lanes = operands[0].code, operands[0].dtype, operands[0].lanes
    wide, result = [x.astype(FLOAT64) for x in operands], code.constant(0, dtype, lanes)
    for i in range(lanes):
        entry = code.call(f"skort_{name}", *(x[i] for x in wide)).astype(dtype)
        if lanes == 1:
            return entry
        result = code.emit(f"insertelement {result}, {entry}, i32 {i}", dtype, lanes)
    return result


def _elementary(name: str, x: Term) -> Term:
    """For a single number the C library is quicker, and is what scikit-learn calls."""
    return _from_c_library(name, x) if x.lanes == 1 else getattr(elementary, name)(x)


def _sign(x: Term) -> Term:
    return where(x > 0, 1, where(x < 0, -1, x))


OPERATIONS: dict[str, Callable[..., Term]] = {
    "same": lambda x: x,
    "select": where,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "maximum": maximum,
    "minimum": minimum,
    "abs": abs,
    "sign": _sign,
    "relu": lambda x: where(x < 0, 0, x),
    "sqrt": lambda x: x.code.call("llvm.sqrt", x),
    "power": partial(_from_c_library, "pow"),
    **{name: partial(_elementary, name) for name in ("exp", "log", "tanh")},
    **{name: partial(_from_c_library, name) for name in ("erf", "sin", "floor")},
}
