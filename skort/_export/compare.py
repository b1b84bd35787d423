"""Comparing an export's answers with scikit-learn's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skort._export.frames import dense, on_a_copy
from skort._export.step import Outputs, Record
from skort._export.table import Table, join

#: The share of a column's spread by which its numbers may differ. It leaves room for
#: float32 arithmetic in another order.
TOLERANCE = 1e-4
#: Matrices with a row for each sample, under the names of a program's outputs.
Answers = Mapping[str, np.ndarray]

_METHODS = {
    "variable": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "label": "predict",
}
# No input has these names.
_TABLE_OUTPUTS = {"label": object, "variable": np.float64}
# The least spread of a column, for one that happens to hold nothing but zeros.
_FLOORS = {"predict_proba": 1, "transform": 1e-3}


class Difference(NamedTuple):
    """The rows on which an export is wrong, and a sentence about the first."""

    rows: np.ndarray
    description: str
    #: Whether the export did not answer at all.
    is_failure: bool = False


def outputs_of(record: Record) -> Outputs:
    """Return a step's results by name. A table has one for text and one for numbers."""
    table = record.result
    if not isinstance(table, Table):
        return table
    return {
        name: join([table.columns[k] for k in positions], _TABLE_OUTPUTS[name])
        for name, positions in _by_kind(table).items()
    }


def answers(record: Record, X: Any) -> Answers:
    """Return what scikit-learn gives for each of `outputs_of(record)`."""
    model = record.step.estimator
    if isinstance(record.result, Table):
        table = Table(record.result.columns, on_a_copy(model.transform, X))
        return table.read(_by_kind(table))
    given = {
        name: on_a_copy(getattr(model, _METHODS[name]), X) for name in record.result
    }
    result = {name: _matrix(value) for name, value in given.items()}
    if "label" in result:
        result["ties"] = _ties(given, result["label"])
    return result


def compare(
    record: Record, actual: Answers, expected: Answers, usual: Answers | None = None
) -> Difference | None:
    """Return the first difference between two sets of answers, if any.

    Answers to `usual` rows show the spread, of which a few rows may tell nothing.
    """
    is_table = isinstance(record.result, Table)
    for name in filter(actual.__contains__, _METHODS):
        method = "transform" if is_table else _METHODS[name]
        got, wanted = _matrix(actual[name]), expected[name]
        if name == "scores" and wanted.shape[1] == 1:
            got = got[:, -1:]  # of two classes, scikit-learn scores only the second
        if got.shape != wanted.shape:
            return Difference(
                np.arange(len(wanted)),
                f"{method} gives {wanted.shape[1]} columns and the export "
                f"{got.shape[1]}",
            )
        if name == "label":
            wrong = (got.astype(object) != wanted) & ~expected.get("ties", np.False_)
        else:
            others = (usual or {}).get(name, wanted[:0])
            if is_table:  # counts of words are nearly all zero
                kept = got.any(axis=0) | wanted.any(axis=0)
                got, wanted, others = (x[:, kept] for x in (got, wanted, others))
            scale = _spread(np.r_[wanted, others], method)
            # No export can be nearer than the model's own precision.
            rounding = 4 * np.finfo(_precision(record, wanted)).eps
            wrong = ~np.isclose(got, wanted, rounding, TOLERANCE * scale, True)
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0])
            return Difference(
                np.flatnonzero(wrong.any(axis=1)),
                f"{method} gives {wanted.item(first)!r} where the export gives "
                f"{got.item(first)!r}",
            )
    return None


def _by_kind(table: Table) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for k, column in enumerate(table.columns):
        if not column.fault:
            positions["label" if column.is_text else "variable"].append(k)
    return positions


def _matrix(value: Any) -> np.ndarray:
    # With several targets, `predict_proba` gives a list.
    array = np.hstack(value) if isinstance(value, list) else dense(value)
    return array.reshape(len(array), -1)


def _spread(values: np.ndarray, method: str) -> np.ndarray:
    """Return each column's range, or its size if that is less or it is constant."""
    values, floor = values.astype(np.float64), _FLOORS.get(method, 0)
    is_finite = np.isfinite(values)
    high = values.max(axis=0, initial=-np.inf, where=is_finite)
    low = values.min(axis=0, initial=np.inf, where=is_finite)
    size = np.maximum(high, -low)
    return np.where(high > low, np.minimum(high - low, size), size).clip(floor)


def _precision(record: Record, values: np.ndarray) -> type:
    types = {values.dtype}
    if isinstance(record.result, Table):
        types = {column.source.dtype for column in record.result.columns}
    return np.float32 if np.dtype(np.float32) in types else np.float64


def _ties(given: Mapping[str, Any], labels: np.ndarray) -> np.ndarray:
    """Tell where rounding may decide a label."""
    values = given.get("probabilities", given.get("scores"))
    if values is None:
        return np.zeros(labels.shape, bool)
    if isinstance(values, list):
        return np.hstack([_ties({"probabilities": p}, labels[:, :1]) for p in values])
    values = _matrix(values)
    if values.shape == labels.shape:
        margin = np.abs(values - (0.5 if "probabilities" in given else 0))
    else:
        margin = np.diff(np.sort(values, axis=1)[:, -2:], axis=1, prepend=-np.inf)[
            :, -1:
        ]
    return ~(margin > TOLERANCE * np.abs(values).max())
