"""The tabular estimators, which bring their own encoding of raw columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skort._estimators.tabular import BaseTabular
from skort._export.converters import strings
from skort._export.step import Outputs, Step
from skort._export.table import Column, Table, UnsupportedStep, join, text_fault
from skort._graph.shapes import take
from skort._graph.tensor import Tensor, constant, op
from skort._models.tabular.columns import DATES, DURATIONS, NOTHING, TEXT, RawTable
from skort._models.tabular.description import column_metadata
from skort._models.tabular.inputs import IN_SECONDS, encode_columns, not_seconds
from skort._models.tabular.levels import Levels, fold
from skort._models.tabular.readings import Reading, typed_values

#: The most repetitions that onnxruntime's regular expressions take.
_MAX_REPEATS = 1000


class Unparsed(ValueError):
    """Some columns of `X` don't have the types that the export takes them in."""

    def __init__(self, readings: Mapping[Column, Reading]) -> None:
        names = [column.lineage.name for column in readings]
        super().__init__(f"Pass the columns {names} in the types that they had in fit.")
        self._readings = readings

    def parsed(self, X: Any, columns: Sequence[Column]) -> Any:
        """Return a copy of `X`, which has these `columns`, in which they do."""
        raw, readings = RawTable(X), list(map(self._readings.get, columns))
        new = {k: typed_values(raw, k, x) for k, x in enumerate(readings) if x}
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            X = X.astype(object)
            for k, values in new.items():
                X[:, k] = values
            return X
        for k, values in new.items():
            dtype = None
            if values.dtype == object and frame.implementation.is_polars():
                is_text = self._readings[columns[k]]["holds"] == TEXT
                dtype = nw.String if is_text else nw.Object  # it has no fixed offsets
            given = values.tolist() if values.dtype == object else values
            series = nw.new_series("", given, dtype, backend=frame.implementation)
            frame = frame.with_columns(series.alias(frame.columns[k]))
        return frame.to_native()


def ensemble(step: Step, model: BaseTabular, table: Table) -> Outputs:
    columns = [replace(c, fault="") if c.is_time else c for c in table.columns]
    readings = model._encoding["readings"]
    wrong = {c: x for c, x in zip(columns, readings) if not _has_type(c, x)}
    if made := [column for column in wrong if column.lineage.step]:
        raise UnsupportedStep(
            f"its column {made[0].lineage.name!r} comes from an earlier step, and not "
            f"as {wrong[made[0]]['holds']}. Convert that column of X, and fit again."
        )
    if wrong:
        raise Unparsed(wrong)

    def read(positions: Sequence[int]) -> Tensor:
        dtype = object if columns[positions[0]].is_text else np.float64
        return join([columns[k] for k in positions], dtype)

    def find_level(k: int, levels: Levels) -> Tensor:
        return _find_level(columns[k], levels)

    for column, facts in zip(columns, column_metadata(model._encoding)):
        step.describe(column, **facts)
    if dates := [k for k, x in enumerate(readings) if x["holds"] == DATES]:
        step.refuse(IN_SECONDS, [columns[k] for k in dates], not_seconds(read(dates)))
    return model._from_encoded(encode_columns(model._encoder, read, find_level))


def _has_type(column: Column, reading: Reading) -> bool:
    if (holds := reading["holds"]) in (DATES, DURATIONS):
        return column.is_time and column.time_zone in (None, reading["time_zone"])
    return holds == NOTHING or column.is_text == (holds == TEXT)


def _find_level(column: Column, levels: Levels) -> Tensor:
    """Do what `Levels.number` does."""
    name = column.lineage.name
    if fault := text_fault(name, levels.exact):
        raise UnsupportedStep(fault)
    if column.marker in levels.exact:
        raise UnsupportedStep(
            f"a category of its column {name!r} is the text {column.marker!r}, which "
            "the export would read as a missing value. Pass an X that holds it."
        )
    text = op("Squeeze", join([column], object), [1])
    found = _find(text, levels.exact | {column.marker: levels.missing})
    if levels.folds:
        # Only the texts that weren't found are folded, after a blank, lest none are.
        # They are padded to the longest, so one too long to be a level is left out.
        length = min(4 * max(map(len, levels.folded)) + 16, _MAX_REPEATS)
        is_left = (found < 0) & strings.matches(text, rf"(?s)\s*.{{0,{length}}}\s*")
        left = op("Compress", text, is_left, axis=0)
        left = op("Concat", constant([""], object), left, axis=0)
        again = _find_folded(left, levels.folded, keep_case=False)
        if levels.cased:
            cased = _find_folded(left, levels.cased, keep_case=True)
            again = op("Where", cased < 0, again, cased)
        place = op("CumSum", is_left.astype(np.int64), 0)
        found = op("Where", is_left, take(again, place), found)
    return op("Unsqueeze", op("Where", found < 0, levels.unseen, found), [1])


def _find(text: Tensor, table: Mapping[str, int]) -> Tensor:
    return strings.find_text(text, list(table), list(table.values()), -1)


def _find_folded(text: Tensor, table: Mapping[str, int], keep_case: bool) -> Tensor:
    letters = set("".join(table))
    changes = strings.changes_of(_FOLDS[keep_case]).items()
    useful = {c: new for c, new in changes if letters.issuperset(new)}
    return _find(strings.translate(text, useful), table)


_FOLDS = {keep_case: partial(fold, keep_case=keep_case) for keep_case in (False, True)}
