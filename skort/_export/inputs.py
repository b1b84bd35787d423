"""The inputs of an export: one for an array of numbers, or else one per column."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw

from skort._export.frames import as_vector, read_times
from skort._export.table import (
    Column,
    Lineage,
    as_text,
    float_type,
    is_number,
    text_fault,
)
from skort._graph.tensor import ROWS, Tensor, placeholder
from skort._models.tabular.columns import is_missing

_OUTPUT_NAMES = ("variable", "label", "probabilities", "scores")


@dataclass(frozen=True)
class Input:
    """One input of the model, and the columns of `X` that feed it."""

    tensor: Tensor
    columns: list[Column]
    #: The names or positions of its columns in `X`.
    keys: list[str | int]

    def describe(self, facts: Mapping[Column, Mapping[str, Any]]) -> dict[str, Any]:
        """Return the input's entry in the model's metadata."""
        first = self.columns[0]
        known = [facts.get(column, {}) for column in self.columns]
        # A matrix has a list for each fact, with an entry for each column.
        listed = {
            key: [x.get(key) for x in known]
            for key in dict.fromkeys(k for x in known for k in x)
        }
        return {
            "name": self.tensor.name,
            "columns": self.keys,
            "dtype": "str" if first.is_text else self.tensor.dtype.name,
            "missing": first.marker if first.is_text else None,
            **({"unit": "seconds"} if first.is_time else {}),
            **({"time_zone": first.time_zone} if first.time_zone else {}),
            **(known[0] if first.name else listed),
        }


def declare_inputs(X: Any) -> list[Input]:
    """Return inputs for all the columns of an array, a sparse matrix or a frame."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _frame_inputs(frame)
    if X.ndim > 2:
        raise ValueError(
            f"X has {X.ndim} dimensions, and skort.to_onnx takes a table. Use the "
            "estimator's own to_onnx method."
        )
    X = X.reshape(X.shape[0], -1)
    if X.dtype.kind not in "biuf":
        return [_column_input(f"x{k}", k, X[:, k], None) for k in range(X.shape[1])]
    tensor = placeholder("X", float_type(X.dtype), (ROWS, X.shape[1]))
    keys: list[str | int] = list(range(X.shape[1]))
    columns = [Column(tensor, k, lineage=Lineage((f"x{k}",))) for k in range(len(keys))]
    return [Input(tensor, columns, keys)]


def _frame_inputs(frame: nw.DataFrame[Any]) -> list[Input]:
    inputs = []
    taken = {"", *_OUTPUT_NAMES}
    numbered = all(isinstance(name, Integral) for name in frame.columns)
    for position, series in enumerate(frame.iter_columns()):
        named = isinstance(series.name, str)
        name = series.name if named else f"x{position}"
        while name in taken or (name != series.name and name in frame.columns):
            name += "_"
        taken.add(name)
        native = series.to_native()
        missing_is_none: bool | None = True
        if frame.implementation.is_pandas_like():
            missing_is_none = None if native.dtype == object else False
        elif series.dtype.is_numeric():
            missing_is_none = False
        key = series.name if named else int(series.name) if numbered else position
        inputs.append(_column_input(name, key, series, missing_is_none))
    return inputs


def _column_input(
    name: str, key: str | int, given: Any, missing_is_none: bool | None
) -> Input:
    """Return the input for a vector or a narwhals series."""
    values, times = as_vector(given), read_times(given)
    is_text, marker, fault = False, "nan", ""
    label = key if isinstance(key, str) else f"x{key}"
    if times or values.dtype.kind not in "biufOSUT":
        types = {type(value).__name__ for value in values if not is_missing(value)}
        kinds = " and ".join(sorted(types)) or values.dtype
        fault = (
            f"column {key!r} of X holds {kinds} values, and an ONNX input takes either "
            "numbers or text. Convert it to one of them."
        )
    elif values.dtype.kind in "OSUT":
        entries = values.tolist()
        present = [value for value in entries if not is_missing(value)]
        if missing := [value for value in entries if is_missing(value)]:
            missing_is_none = all(value is None for value in missing)
        if is_text := not (present and all(map(is_number, present))):
            texts = set(map(as_text, present))
            fault = text_fault(label, texts)
            while marker in texts:
                marker = f"<{marker}>"
    tensor = placeholder(
        name, object if is_text else float_type(values.dtype), (ROWS, 1)
    )
    fault = fault or text_fault(label, [label])
    column = Column(tensor, 0, marker, missing_is_none, name, fault)
    column.lineage = Lineage((label,))
    if times:
        column = replace(column, is_time=True, time_zone=times.time_zone)
    return Input(tensor, [column], [key])
