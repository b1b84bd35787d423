"""The inputs of an export: one for an array of numbers, or else one per column."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skort._export.frames import as_vector, read_times
from skort._export.table import Column, columns_of, float_type, is_missing
from skort._graph.tensor import ROWS, Tensor, placeholder

_OUTPUT_NAMES = ("variable", "label", "probabilities", "scores")


@dataclass(frozen=True)
class Input:
    """One input of the model, and the columns of `X` that feed it."""

    tensor: Tensor
    columns: list[Column]
    #: The names or positions of its columns in `X`.
    keys: list[str | int]

    def describe(self) -> dict[str, Any]:
        """Return the input's entry in the model's metadata."""
        first = self.columns[0]
        return {
            "name": self.tensor.name,
            "columns": self.keys,
            "dtype": "str" if first.is_text else self.tensor.dtype.name,
            "missing": first.marker if first.is_text else None,
            **({"unit": "seconds"} if first.is_time else {}),
            **({"time_zone": first.time_zone} if first.time_zone else {}),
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
    return [Input(tensor, columns_of(tensor), list(range(X.shape[1])))]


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
    is_text, readable, marker = False, values.dtype.kind in "biuf", "nan"
    if not (readable or times) and values.dtype.kind in "OUT":
        entries = values.tolist()
        present = [value for value in entries if not is_missing(value)]
        if missing := [value for value in entries if is_missing(value)]:
            missing_is_none = all(value is None for value in missing)
        is_text = all(isinstance(value, str) for value in present)
        readable = is_text or all(
            isinstance(value, Real | Decimal | np.bool_) for value in present
        )
        while is_text and marker in present:
            marker = f"<{marker}>"
    tensor = placeholder(
        name, object if is_text else float_type(values.dtype), (ROWS, 1)
    )
    fault = ""
    if not readable:
        types = {type(value).__name__ for value in values if not is_missing(value)}
        kinds = " and ".join(sorted(types)) or values.dtype
        fault = (
            f"column {key!r} of X holds {kinds} values, and an ONNX input takes either "
            "numbers or text. Convert it to one of them."
        )
    column = Column(tensor, 0, marker, missing_is_none, name, fault)
    if times:
        column = replace(column, is_time=True, time_zone=times.time_zone)
    return Input(tensor, [column], [key])
