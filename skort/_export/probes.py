"""Awkward rows to check a step with, made by changing entries of its sample."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skort._export.frames import read_columns, roomy_type, with_columns
from skort._export.guards import BEYOND_FLOAT32
from skort._export.landmarks import ENCODERS, TEXTS, landmarks
from skort._export.step import Record, Trace
from skort._export.table import Column, Table
from skort._graph.guards import FINITE_NUMBERS
from skort._models.tabular.columns import is_missing

MISSING = "a missing value"
INFINITE = "an infinite value"
HUGE = "a value too large for float32"
NEARBY = "values near those of X"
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
# Where a tie or rounding may decide, there are as many as memory allows.
_NEARBY_ROWS = 64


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
    # A polars column of bools and None has no room for other numbers.
    numeric = [k for k, c in enumerate(columns) if _is_plain_number(c)]
    if numeric:
        is_thorough = record.step.trace.is_delicate and not record.is_leaf
        is_thorough |= hasattr(record.step.estimator, "kneighbors")
        n_rows = max_rows if is_thorough else min(max_rows, _NEARBY_ROWS)
        yield Probe(NEARBY, _nearby(record, source, numeric, n_rows))
    if lacking := [k for k, c in enumerate(columns) if c in missing]:
        values = np.array([missing[columns[k]] for k in lacking], object)
        yield Probe(MISSING, _one_at_a_time(table, source, lacking, values))
    if numeric:
        values = table.read({"numbers": numeric})["numbers"]
        largest = np.fmax.reduce(np.abs(values), axis=0, initial=1)
        for kind, factor in _MAGNITUDES.items():
            yield Probe(kind, _one_at_a_time(table, source, numeric, factor * largest))
    if unbounded := [k for k in numeric if not columns[k].lineage.is_finite]:
        for kind, value in {INFINITE: np.inf, HUGE: BEYOND_FLOAT32}.items():
            values = np.full(len(unbounded), value)
            yield Probe(kind, _one_at_a_time(table, source, unbounded, values))
    texts = {k: TEXTS for k, c in enumerate(columns) if c.is_text and not c.fault}
    if texts:  # but not among bytes or intervals
        vectors = read_columns(table.sample)
        texts = {
            k: TEXTS
            for k in texts
            if all(isinstance(x, str) or is_missing(x) for x in vectors[k])
        }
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


def _nearby(
    record: Record, source: np.ndarray, positions: Sequence[int], n_rows: int
) -> Table:
    """Return random rows around the sample's, with as many decimals as those have."""
    table, generator = record.step.table, np.random.default_rng(0)
    strict = [
        columns for guard, columns in record.guards if guard.rule != FINITE_NUMBERS
    ]
    restricted = {name for each in strict for c in each for name in c.lineage.origins}
    new: dict[int, np.ndarray] = {}
    for k, values in zip(positions, table.read({"X": positions})["X"].T):
        column, values = table.columns[k], values[np.isfinite(values)]
        if source[k] in new:
            new[k] = new[source[k]]
        elif len(values) and restricted.isdisjoint(column.lineage.origins):
            new[k] = _scattered(values, column.source.dtype, n_rows, generator)
    return _all_at_once(table, new, n_rows) if new else table


def _scattered(
    values: np.ndarray, dtype: np.dtype, n_rows: int, generator: np.random.Generator
) -> np.ndarray:
    fits = (d for d in range(5) if (values.round(d).astype(dtype) == values).all())
    decimals = next(fits, 15)
    size = abs(values[0])
    deviation = max(values.std() or min(size / 4, size**0.5), 2 * 10.0**-decimals)
    result = generator.choice(values, n_rows) + deviation * generator.normal(
        size=n_rows
    )
    result = result.round(decimals)
    if values.min() >= 0:  # as a logarithm may need
        result = np.where(result == 0, values.min(), abs(result))
    return result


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
    old, order = read_columns(base.sample), np.argsort(columns, kind="stable")
    new = {}
    for group in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1):
        k = int(columns[group[0]])
        new[k] = old[k].astype(roomy_type(old[k].dtype))
        new[k][rows[group]] = values[group]
    return Table(table.columns, with_columns(base.sample, new))
