"""Reading a frame or an array as columns of numbers, dates and text."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

#: What a column holds. One that has only missing values can stand for any other.
NUMBERS, DATES, TEXT, NOTHING = "numbers", "dates", "text", "nothing"
#: How many entries are Python objects at a time.
_CHUNK = 1 << 16


class Column(NamedTuple):
    name: str | int
    holds: str
    #: Numbers or seconds, with NaN where missing. For text, positions in `texts`.
    values: np.ndarray
    #: The distinct texts, in the order in which they appear. None is a missing value.
    texts: Sequence[str | None] = ()
    #: Whether its type is a frame library's categorical one.
    is_categorical: bool = False
    time_zone: str | None = None


class RawTable(NamedTuple):
    columns: Sequence[Column]
    shape: tuple[int, int]


def read_table(X: Any, time_zones: dict[int, str] | None = None) -> RawTable:
    """Read `X`, without copying its numbers. `time_zones` are by column position."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if array.dtype.kind in "SU" and isinstance(X, list | tuple):
            array = np.array(X, dtype=object)  # numpy made text of its numbers too
        return RawTable([_from_array(*x) for x in enumerate(array.T)], array.shape)
    if 0 in frame.shape:
        raise ValueError(f"X needs a row and a column, but its shape is {frame.shape}.")
    columns = [
        read_series(series, (time_zones or {}).get(k))
        for k, series in enumerate(frame.iter_columns())
    ]
    return RawTable(columns, frame.shape)


def seconds(values: np.ndarray) -> np.ndarray:
    """Return a duration's seconds, or a date's since 1970, and NaN for NaT."""
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "us")
    return values / np.timedelta64(1, "s")


def read_series(series: nw.Series[Any], time_zone: str | None = None) -> Column:
    name, dtype = series.name, series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        # The place in the day goes by the clock on the wall.
        time_zone = time_zone or dtype.time_zone
        local = series.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
        return _from_array(name, local.to_numpy())._replace(time_zone=time_zone)
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        return _from_array(name, series.to_numpy())
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    return _from_objects(name, series)._replace(is_categorical=is_categorical)


def _from_array(name: str | int, values: np.ndarray) -> Column:
    kind = values.dtype.kind
    if kind not in "biufmM":
        return _from_objects(name, values.astype(str) if kind == "S" else values)
    values = seconds(values) if kind in "mM" else values
    if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
        return Column(name, NOTHING, values)
    return Column(name, DATES if kind == "M" else NUMBERS, values)


def _from_objects(name: str | int, entries: Any) -> Column:
    """Look at each distinct entry once."""
    positions: dict[Any, int] = defaultdict(count().__next__)
    codes = np.empty(len(entries), np.int32)
    for start in range(0, len(entries), _CHUNK):
        part = entries[start : start + _CHUNK]
        part = part.tolist() if isinstance(part, np.ndarray) else part.to_list()
        try:
            codes[start : start + _CHUNK] = list(map(positions.__getitem__, part))
        except TypeError as error:
            raise TypeError(
                f"Column {name!r} of X holds an {error}. Each entry of that argument "
                "must be a string, a date or a number."
            ) from None
    distinct = [None if _is_missing(x) else x for x in positions]
    kinds = {type(x) for x in distinct if x is not None}
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        return _from_array(name, np.array(distinct, np.float64)[codes])
    if all(issubclass(kind, datetime.date | np.datetime64) for kind in kinds):
        local = [
            x.replace(tzinfo=None) if isinstance(x, datetime.datetime) else x
            for x in distinct
        ]
        return _from_array(name, np.array(local, "datetime64[us]")[codes])
    if any(issubclass(kind, complex) for kind in kinds):
        raise ValueError(f"Complex data not supported, as in column {name!r} of X.")
    # Different entries can be the same text, or both missing.
    texts: dict[str | None, int] = defaultdict(count().__next__)
    merged = np.array([texts[x if x is None else str(x)] for x in distinct])
    codes = merged.astype(np.min_scalar_type(len(texts)))[codes]
    return Column(name, TEXT, codes, list(texts))


def _is_missing(x: Any) -> bool:
    return x is None or type(x).__name__ == "NAType" or x != x
