"""Reading a frame or an array as columns of numbers, dates and text."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

#: What a column holds. One that has only missing values can stand for any other.
NUMBERS, DATES, TEXT, NOTHING = "numbers", "dates", "text", "nothing"
#: How many entries are Python objects at a time.
_CHUNK = 1 << 16
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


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
    #: Whether it is text, and some of its entries were other things.
    is_mixed: bool = False


class RawTable(NamedTuple):
    columns: Sequence[Column]
    shape: tuple[int, int]


def read_table(
    X: Any, time_zones: Mapping[int, str], mixed: Sequence[int] = ()
) -> RawTable:
    """Read `X`, without copying its numbers.

    `time_zones` are by column position. The columns at `mixed` are text, even if these
    rows happen to hold none.
    """
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    named: Sequence[tuple[str | int, Any]]
    if not isinstance(frame, nw.DataFrame):
        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if array.dtype.kind in "SU" and isinstance(X, list | tuple):
            array = np.array(X, dtype=object)  # numpy made text of its numbers too
        shape, named = array.shape, list(enumerate(array.T))
    elif 0 in (shape := frame.shape):
        raise ValueError(f"X needs a row and a column, but its shape is {shape}.")
    else:
        named = [(series.name, series) for series in frame.iter_columns()]
    columns = [
        _from_objects(name, entries, as_text=True)
        if k in mixed
        else read_column(name, entries, time_zones.get(k))
        for k, (name, entries) in enumerate(named)
    ]
    return RawTable(columns, shape)


def seconds(values: np.ndarray) -> np.ndarray:
    """Return a duration's seconds, or a date's since 1970, and NaN for NaT."""
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "us")
    return values / np.timedelta64(1, "s")


def is_time(entry: Any) -> bool:
    """Tell a date, a pandas period, a time of day or a duration from other values."""
    return isinstance(entry, _TIMES) or type(entry).__name__ == "Period"


def is_missing(entry: Any) -> bool:
    return entry is None or type(entry).__name__ == "NAType" or entry != entry


def read_column(name: str | int, entries: Any, time_zone: str | None = None) -> Column:
    """Read a vector or a narwhals series."""
    dtype = entries.dtype
    if isinstance(entries, np.ndarray):
        if dtype.kind in "biufmM":
            return _from_array(name, entries)
        entries = entries.astype(str) if dtype.kind == "S" else entries
        return _from_objects(name, entries, time_zone)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        # The place in the day goes by the clock on the wall.
        time_zone = time_zone or dtype.time_zone
        local = entries.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
        return _from_array(name, local.to_numpy())._replace(time_zone=time_zone)
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        return read_column(name, entries.to_numpy())
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    column = _from_objects(name, entries, time_zone)
    return column._replace(is_categorical=is_categorical)


def _from_array(name: str | int, values: np.ndarray) -> Column:
    kind = values.dtype.kind
    values = seconds(values) if kind in "mM" else values
    if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
        return Column(name, NOTHING, values)
    return Column(name, DATES if kind == "M" else NUMBERS, values)


def _from_objects(
    name: str | int, entries: Any, time_zone: str | None = None, as_text: bool = False
) -> Column:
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
    distinct = [None if is_missing(x) else x for x in positions]
    kinds = {type(x) for x in distinct if x is not None}
    if not as_text and (column := _other_than_text(name, distinct, time_zone)):
        return column._replace(values=column.values[codes])
    if any(issubclass(kind, complex) for kind in kinds):
        raise ValueError(f"Complex data not supported, as in column {name!r} of X.")
    # Different entries can be the same text, or both missing.
    texts: dict[str | None, int] = defaultdict(count().__next__)
    merged = np.array([texts[x if x is None else str(x)] for x in distinct])
    codes = merged.astype(np.min_scalar_type(len(texts)))[codes]
    is_mixed = len({issubclass(kind, str) for kind in kinds}) > 1
    return Column(name, TEXT, codes, list(texts), is_mixed=is_mixed)


def _other_than_text(
    name: str | int, entries: list[Any], time_zone: str | None
) -> Column | None:
    """Return the entries as numbers or dates, if that is what they all are."""
    present = [x for x in entries if x is not None]
    if all(map(is_time, present)):
        zones = [getattr(x, "tzinfo", None) for x in present]
        names = set(map(_zone_name, zones))
        time_zone = time_zone or (names.pop() if len(names) == 1 else None)
        zone = _zone(time_zone) if time_zone and any(zones) else None
        times = [x if x is None else _numpy_time(x, zone) for x in entries]
        kinds = {x.dtype.kind for x in times if x is not None}
        if len(kinds) > 1:
            return None
        values = np.array(times, "M8[us]" if "M" in kinds else "m8[us]")
        return _from_array(name, values)._replace(time_zone=time_zone)
    if all(isinstance(x, Real | Decimal | np.bool_) for x in present):
        return _from_array(name, np.array(entries, np.float64))
    return None


def _numpy_time(x: Any, zone: datetime.tzinfo | None) -> Any:
    if isinstance(x, datetime.time):  # the duration since midnight
        x = (
            datetime.datetime.combine(datetime.date.min, x, None)
            - datetime.datetime.min
        )
    if isinstance(x, datetime.timedelta | np.timedelta64):
        return np.timedelta64(x, "us")
    x = getattr(x, "start_time", x)  # of a period
    if getattr(x, "tzinfo", None):
        x = (x.astimezone(zone) if zone else x).replace(tzinfo=None)
    return np.datetime64(x, "us")


def _zone_name(zone: datetime.tzinfo | None) -> str | None:
    if isinstance(zone, datetime.timezone):
        return str(datetime.timezone(zone.utcoffset(None)))
    return getattr(zone, "key", None) or getattr(zone, "zone", None)  # or pytz's


def _zone(name: str) -> datetime.tzinfo | None:
    """Return the zone of a name such as "Asia/Tokyo", "UTC+09:00" or "+09:00"."""
    if ":" in name:
        return datetime.datetime.strptime(name.removeprefix("UTC"), "%z").tzinfo
    return datetime.UTC if name == "UTC" else ZoneInfo(name)
