"""Writing an entrywise kernel as a program for the library's accumulator machine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from skort._engines.fused.fuse import Kernel
from skort._engines.fused.values import SCALAR, UnsupportedError, Value

#: A name, then operands: each a stored value or the number of a temporary.
Operation = tuple[Any, ...]

N_TEMPORARIES = 64
#: What gives the same result with the operands exchanged.
_REVERSED = {
    **{op: op for op in ("add", "multiply", "maximum", "minimum", "equal", "join")},
    **{"subtract": "subtract_reversed", "divide": "divide_reversed"},
    **{"less": "greater", "less_equal": "greater_equal"},
    **{"greater": "less", "greater_equal": "less_equal"},
}


def operations_of(kernel: Kernel, slots: Mapping[Value, int]) -> list[Operation]:
    try:
        return _Writer(kernel, slots).operations
    except RecursionError:
        raise UnsupportedError("an entrywise formula of that length") from None


def _operands(x: Value) -> tuple[Value, ...]:
    return x.inputs[1:2] if x.op == "when" else x.inputs


class _Writer:
    def __init__(self, kernel: Kernel, slots: Mapping[Value, int]) -> None:
        self.operations: list[Operation] = []
        self._kernel, self._slots = kernel, slots
        self._uses = Counter(y for x in kernel.values for y in _operands(x))
        self._places: dict[Value, Value | int] = {x: x for x in kernel.inputs}
        self._free = list(range(N_TEMPORARIES))[::-1]
        self._accumulator: Value | None = None
        self._deferred: list[Value] = []
        for x in kernel.outputs:
            if x not in self._places:
                self._compute(x)
        for x in self._deferred:
            self._load(x)
            self.operations.append(("store", x))

    def _load(self, x: Value) -> None:
        """Bring `x` into the accumulator, for one of its uses."""
        if x not in self._places:
            self._compute(x)
        elif x is not self._accumulator:
            self.operations.append(("load", self._places[x]))
        self._accumulator = x
        self._spend(x)

    def _compute(self, x: Value) -> None:
        op, (a, *rest) = x.op, _operands(x)
        scaled = [y for y in _operands(x) if op == "add" and self._is_scaled(y)]
        if scaled and a is not rest[0]:
            self._load(a if scaled[-1] is rest[0] else rest[0])
            self._scale("add_scaled", scaled[-1])
        elif self._scales(x) and self._accumulator not in x.inputs:
            self._scale("load_scaled", x)
        elif not rest:
            self._load(a)
            if op not in ("same", "when"):
                self.operations.append((op,))
        else:
            (b,) = rest
            is_better = b not in self._places or b is self._accumulator
            if a in self._places and is_better and op in _REVERSED:
                op, a, b = _REVERSED[op], b, a
            if b not in self._places:
                self._compute(b)
                self._keep(b)
                if a in self._places and op in _REVERSED:
                    op, a, b = _REVERSED[op], b, a
            self._load(a)
            self.operations.append((op, self._places[b]))
            self._spend(b)
        self._accumulator = x
        if x in self._kernel.outputs:
            self._store(x)
        elif self._uses[x] > 1:
            self._keep(x)

    def _scales(self, x: Value) -> bool:
        """Return whether `x` is a matrix times a number, both in memory."""
        is_ready = x.op == "multiply" and all(y in self._places for y in x.inputs)
        return is_ready and any(y.size == SCALAR for y in x.inputs)

    def _is_scaled(self, x: Value) -> bool:
        is_private = self._uses[x] == 1 and x not in self._kernel.outputs
        return is_private and x not in self._places and self._scales(x)

    def _scale(self, op: str, product: Value) -> None:
        matrix, number = sorted(product.inputs, key=lambda y: y.size == SCALAR)
        self.operations.append((op, self._places[matrix], number))
        self._spend(matrix)

    def _store(self, x: Value) -> None:
        """Store a result, unless that would overwrite an input that is still needed."""
        waits = any(
            self._uses[y] and self._slots[y.root] == self._slots[x]
            for y in self._kernel.inputs
        )
        if waits:
            self._uses[x] += 1
            self._deferred.append(x)
            self._keep(x)
        else:
            self.operations.append(("store", x))
            self._places[x] = x

    def _keep(self, x: Value) -> None:
        if x not in self._places:
            if not self._free:
                raise UnsupportedError("an entrywise formula with that many terms")
            self._places[x] = self._free.pop()
            self.operations.append(("store", self._places[x]))

    def _spend(self, x: Value) -> None:
        self._uses[x] -= 1
        if not self._uses[x] and isinstance(place := self._places.get(x), int):
            self._free.append(place)
