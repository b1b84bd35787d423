"""The kernel that takes a step for each row, with the step's own kernels inside it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skort._engines.fused.kernels.code import Code, Term
from skort._engines.fused.kernels.operands import Matrix, Number, index_at
from skort._engines.fused.kernels.trees import substitute


class Register(NamedTuple):
    """Stands for a single number, or for the step's "position" or "entries"."""

    key: int | str
    dtype: np.dtype


def each_row(
    code: Code,
    step: Sequence[tuple[Any, ...]],
    state: Sequence[tuple[Register, Matrix]],
    first: Term,
    n_rows: Term,
    entry_ranges: Matrix | None,
) -> None:
    """`step` has kernels and their arguments, and `state` its numbers' places."""
    carried = {x.key: code.variable(place.load()) for x, place in state}
    with code.loop(first, first + n_rows) as position:
        known: dict[Any, Any] = {key: Number(x.value) for key, x in carried.items()}
        known["position"] = position
        if entry_ranges is not None:
            bounds = entry_ranges.row(position)
            known["entries"] = index_at(bounds, 1) - index_at(bounds, 0)

        def find(x: Register) -> Any:
            return known.setdefault(x.key, Number(code.constant(0, x.dtype)))

        for kernel, *arguments in substitute(step, Register, find):
            with code.scope():
                kernel(code, *arguments)
        for key, x in carried.items():
            x.set(known[key].value)
    for register, place in state:
        place.store(carried[register.key])
