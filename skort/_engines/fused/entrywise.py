"""Writing an entrywise kernel as a program for the library's accumulator machine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from skort._engines.fused.fuse import Kernel
from skort._engines.fused.values import FLOAT64, SCALAR, UnsupportedError, Value

#: An operation's operand is a stored value, the number of a temporary, or nothing.
Operation = tuple[str, Value | int | None]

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
        if not rest:
            self._load(a)
            if op not in ("same", "when"):
                self.operations.append((op, None))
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

    def _store(self, x: Value) -> None:
        """Store a result, unless that would overwrite an input that is still needed."""
        waits = any(
            self._uses[y] and self._slots[y.root] == self._slots[x]
            for y in self._kernel.inputs
        )
        if waits:
            self._uses[x] += 1
            self._deferred.append(x)
        else:
            self.operations.append(("store", x))
        if waits or (x.size == SCALAR and x.dtype != FLOAT64 and self._uses[x]):
            self._keep(x)
        else:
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
