"""Failing a run on a bad entry, at a node whose name says what is wrong and where.

ONNX has no assertion, but an index that is out of bounds fails a run, and the runtime's
error shows the node's name. A usual run only sums each guarded matrix: the nodes with
the names are in a branch that it doesn't take.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from skort._graph.tensor import (
    ROWS,
    Subgraph,
    Tensor,
    apply,
    constant,
    op,
    placeholder,
)

FINITE_NUMBERS = "finite_numbers"
#: In a wider matrix, neighbouring columns share a node.
_MAX_NODES = 2048
_INDEX = np.dtype(np.int64), (1,)


class Guard(NamedTuple):
    """Fails a run at the node ``rule/name``, given a name for each column of `x`."""

    rule: str
    names: Sequence[str]
    #: Bools that are true where an entry is bad, or floats that are not finite there.
    x: Tensor


def guarded(
    outputs: Mapping[str, Tensor], guards: Sequence[Guard], n_rows: Tensor | None = None
) -> dict[str, Tensor]:
    """Return the outputs' first `n_rows` rows, if the guards pass or that is none.

    Of several bad entries, the first guard's is named.
    """
    if n_rows is None:
        n_rows = op("Shape", next(iter(outputs.values())), end=1)
    start = _zero_or_failure(guards, n_rows) if guards else constant([0])
    return {
        name: apply(
            "Slice",
            [y, start, n_rows, [0]],
            {},
            types=[(y.dtype, (ROWS, *y.shape[1:]))],
        )[0]
        for name, y in outputs.items()
    }


def _zero_or_failure(guards: Sequence[Guard], n_rows: Tensor) -> Tensor:
    covered = _sources_of_infinity([g.x for g in guards if g.x.dtype != bool])
    # Only the branch looks for an infinity that another guard would show anyway.
    deferred = {g.x: x for g in guards if (x := _operand(g.x, "IsInf")) in covered}
    watched = [guard.x for guard in guards if guard.x not in deferred]
    # A sum may overflow though no entry is bad. The branch looks at each.
    is_suspect = reduce(
        or_,
        [
            _is_bad(total) if dtype.kind == "f" else total > 0
            for dtype in dict.fromkeys(x.dtype for x in watched)
            for total in [op("Sum", *(_total(x) for x in watched if x.dtype == dtype))]
        ],
    )
    given: Any = [deferred.get(guard.x, guard.x) for guard in guards]
    captures = [placeholder("guarded", x.dtype, x.shape) for x in given]
    matrices = [
        op("IsInf", x) if g.x in deferred else x for g, x in zip(guards, captures)
    ]
    branches = {
        "then_branch": Subgraph([], [_fail_at_first(guards, matrices)], captures),
        "else_branch": Subgraph([], [constant([0])], captures),
    }
    return apply("If", [is_suspect & (n_rows > 0), *given], branches, types=[_INDEX])[0]


def _sources_of_infinity(ends: Sequence[Tensor]) -> set[Tensor]:
    """Return the tensors in which any infinity makes an entry of `ends` not finite."""
    stack: list[Any] = list(ends)
    found = set()
    while stack:
        if (x := stack.pop()) in found:
            continue
        found.add(x)
        if x.node is None or x.dtype.kind != "f":
            continue
        kind, inputs = x.node.op_type, x.node.inputs
        if kind in ("Add", "Sub", "Mul", "Div"):
            stack.append(inputs[0])
        elif kind in ("Cast", "Concat"):
            stack += inputs
        elif kind == "Where" and _operand(inputs[0], "IsNaN") is inputs[2]:
            stack.append(inputs[2])
    return found


def _operand(x: Tensor, op_type: str) -> Tensor | None:
    return x.node.inputs[0] if x.node and x.node.op_type == op_type else None


def _total(x: Tensor) -> Tensor:
    return op("ReduceSum", x.astype(np.float32) if x.dtype == bool else x, keepdims=0)


def _is_bad(x: Tensor) -> Tensor:
    return x if x.dtype == bool else ~(abs(x) < np.inf)


def _fail_at_first(guards: Sequence[Guard], matrices: Sequence[Tensor]) -> Tensor:
    nodes: dict[str, int] = {}
    owners = []
    for rule, names, _ in guards:
        size = -(-len(names) // _MAX_NODES)
        for start in range(0, len(names), size):
            group = names[start : start + size]
            name = group[0] if len(group) == 1 else f"{group[0]} to {group[-1]}"
            owners += len(group) * [nodes.setdefault(f"{rule}/{name}", len(nodes))]
    flags = [
        op("ReduceMax", _is_bad(x).astype(np.float32), [0], keepdims=0)
        for x in matrices
    ]
    # If no column has a bad entry, the last flag wins, which belongs to no node.
    first = op("ArgMax", op("Concat", *flags, np.ones(1, np.float32), axis=0))
    is_chosen = op("Gather", [*owners, -1], first) == np.arange(len(nodes))
    indices, zero = is_chosen.astype(np.int64), constant([0])
    zeros: list[Tensor] = []
    for name, k in nodes.items():
        index = apply("Gather", [indices, [k]], {}, types=[_INDEX])
        zeros += apply("Gather", [zero, *index], {}, types=[_INDEX], name=name)
    return op("ReduceSum", op("Concat", *zeros, axis=0))
