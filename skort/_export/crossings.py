"""Where a column that is a rounded function of one exact column crosses thresholds.

scikit-learn's own steps are run on a grid of that column's values, and each crossing is
narrowed down by bisection to two neighbouring floats. The export then compares the
exact column with these, and so decides as the model does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from skort import ops
from skort._export.converters.intervals import Intervals
from skort._export.frames import on_a_copy, read_columns, with_columns
from skort._export.landmarks import ENCODERS
from skort._export.runnable import Runnable
from skort._export.step import Record, Step, Trace
from skort._export.table import Column, Lineage, Table, numbers
from skort._graph.tensor import Tensor

# The grid has the whole numbers this near to X's values. A periodic function, which
# has no end of crossings, is followed only so far.
_WINDOW = 512
# A column that changes direction more often than this is periodic.
_MAX_TURNS = 40
# Within the window, a short period can still give too many.
_SPARE_CROSSINGS = 8192
# How often the grid is halved around peaks, which may only just reach a threshold.
_PEAK_ROUNDS, _MAX_PEAKS = 12, 256
# A value moves by at most this many rounding errors.
_REACH = 1e3
_CHUNK_SIZE = 2**21
CLEAR_OF_THRESHOLDS = "clear_of_thresholds"
Vectors = Mapping[Lineage, np.ndarray]


def base_of(column: Column) -> Column | None:
    """Return the earliest exact column that this one is a function of, if any."""
    base = None
    while (parent := column.lineage.parent) and not parent.lineage.is_finite:
        # No bisection would find an encoder's categories.
        if parent.is_text or isinstance(column.lineage.step.estimator, ENCODERS):
            break
        column = parent
        base = base if column.lineage.error else column
    return base


def on_the_models_side(
    step: Step, columns: Sequence[Column], edges: Sequence[np.ndarray]
) -> Tensor:
    """Return the columns, moved by their rounding error to the model's side of `edges`.

    An edge belongs to the interval above it.
    """
    bases: Any = [base_of(column) for column in columns]
    replay = _Replay(step.trace, columns, bases)
    searches = {
        base.lineage: _Search(replay.sample(base), base.source.dtype) for base in bases
    }
    for column, base, own in zip(columns, bases, edges):
        searches[base.lineage].edges[column.lineage] = own
    missing = replay({base: np.array([np.nan]) for base in searches})
    while pending := {
        base: s.pending for base, s in searches.items() if len(s.pending)
    }:
        values = replay(pending)
        for base in pending:
            searches[base].add(values)

    starts, lows, highs = [], [], []
    for column, base, own in zip(columns, bases, edges):
        points, codes = searches[base.lineage].steps(column.lineage)
        starts.append(points)
        codes = np.r_[_codes(own, missing[column.lineage]), codes]
        lows.append(np.r_[-np.inf, own, -np.inf][codes])
        highs.append(np.r_[np.nextafter(own, -np.inf), np.inf, np.inf][codes])
    x = numbers(bases, np.float64)
    intervals = Intervals(x, starts)
    given = numbers(columns)
    y, low, high = given.astype(np.float64), intervals.pick(lows), intervals.pick(highs)
    moved = ops.where(y < low, low, ops.where(y > high, high, y))
    sizes = np.array([max(abs(own).max(), 1) for own in edges], float)
    errors = sizes * [column.lineage.error for column in columns]
    is_moved = abs(moved - y) <= _REACH * np.maximum(errors, 1e-12 * sizes)
    first, last = np.transpose([searches[base.lineage].window for base in bases])
    if np.isfinite(first).any():
        is_beyond = (x < first) | (x > last)
        ranks = [np.arange(len(own) + 1) for own in edges]
        below, above = (
            Intervals(y + side * errors, edges).pick(ranks) for side in (-8, 8)
        )
        step.refuse(CLEAR_OF_THRESHOLDS, columns, is_beyond & (below != above))
        is_moved &= ~is_beyond
    return ops.where(is_moved, moved, y).astype(given.dtype)


def _codes(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each value's interval, or -1 for NaN."""
    codes = np.searchsorted(edges, values.astype(edges.dtype), side="right")
    return np.where(np.isnan(values), -1, codes)


class _Search:
    """The crossings of one base's columns. It asks for their values at `pending`."""

    def __init__(self, sample: np.ndarray, dtype: np.dtype) -> None:
        self.edges: dict[Lineage, np.ndarray] = {}
        self._centre = np.median(sample) if len(sample) else 0.0
        #: The first and the last value for which the crossings are known.
        self.window = -np.inf, np.inf
        near = 10 ** np.arange(-7, 10, 1 / 32)
        far = np.r_[0, 10.0 ** np.arange(-36, 38)]
        grid = (
            self._centre + np.r_[near, -near],
            np.rint(self._centre) + np.r_[-_WINDOW : _WINDOW + 1],
        )
        self.pending = np.unique(
            np.concatenate([sample, far, -far, *grid]).astype(dtype)
        )
        self._points = self.pending[:0]
        self._values: Any = None
        self._n_rounds, self._is_polished = 0, False

    def add(self, values: Vectors) -> None:
        """Take the values at the pending points, and choose the next ones."""
        new = np.transpose([values[key][: len(self.pending)] for key in self.edges])
        points, order = np.unique(np.r_[self._points, self.pending], return_index=True)
        y = (new if self._values is None else np.r_[self._values, new])[order]
        self._n_rounds += 1
        codes = np.transpose([*map(_codes, self.edges.values(), y.T)])
        if self._n_rounds == 1 and max(map(_count_turns, codes.T)) > _MAX_TURNS:
            self.window = self._centre - _WINDOW, self._centre + _WINDOW
        is_inside = (points >= self.window[0]) & (points <= self.window[1])
        points, y, codes = points[is_inside], y[is_inside], codes[is_inside]
        slopes = np.diff(y, axis=0)
        turns = np.flatnonzero((slopes[1:] * slopes[:-1] < 0).any(axis=1))
        if len(turns) and self._n_rounds <= _PEAK_ROUNDS:
            turns = self._nearest(points, turns, _MAX_PEAKS)
            self._points, self._values = points, y
            self.pending = _midpoints(points, np.r_[turns, turns + 1])
            if len(self.pending):
                return
        self._n_rounds = _PEAK_ROUNDS
        jumps = np.flatnonzero(np.diff(codes, axis=0).any(axis=1))
        if len(jumps) > (
            n := 8 * sum(map(len, self.edges.values())) + _SPARE_CROSSINGS
        ):
            jumps = self._nearest(points, jumps, n)
            self.window = points[jumps[0]], points[jumps[-1] + 1]
        kept = np.union1d(jumps, jumps + 1) if len(jumps) else [0]
        self._points, self._values = points[kept], y[kept]
        # Where the model starts to refuse a value need not be known exactly.
        is_end = (np.minimum(codes[jumps], codes[jumps + 1]) < 0).all(axis=1)
        is_end &= np.isclose(points[jumps], points[jumps + 1], rtol=1e-3, atol=1e-30)
        self.pending = _midpoints(points, jumps[~is_end])
        if not (len(self.pending) or self._is_polished):
            self.pending, self._is_polished = _around(points[jumps[~is_end]]), True

    def steps(self, key: Lineage) -> tuple[np.ndarray, np.ndarray]:
        """Return the points from which a column is in another interval, and those."""
        codes = _codes(self.edges[key], self._values[:, list(self.edges).index(key)])
        is_new = np.r_[True, np.diff(codes) != 0]
        return np.r_[-np.inf, self._points[is_new][1:]], codes[is_new]

    def _nearest(self, points: np.ndarray, places: np.ndarray, n: int) -> np.ndarray:
        if len(places) <= n:
            return places
        return np.sort(places[np.argsort(abs(points[places] - self._centre))[:n]])


def _count_turns(codes: np.ndarray) -> int:
    steps = np.diff(codes)
    return int(np.count_nonzero(np.diff(np.sign(steps[steps != 0]))))


def _ranks(x: np.ndarray) -> np.ndarray:
    """Number the floats in order, with 0 for zero."""
    return np.sign(x).astype(np.int64) * abs(x).view(f"i{x.itemsize}")


def _floats(ranks: np.ndarray, dtype: np.dtype) -> np.ndarray:
    sizes = abs(ranks).astype(f"i{dtype.itemsize}").view(dtype)
    return np.where(ranks < 0, -sizes, sizes)


def _midpoints(points: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return a float between the point at each place and the next, if there is one."""
    low, high = _ranks(points[places]), _ranks(points[places + 1])
    middle = (low >> 1) + (high >> 1) + (low & high & 1)
    return _floats(middle[middle > low], points.dtype)


def _around(points: np.ndarray) -> np.ndarray:
    """Return the floats and round numbers beside crossings, where rounding wavers."""
    steps = np.arange(1, 9)
    if points.dtype == np.float64:
        steps = np.r_[1:32, np.geomspace(32, 4096, 29).astype(int)]
    beside = _floats(_ranks(points)[:, None] + np.r_[steps, -steps], points.dtype)
    rounded = [np.round(points.astype(float), decimals) for decimals in range(7)]
    return np.unique(np.r_[beside.ravel(), np.ravel(rounded)].astype(points.dtype))


class _Replay:
    """Runs scikit-learn's steps from the base columns to the rounded ones."""

    def __init__(
        self, trace: Trace, columns: Sequence[Column], bases: Sequence[Column]
    ) -> None:
        #: Each column that is needed, with the one that it is computed from.
        self._parents: dict[Lineage, Lineage] = {}
        for column, base in zip(columns, bases):
            while column is not base:
                parent: Any = column.lineage.parent
                self._parents[column.lineage], column = parent.lineage, parent
        steps = {id(lineage.step) for lineage in self._parents}
        self._records: Any = [r for r in trace.records if id(r.step) in steps]
        self._guards = cache(lambda k: _guard_program(self._records[k], trace))

    def sample(self, base: Column) -> np.ndarray:
        """Return a base column's finite values in the first rows of `X`."""
        table, k = next(
            (record.step.table, k)
            for record in self._records
            for k, column in enumerate(record.step.table.columns)
            if column.lineage is base.lineage
        )
        values = table.read({"base": [k]})["base"]
        return values[np.isfinite(values)]

    def __call__(self, bases: Vectors) -> Vectors:
        """Return each column's values, with NaN where the model refuses the base's."""
        n_rows = max(map(len, bases.values()))
        width = max(len(record.result.columns) for record in self._records)
        given = {key: np.resize(values, n_rows) for key, values in bases.items()}
        size = _CHUNK_SIZE // width + 1
        parts = []
        for start in range(0, n_rows, size):
            parts.append({key: x[start : start + size] for key, x in given.items()})
            for k in range(len(self._records)):
                parts[-1] |= self._apply(k, parts[-1])
        return _joined(parts)

    def _apply(self, number: int, values: Vectors) -> Vectors:
        """Return the columns that one of the steps makes."""
        step, result, _, guards = self._records[number]
        keys = [column.lineage for column in step.table.columns]
        new = {k: values[key] for k, key in enumerate(keys) if key in values}
        made = {
            k: column
            for k, column in enumerate(result.columns)
            if column.lineage.step is step
            and self._parents.get(column.lineage) in values
        }
        if not made:
            return {}
        n_rows = len(next(iter(new.values())))
        plain = step.table.take(np.zeros(n_rows, int)).sample
        sample = with_columns(plain, new)
        with suppress(ValueError):
            output = read_columns(on_a_copy(step.estimator.transform, sample))
            return {
                c.lineage: output[k].astype(c.source.dtype) for k, c in made.items()
            }

        refused = {key: np.zeros(n_rows, bool) for key in keys}
        flags = (
            self._guards(number).run(Table(step.table.columns, sample))
            if guards
            else {}
        )
        for (_, columns), x in zip(guards, flags.values()):
            for column, is_bad in zip(
                columns, (x if x.dtype == bool else ~np.isfinite(x)).T
            ):
                refused[column.lineage] |= is_bad
        if any(refused[keys[k]].any() for k in new):
            usual = read_columns(plain)
            valid = {
                keys[k]: np.where(refused[keys[k]], usual[k], x) for k, x in new.items()
            }
            return {
                key: np.where(refused[self._parents[key]], np.nan, y)
                for key, y in self._apply(number, valid).items()
            }
        # At the brink of an overflow, the guards may be off by a few rows.
        if len(new) > 1:
            parts = [self._apply(number, {keys[k]: x}) for k, x in new.items()]
            return {key: y for part in parts for key, y in part.items()}
        if n_rows == 1:
            return {column.lineage: np.full(1, np.nan) for column in made.values()}
        halves = slice(n_rows // 2), slice(n_rows // 2, None)
        return _joined(
            [
                self._apply(number, {keys[k]: x[half] for k, x in new.items()})
                for half in halves
            ]
        )


def _joined(parts: Sequence[Vectors]) -> Vectors:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _guard_program(record: Record, trace: Trace) -> Runnable:
    flags = {f"guard{k}": guard.x for k, (guard, _) in enumerate(record.guards)}
    return Runnable(record.step.table.columns, flags, trace)
