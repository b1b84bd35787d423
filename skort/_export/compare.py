"""Comparing an export's answers with scikit-learn's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skort._export.frames import dense, on_a_copy
from skort._export.step import Outputs, Record
from skort._export.table import Table, join

#: The share of a column's largest value by which its numbers may differ. It leaves
#: room for float32 arithmetic in another order.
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
# The least scale of a column, for one that happens to hold nothing but zeros.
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


def compare(record: Record, actual: Answers, expected: Answers) -> Difference | None:
    """Return the first difference between two sets of answers, if any."""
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
            wrong = _differs(got, wanted.astype(np.float64), _FLOORS.get(method, 0))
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


def _differs(got: np.ndarray, wanted: np.ndarray, floor: float) -> np.ndarray:
    scale = np.abs(wanted).max(axis=0, initial=floor, where=np.isfinite(wanted))
    return ~np.isclose(got, wanted, rtol=0, atol=TOLERANCE * scale, equal_nan=True)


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
