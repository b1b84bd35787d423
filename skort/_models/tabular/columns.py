"""A frame or an array as columns, whatever library and types hold them."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import count
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.utils import check_array

from skort._models.tabular.zones import OWN_CLOCK, clock_seconds, zone_name

#: What a column holds. One that has only missing values can stand for any other.
NUMBERS, DATES, DURATIONS = "numbers", "dates", "durations"
TEXT, NOTHING = "text", "nothing"
#: From here on, float64 lacks some of the integers.
MAX_EXACT = 2**53
#: How many entries are Python objects at a time.
_CHUNK = 1 << 16
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


class RawColumn(NamedTuple):
    name: str | int
    holds: str
    #: Numbers or seconds, with NaN where missing. For text, positions in `texts`.
    values: np.ndarray
    #: The distinct texts, in the order in which they appear. Numbers among them stay
    #: numbers, and None is a missing value.
    texts: Sequence[Any] = ()
    #: The zone by whose clock its dates go, if they have one.
    time_zone: str | None = None

    def distinct(self) -> tuple[Sequence[Any], np.ndarray]:
        """Return the values, with None for missing, and each row's place among them."""
        if self.holds == TEXT:
            return self.texts, self.values
        values, codes = np.unique(self.values, return_inverse=True)
        if values.dtype.kind == "f" and values.itemsize < 8:  # 0.1 is not 0.100000001
            written = values.astype(str).astype(np.float64)
            values = np.where(values == values.round(), values, written)
        return [None if x != x else x for x in values.tolist()], codes


class RawTable:
    """Reads a column of `X` when it is asked for, without copying its numbers."""

    def __init__(self, X: Any) -> None:
        self._X, self._pandas = X, _pandas_columns(X)
        #: All of `X`, unless its columns have types of their own.
        self.array: np.ndarray | None = None
        self.names: Sequence[Any]
        if self._pandas:
            self.names, self.shape = X.columns.tolist(), X.shape
        elif self._frame is not None:
            self.names, self.shape = self._frame.columns, self._frame.shape
        else:
            array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
            if array.dtype.kind in "SU" and isinstance(X, list | tuple):
                array = np.array(X, dtype=object)  # numpy made text of its numbers too
            self.array, self.shape = array, array.shape
            self.names = range(array.shape[1])
        if 0 in self.shape:
            raise ValueError(
                f"X needs a row and a column, but its shape is {self.shape}."
            )
        dtype, *others = {column.dtype for column in self._pandas} or [None]
        if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            self.array = X.to_numpy()

    @cached_property
    def _frame(self) -> nw.DataFrame[Any] | None:
        frame = nw.from_native(self._X, eager_only=True, pass_through=True)
        return frame if isinstance(frame, nw.DataFrame) else None

    def subset(self, rows: np.ndarray) -> RawTable:
        if self._frame is None:
            assert self.array is not None
            return RawTable(self.array[rows])
        return RawTable(self._frame[rows].to_native())

    def column(self, k: int, time_zone: str | None = None) -> RawColumn:
        if self._pandas:
            entries = self._pandas[k]
            if isinstance(entries.dtype, np.dtype):
                return read_column(self.names[k], np.asarray(entries), time_zone)
            if entries.dtype.name in ("str", "string", "category"):
                return read_objects(self.names[k], _objects(entries), time_zone)
        return read_column(self.names[k], self._entries(k), time_zone)

    def texts(self, k: int, levels: Container[str]) -> RawColumn:
        """Return a column that held text in `fit`. Times must be among its `levels`."""
        if (column := self.column(k, OWN_CLOCK)).holds not in (DATES, DURATIONS):
            return column
        entries = [x if is_missing(x) else str(x) for x in _objects(self._entries(k))]
        if not all(is_missing(x) or x in levels for x in entries):
            raise ValueError(
                f"Column {column.name!r} of X holds {column.holds}, but it held "
                "categories of text in fit. Pass it as that text."
            )
        return read_objects(column.name, entries)

    def is_categorical(self, k: int) -> bool:
        return isinstance(self._entries(k).dtype, nw.Categorical | nw.Enum)

    def order(self, k: int) -> RawColumn | None:
        """Return the levels that the type of an ordered category lists."""
        if not isinstance(dtype := self._entries(k).dtype, nw.Enum):
            return None
        return read_objects(self.names[k], list(dtype.categories))

    def _entries(self, k: int) -> Any:
        if self.array is not None:
            return self.array[:, k]
        assert self._frame is not None
        return self._frame.get_column(self.names[k])


def _pandas_columns(X: Any) -> list[Any]:
    """Return the arrays of a pandas frame's columns, if their names differ.

    Making a series of each would take most of the time that predicting a row takes.
    """
    arrays = getattr(X, "_iter_column_arrays", None)
    return (
        [*arrays()] if is_pandas_dataframe(X) and arrays and X.columns.is_unique else []
    )


def factorize(entries: Iterable[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct entries in order of appearance, and each one's place."""
    places: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, entries), np.int32)
    return list(places), codes


def is_time(entry: Any) -> bool:
    """Tell a date, a pandas period, a time of day or a duration from other values."""
    return isinstance(entry, _TIMES) or type(entry).__name__ == "Period"


def is_missing(entry: Any) -> bool:
    """Tell None, NaN, NaT and pandas.NA from values."""
    if entry is None or type(entry).__name__ == "NAType":
        return True
    differs = entry != entry  # an array, for an entry that is one
    return differs is True or differs is np.True_


def read_column(
    name: str | int, entries: Any, time_zone: str | None = None
) -> RawColumn:
    """Read a vector or a narwhals series.

    Dates that have a zone go by the clock of `time_zone`, or else of the first of them.
    """
    dtype = entries.dtype
    if isinstance(entries, np.ndarray):
        if dtype.kind in "biufmM":
            return _from_array(name, entries)
    elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
        if time_zone != OWN_CLOCK and len(present := entries.drop_nulls()):
            time_zone = time_zone or zone_name(present[:1].to_list()[0])
            utc = entries.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            values = clock_seconds(_seconds(utc.to_numpy()), time_zone)
            return RawColumn(name, DATES, values, time_zone=time_zone)
    elif dtype.is_numeric() or dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        values = entries.to_numpy()  # integers become floats if one is missing
        is_widened = dtype.is_integer() and values.dtype.kind == "f"
        if not (is_widened and (np.abs(values) >= MAX_EXACT).any()):
            return read_column(name, values)
    return read_objects(name, _objects(entries), time_zone)


def read_objects(
    name: str | int, entries: Iterable[Any], time_zone: str | None = None
) -> RawColumn:
    """Look at each distinct entry once."""
    try:
        distinct, codes = factorize(entries)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} of X holds an {error}. Each entry of that argument must "
            "be a string, a date or a number."
        ) from None
    distinct = [None if is_missing(x) else x for x in distinct]
    present = [x for x in distinct if x is not None]
    if all(map(is_time, present)) and (column := _times(name, distinct, time_zone)):
        return column._replace(values=column.values[codes])
    if any(isinstance(x, complex) for x in present):
        raise ValueError(f"Complex data not supported, as in column {name!r} of X.")
    # Different entries can be the same text, or both missing.
    texts, merged = factorize(map(_text_or_number, distinct))
    if all(map(_fits_float, texts)):
        return _from_array(name, np.array(texts, np.float64)[merged][codes])
    codes = merged.astype(np.min_scalar_type(len(texts)))[codes]
    return RawColumn(name, TEXT, codes, texts)


def _objects(entries: Any) -> Iterable[Any]:
    for start in range(0, len(entries), _CHUNK):
        part = entries[start : start + _CHUNK] if len(entries) > _CHUNK else entries
        yield from part.to_list() if isinstance(part, nw.Series) else part.tolist()


def _text_or_number(x: Any) -> Any:
    if x is None or type(x) in (str, int, float, bool):
        return x
    if isinstance(x, np.bool_ | Integral) and not is_time(x):
        return int(x)
    if isinstance(x, Real | Decimal) and not is_time(x):
        return float(x)
    return x.decode(errors="backslashreplace") if isinstance(x, bytes) else str(x)


def _fits_float(x: Any) -> bool:
    return abs(x) <= MAX_EXACT if isinstance(x, int) else not isinstance(x, str)


def _seconds(values: np.ndarray) -> np.ndarray:
    """Return a duration's seconds, or a date's since 1970, and NaN for NaT."""
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "us")
    return values / np.timedelta64(1, "s")


def _from_array(name: str | int, values: np.ndarray) -> RawColumn:
    holds = {"M": DATES, "m": DURATIONS}.get(values.dtype.kind, NUMBERS)
    values = values if holds == NUMBERS else _seconds(values)
    is_empty = values[0] != values[0] and np.isnan(values).all()
    return RawColumn(name, NOTHING if is_empty else holds, values)


def _times(
    name: str | int, entries: list[Any], time_zone: str | None
) -> RawColumn | None:
    """Return the entries' seconds, unless some are dates and some are durations."""
    dates = [x for x in entries if isinstance(x, datetime.date | np.datetime64)]
    zoned: list[Any] = [x for x in dates if getattr(x, "tzinfo", None)]
    in_utc = bool(zoned) and time_zone != OWN_CLOCK
    if in_utc and len(zoned) < len(dates):
        raise ValueError(
            f"Column {name!r} of X holds dates with a time zone, such as {zoned[0]}, "
            "and dates without one. Give all of them a zone, or none."
        )
    times = [x if x is None else _numpy_time(x, in_utc) for x in entries]
    if len(kinds := {x.dtype.kind for x in times if x is not None}) > 1:
        return None
    column = _from_array(name, np.array(times, "M8[us]" if "M" in kinds else "m8[us]"))
    if not in_utc:
        return column
    time_zone = time_zone or zone_name(zoned[0])
    values = clock_seconds(column.values, time_zone)
    return column._replace(values=values, time_zone=time_zone)


def _numpy_time(x: Any, in_utc: bool) -> Any:
    if isinstance(x, datetime.time):  # the duration since midnight
        midnight = datetime.datetime.min
        x = datetime.datetime.combine(midnight, x, None) - midnight
    if isinstance(x, datetime.timedelta | np.timedelta64):
        return np.timedelta64(x, "us")
    x = getattr(x, "start_time", x)  # of a period
    if not getattr(x, "tzinfo", None):
        return np.datetime64(x, "us")
    clock = np.datetime64(x.replace(tzinfo=None), "us")
    return clock - np.timedelta64(x.utcoffset(), "us") if in_utc else clock
