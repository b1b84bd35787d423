"""What an export does with rows that have no answer, and with a batch of no rows.

Which steps refuse a missing or an infinite value depends on their parameters, their
input's type and scikit-learn's version. So each step is asked.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.impute import MissingIndicator
from sklearn.preprocessing import FunctionTransformer

from skort._export.converters.strings import find_text
from skort._export.frames import read_columns, with_columns
from skort._export.landmarks import ENCODERS
from skort._export.table import join, numbers
from skort._graph.guards import FINITE_NUMBERS, Guard, guarded
from skort._graph.shapes import expand
from skort._graph.tensor import ROWS, Node, Tensor, apply, constant, op
from skort._graph.walk import nodes_of, transform

if TYPE_CHECKING:
    from skort._export.step import Outputs, Step

NO_MISSING_VALUES = "no_missing_values"
#: The greatest float32 lies between the two.
_WITHIN_FLOAT32, BEYOND_FLOAT32 = 3.4e38, 3.5e38
#: Other steps refuse a value in all of their columns, or in none.
_BY_COLUMN = FunctionTransformer, MissingIndicator


def refuse_bad_values(step: Step, method: Callable[[Any], Any]) -> None:
    """Fail the run on the missing, infinite and huge values that `method` refuses."""
    columns, groups = step.table.columns, defaultdict(list)
    doubtful = [
        k for k, c in enumerate(columns) if not (c.fault or c.lineage.is_finite)
    ]
    if not doubtful:
        return
    sample = step.table.take([0, 0]).sample
    vectors = read_columns(sample)
    for k in doubtful:
        column = columns[k]
        groups[column.is_text, column.missing_is_none, vectors[k].dtype].append(k)

    def refuses(positions: Sequence[int], value: Any) -> bool:
        new = {k: np.array([value, vectors[k][1]], object) for k in positions}
        try:
            method(with_columns(sample, new))
        except Exception:
            return True
        return False

    chosen: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    for (is_text, is_none, _), group in groups.items():
        is_number = not (is_text or is_none)
        missing = None if is_none else np.nan
        parts = [group]
        if isinstance(step.estimator, _BY_COLUMN) and refuses(group, missing):
            parts = [[k] for k in group]
        for part in parts:
            # To an encoder, a missing value is a category, known or not.
            no_missing = not isinstance(step.estimator, ENCODERS) and refuses(
                part, missing
            )
            no_infinity = is_number and refuses(part, np.inf)
            is_narrowed = (
                no_infinity
                and refuses(part, BEYOND_FLOAT32)
                and not refuses(part, _WITHIN_FLOAT32)
            )
            chosen[is_text, no_missing, no_infinity, is_narrowed] += part

    for (is_text, no_missing, no_infinity, is_narrowed), positions in chosen.items():
        some = [columns[k] for k in sorted(positions)]
        if no_infinity:
            x = numbers(some, np.float32 if is_narrowed else None)
            step.refuse(FINITE_NUMBERS, some, x if no_missing else op("IsInf", x))
        elif no_missing and not is_text:
            step.refuse(NO_MISSING_VALUES, some, op("IsNaN", numbers(some)))
        elif no_missing:
            for column in some:
                found = find_text(join([column], object), [column.marker], [1], 0)
                step.refuse(NO_MISSING_VALUES, [column], found.astype(bool))


def never_empty(outputs: Outputs, guards: Sequence[Guard]) -> Outputs:
    """Return the guarded outputs of a graph that runs on a blank row in place of none.

    Some of onnxruntime's kernels divide by the number of rows, and kill the process.
    """
    ends = [*outputs.values(), *(guard.x for guard in guards)]
    read = [
        *(x for node in nodes_of(ends) for x in node.inputs if x is not None),
        *ends,
    ]
    inputs = list(dict.fromkeys(x for x in read if x.node is None and x.value is None))
    n_rows = op("Shape", inputs[0], end=1)
    n_blanks = (n_rows == 0).astype(np.int64)
    joins: dict[Any, Any] = {}

    def join_once(node: Node) -> Sequence[Tensor] | None:
        """Let a guard and its step share a matrix, so `guarded` can follow it."""
        if node.op_type != "Concat":
            return None
        return joins.setdefault(
            (*map(id, node.inputs), node.attrs["axis"]), node.outputs
        )

    ends = transform(ends, join_once, {x: _padded(x, n_blanks) for x in inputs})
    guards = [guard._replace(x=x) for guard, x in zip(guards, ends[len(outputs) :])]
    return guarded(dict(zip(outputs, ends)), guards, n_rows)


def _padded(x: Tensor, n_blanks: Tensor) -> Tensor:
    blank = constant("" if x.dtype == object else 0, x.dtype)
    sizes = op("Concat", n_blanks, [x.shape[1]], axis=0)
    blanks = expand(blank, sizes, (None, x.shape[1]))
    types = [(x.dtype, (ROWS, x.shape[1]))]
    return apply("Concat", [x, blanks], {"axis": 0}, types=types)[0]
