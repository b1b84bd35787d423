"""Working out where each new column comes from, and how exact it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from sklearn.preprocessing import (
    FunctionTransformer,
    QuantileTransformer,
    SplineTransformer,
)

from skort._export.sparse import is_sparse
from skort._export.table import UNTRACED, Column, Lineage
from skort._graph.tensor import Tensor

if TYPE_CHECKING:
    from skort._export.step import Step

#: The domain of the functions that hold skl2onnx's conversions.
FOREIGN = "skort.steps"
# What depends, in the last bit, on the library or on the order of sums.
_INEXACT = {"Cos", "Exp", "Gemm", "Log", "MatMul", "Pow", "ReduceSum", "Sin", "Tanh"}
_INEXACT_STEPS = QuantileTransformer, SplineTransformer
_WHOLE = {"Ceil", "Floor", "Round"}


def set_lineage(step: Step, columns: Sequence[Column]) -> None:
    """Give a lineage to the columns that `step` has made from its input."""
    if not (new := [column for column in columns if column.lineage is UNTRACED]):
        return
    inputs = step.table.columns
    sources = {column.source for column in inputs}
    examined = cache(lambda x: _examined(step, x, sources))

    @cache
    def derived(x: Tensor, parents: tuple[Lineage, ...]) -> Lineage:
        error, inherits, is_count = examined(x)
        parents = parents or tuple(dict.fromkeys(c.lineage for c in inputs))
        worst = max(parents, key=lambda parent: parent.error)
        culprit = step
        if inherits and worst.error >= error:
            error, culprit = worst.error, worst.culprit or step
        stays_finite = not isinstance(step.estimator, FunctionTransformer)
        return Lineage(
            tuple(dict.fromkeys(name for p in parents for name in p.origins)),
            step,
            error=error,
            culprit=culprit if error else None,
            is_finite=is_count or (stays_finite and all(p.is_finite for p in parents)),
        )

    for column in new:
        parents = list(dict.fromkeys(_traced(column))) if column.parents else []
        shared = derived(column.source, tuple(parent.lineage for parent in parents))
        parents = parents or inputs  # type: ignore[assignment]
        if shared.is_finite:  # there may be millions of these
            column.lineage = shared
        else:
            parent = parents[0] if len(parents) == 1 else None
            column.lineage = Lineage(**{**vars(shared), "parent": parent})


def _traced(column: Column) -> Iterator[Column]:
    """Yield the step's input columns that a new one is computed from."""
    stack, seen = list(column.parents)[::-1], set()
    while stack:
        if (parent := stack.pop()).lineage is not UNTRACED:
            yield parent
        elif parent not in seen:
            seen.add(parent)
            stack += parent.parents[::-1]


def _examined(step: Step, x: Tensor, inputs: set[Tensor]) -> tuple[float, bool, bool]:
    """Return the step's error in `x`, if its input's counts too, and `is_finite`."""
    stack, seen = [x], {x}
    is_inexact = isinstance(step.estimator, _INEXACT_STEPS)
    while stack:
        y = stack.pop()
        if y in inputs or y.node is None or y.node.op_type in _WHOLE:
            continue
        is_inexact |= y.node.op_type in _INEXACT or y.node.domain == FOREIGN
        # No rounding error passes through an index or a comparison.
        floats = {z for z in y.node.inputs if z is not None and z.dtype.kind == "f"}
        stack += floats - seen
        seen |= floats
    dtype = np.float32 if any(y.dtype == np.float32 for y in seen) else np.float64
    error = float(np.finfo(dtype).eps) if is_inexact else 0.0
    inherits = not seen.isdisjoint(inputs)
    is_flag = x.node is not None and x.node.op_type == "Cast" and len(seen) == 1
    is_flag = is_flag and x.node.inputs[0].dtype == bool  # type: ignore[union-attr]
    return error, inherits, is_flag or (not inherits and any(map(is_sparse, seen)))
