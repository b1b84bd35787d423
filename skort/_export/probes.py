"""Awkward rows to check a step with, made by changing entries of its sample."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skort._export.frames import with_entries
from skort._export.landmarks import ENCODERS, TEXTS, landmarks
from skort._export.step import Record, Trace
from skort._export.table import Column, Table

MISSING = "a missing value"
# Each is a multiple of the column's largest value.
_MAGNITUDES = {
    "a zero": 0,
    "a negative value": -1,
    "a large negative value": -1e3,
    "a large value": 1e6,
}
#: Unchanged rows set the scale that the changed ones are compared on.
PLAIN_ROWS = 8
# In a wider table, a row has several changed columns, side by side.
_CHANGED_ROWS = 64


class Probe(NamedTuple):
    """Rows that are all awkward in one way, followed by a few plain ones."""

    kind: str
    table: Table


def probes(
    record: Record, missing: Mapping[Column, Any], max_rows: int
) -> Iterator[Probe]:
    """Yield the probes of a step. `missing` has the columns that can lack a value."""
    table = record.step.table
    columns = table.columns
    # Where a step gets one column twice, the two can't differ.
    first: dict[Column, int] = {}
    source = np.array([first.setdefault(c, k) for k, c in enumerate(columns)])
    if lacking := [k for k, c in enumerate(columns) if c in missing]:
        values = np.array([missing[columns[k]] for k in lacking], object)
        yield Probe(MISSING, _one_at_a_time(table, source, lacking, values))
    # A polars column of bools and None has no room for other numbers.
    if numeric := [k for k, c in enumerate(columns) if _is_plain_number(c)]:
        values = table.read({"numbers": numeric})["numbers"]
        largest = np.fmax.reduce(np.abs(values), axis=0, initial=1)
        for kind, factor in _MAGNITUDES.items():
            yield Probe(kind, _one_at_a_time(table, source, numeric, factor * largest))
    texts = {k: TEXTS for k, c in enumerate(columns) if c.is_text and not c.fault}
    special = landmarks(record.step, max_rows) if record.is_leaf else ()
    for kind, lists in [("unusual text", texts), *special]:
        if lists := {
            k: lists[j] for k, j in enumerate(source) if len(lists.get(j, ()))
        }:
            yield Probe(kind, _all_at_once(table, lists, max_rows))


def missing_values(trace: Trace) -> dict[Column, Any]:
    """Return what stands for a missing value, None or NaN, in each column of `X`."""
    # If X doesn't show which, it is the one that the steps on that column know.
    readers = [step for step, *_ in trace.records if _knows_none(step.estimator)]
    guessed = {column for step in readers for column in step.table.columns}
    values = {}
    for column in trace.records[-1].step.table.columns:
        is_none = column.missing_is_none
        if is_none is None:
            is_none = column in guessed
        if not column.fault:
            values[column] = None if is_none else np.nan
    return values


def _knows_none(model: Any) -> bool:
    if isinstance(model, ENCODERS):
        return any(categories[-1] is None for categories in model.categories_)
    return getattr(model, "missing_values", np.nan) is None


def _is_plain_number(column: Column) -> bool:
    return not (column.is_text or column.fault or column.missing_is_none)


def _one_at_a_time(
    table: Table, source: np.ndarray, positions: Sequence[int], values: np.ndarray
) -> Table:
    """Return a row for each position with its value there, and one with all of them."""
    distinct, ranks = np.unique(source[positions], return_inverse=True)
    rows = ranks // math.ceil(len(distinct) / _CHANGED_ROWS)
    rows = np.r_[rows, np.full(len(rows), rows.max() + 1)]
    return _changed(table, rows, np.tile(positions, 2), np.tile(values, 2))


def _all_at_once(table: Table, lists: Mapping[int, Any], max_rows: int) -> Table:
    """Return rows that go through each column's values, or evenly spaced ones."""
    n_rows = min(max(map(len, lists.values())), max_rows)
    rows = np.arange(n_rows)
    values = [np.asarray(v, object)[rows * len(v) // n_rows] for v in lists.values()]
    columns = np.repeat(list(lists), n_rows)
    return _changed(table, np.tile(rows, len(lists)), columns, np.concatenate(values))


def _changed(
    table: Table, rows: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> Table:
    base = table.take(np.arange(rows.max() + 1 + PLAIN_ROWS) % table.n_rows)
    return Table(table.columns, with_entries(base.sample, rows, columns, values))
