"""Writing a kernel of single numbers as operations of a result and three operands."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from skort._engines.fused.entrywise import Operation
from skort._engines.fused.fuse import Kernel
from skort._engines.fused.values import FLOAT64, Value

#: For an operation, and one that only it uses: the operation that does both.
_PAIRS = {
    ("add", "multiply"): "multiply_add",
    ("subtract", "multiply"): "multiply_subtract",
    ("minimum", "maximum"): "clip",
}
#: Of these the first two operands commute. The last result is at hand as the first.
_COMMUTING = ("add", "multiply", "multiply_add", "multiply_subtract")


def arithmetic_of(kernel: Kernel, slots: Mapping[Value, int]) -> list[Operation]:
    steps = list(_paired(kernel).items())
    places: dict[Value, Value | int] = {x: x for x in kernel.inputs}
    operations: list[Operation] = []
    deferred: list[Operation] = []
    for i, (x, (op, operands)) in enumerate(steps):
        read_later = (
            y for _, (_, ys) in steps[i + 1 :] for y in ys if y in kernel.inputs
        )
        places[x] = i
        if x in kernel.outputs:
            if all(slots[y.root] != slots[x] for y in read_later):
                places[x] = x
            else:  # it would overwrite an input that is still needed
                deferred.append(("load" if x.dtype == FLOAT64 else "narrow", x, i))
        if op == "same":
            is_narrow = x.dtype != FLOAT64 and places[x] is x
            source = places[operands[0]]
            is_wide = isinstance(source, int) or source.dtype == FLOAT64
            if not is_wide and is_narrow:
                operations.append(("widen", i, source))
                operations.append(("narrow", x, i))
                continue
            op = "narrow" if is_narrow else "load" if is_wide else "widen"
        if i and op in _COMMUTING and operands[1] is steps[i - 1][0]:
            operands = operands[1], operands[0], *operands[2:]
        operations.append((op, places[x], *(places[y] for y in operands)))
    return operations + deferred


def _paired(kernel: Kernel) -> dict[Value, tuple[str, tuple[Value, ...]]]:
    """Return each value's operation and operands, with pairs of operations made one."""
    uses = Counter([*kernel.outputs, *(y for x in kernel.values for y in x.inputs)])
    steps: dict[Value, tuple[str, tuple[Value, ...]]] = {}
    for x in kernel.values:
        steps[x] = x.op, x.inputs
        for inner in x.inputs[x.op == "subtract" :]:
            if (
                uses[inner] == 1
                and inner in steps
                and (x.op, steps[inner][0]) in _PAIRS
            ):
                op, operands = steps.pop(inner)
                others = (y for y in x.inputs if y is not inner)
                steps[x] = _PAIRS[x.op, op], (*operands, *others)
                break
    return steps
