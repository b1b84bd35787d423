"""How a column is read. `fit` decides that once, and every later row is read alike."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from skort._models.tabular import parsing
from skort._models.tabular.columns import (
    DATES,
    DURATIONS,
    NOTHING,
    NUMBERS,
    TEXT,
    RawColumn,
    RawTable,
    read_objects,
)
from skort._models.tabular.levels import FEW_LEVELS, FREQUENT, spelled
from skort._models.tabular.parsing import FORMATS, parse, tidy
from skort._models.tabular.zones import OWN_CLOCK, zone_of

#: Among numbers or dates, so many frequent words stand for missing values, and so do
#: other texts up to this share of the rows.
_MAX_WORDS, _STRAY_SHARE = 3, 0.05
#: Digits of one width are codes from the first width on if they recur, and from the
#: second on anyway.
_POSTCODE_WIDTH, _CODE_WIDTH = 5, 9
_SAMPLE_TEXTS = 200
_CONVERSIONS = {
    NUMBERS: "read_csv's decimal and thousands",
    DATES: "pandas.to_datetime and its format",
    DURATIONS: "pandas.to_timedelta",
}


class Reading(TypedDict):
    holds: str
    #: If `fit` parsed text: one of `FORMATS`, and what stood beside the numbers.
    format: str | None
    unit: str
    #: The texts that stand for a missing value, besides the usual placeholders.
    words: list[str]
    time_zone: str | None
    #: In a model of pickle format 2, spellings of a level differ, numbers and durations
    #: don't, and dates need not agree on having a zone.
    is_format_2: bool


def reading_as(holds: str, time_zone: str | None = None) -> Reading:
    return Reading(
        holds=holds,
        format=None,
        unit="",
        words=[],
        time_zone=time_zone,
        is_format_2=False,
    )


def learn_reading(column: RawColumn, is_category: bool) -> tuple[Reading, RawColumn]:
    """Return how the column is read, and the column read in that way."""
    if column.holds == TEXT and not is_category:
        counts: Counter[Any] = Counter()
        for x, n in zip(column.texts, np.bincount(column.values).tolist()):
            x = tidy(x) if isinstance(x, str) else x
            if not (x is None or (isinstance(x, str) and parsing.is_placeholder(x))):
                counts[x] += n
        for holds in FORMATS:
            if reading := _text_reading(column, counts, holds):
                column = _parsed(column, reading)
                return {**reading, "time_zone": column.time_zone}, column
    return reading_as(column.holds, column.time_zone), column


def read(table: RawTable, k: int, reading: Reading) -> RawColumn:
    """Return a column of the numbers, dates or durations that `reading` says."""
    holds, zone, is_lenient = (
        reading["holds"],
        reading["time_zone"],
        reading["is_format_2"],
    )
    column = table.column(k, zone or (OWN_CLOCK if is_lenient else None))
    if column.holds == TEXT or (column.holds == NUMBERS != holds and reading["words"]):
        column = _parsed(column, reading)
    if column.holds == NOTHING or (is_lenient and DATES not in (holds, column.holds)):
        return column
    if column.holds != holds:
        raise ValueError(
            f"Column {column.name!r} of X holds {column.holds}, but it held {holds} in "
            f"fit. Convert it to {holds}."
        )
    if column.time_zone != zone and not is_lenient:
        given, then = ("without", f"in {zone}") if zone else ("with", "without one")
        raise ValueError(
            f"Column {column.name!r} of X holds dates {given} a time zone, but in fit "
            f"they were {then}. Set or drop their zone, as tz_localize does."
        )
    return column


def typed_values(table: RawTable, k: int, reading: Reading) -> np.ndarray:
    """Return a column as numbers, times or texts, which need no more parsing."""
    if (holds := reading["holds"]) == TEXT:
        entries, codes = table.column(k).distinct()
        return np.array([x if x is None else spelled(x) for x in entries], object)[
            codes
        ]
    column = read(table, k, reading)
    if holds == NUMBERS:
        return column.values.astype(np.float64)
    times = (
        (1e6 * column.values).round().astype("M8[us]" if holds == DATES else "m8[us]")
    )
    if not (reading["time_zone"] and column.holds == DATES):
        return times
    zone = zone_of(reading["time_zone"])
    return np.array([x and x.replace(tzinfo=zone) for x in times.tolist()], object)


def check_thousands(columns: Sequence[RawColumn], readings: Sequence[Reading]) -> None:
    """Beside decimal commas, `read_csv` takes the thousands 1.234 for a float."""
    formats = [reading["format"] for reading in readings]
    if parsing.DECIMAL_COMMA not in formats:
        return
    for column, format in zip(columns, formats):
        if column.holds != NUMBERS or format not in (None, parsing.PLAIN):
            continue
        x = np.abs(column.values[np.isfinite(column.values)], dtype=np.float64)
        x, whole = x[x % 1 > 0], x[(x % 1 == 0) & (x > 0)]
        if (x < 1).any() or (x != x.round(3)).any() or (x == x.round(2)).all():
            continue
        # Those would be the numbers below 1000. Without them only the unit is wrong.
        if len(whole) > _STRAY_SHARE * len(x) or (whole > 2 * x.max()).any():
            other = columns[formats.index(parsing.DECIMAL_COMMA)].name
            raise ValueError(
                f"Column {column.name!r} of X holds {x[0]:.3f}, which may be "
                f"{x[0]:g} or {1000 * x[0]:.0f}, since {other!r} has decimal commas. "
                f"Convert both columns, as with {_CONVERSIONS[NUMBERS]}."
            )


def _value(x: Any, holds: str, format: str, unit: str) -> Any:
    if isinstance(x, str):
        return parse(x, holds, format, unit)
    return x if holds == NUMBERS else None


def _parsed(column: RawColumn, reading: Reading) -> RawColumn:
    holds, words = reading["holds"], set(reading["words"])
    format = reading["format"] or FORMATS[holds][0]
    entries, codes = column.distinct()
    values = []
    for entry in entries:
        x = tidy(entry) if isinstance(entry, str) else entry
        values.append(value := _value(x, holds, format, reading["unit"]))
        if value is not None or x is None:
            continue
        if not (parsing.is_placeholder(x := spelled(x)) or x in words):
            form = f"{format} {reading['unit']}".rstrip()
            raise ValueError(
                f"Column {column.name!r} of X holds {entry!r}, but it held {holds} in "
                f"fit, and its text is read as {form}. Correct that value, or convert "
                "the column."
            )
    if holds == NUMBERS:
        return RawColumn(column.name, holds, np.array(values, np.float64)[codes])
    times = read_objects(column.name, values, reading["time_zone"])
    return times._replace(values=times.values[codes])


def _text_reading(
    column: RawColumn, counts: Mapping[Any, int], holds: str
) -> Reading | None:
    """Return the reading as `holds`, or None if the texts are something else."""
    sample = list(counts)[:: len(counts) // _SAMPLE_TEXTS + 1]
    if not any(
        _value(x, holds, format, parsing.unit_of(str(x))) is not None
        for x in sample
        for format in FORMATS[holds]
    ):
        return None
    unit = _unit(counts) if holds == NUMBERS else ""
    by_format: dict[str, dict[Any, Any]] = {}
    for format in FORMATS[holds]:
        found = ((x, _value(x, holds, format, unit)) for x in counts)
        by_format[format] = {x: value for x, value in found if value is not None}
        if len(by_format[FORMATS[holds][0]]) == len(counts) and not unit:
            break  # as any reader of files would take it
    legible = {x: counts[x] for values in by_format.values() for x in values}
    others = {x: n for x, n in counts.items() if x not in legible}
    if not _are_values(column, holds, legible, others):
        return None
    format = _only_format(column, holds, by_format)
    words = sorted(map(spelled, others))
    return {**reading_as(holds), "format": format, "unit": unit, "words": words}


def _unit(counts: Mapping[Any, int]) -> str:
    """Return the most common unit. Letters after only a few numbers are none."""
    units: Counter[str] = Counter()
    for x, n in counts.items():
        units[parsing.unit_of(str(x))] += n
    for unit, n in units.most_common(2):
        if re.search(parsing.SYMBOL, unit) or (unit and 2 * n > units.total()):
            return unit
    return ""


def _are_values(
    column: RawColumn, holds: str, legible: Mapping[Any, int], others: Mapping[Any, int]
) -> bool:
    """Tell values with a few words among them from categories that look like values."""
    n_rows, texts = sum(legible.values()), list(map(spelled, legible))
    are_few, recur = len(legible) <= FEW_LEVELS, n_rows >= FREQUENT * len(legible)
    words = [n for n in others.values() if n >= FREQUENT]
    if not legible or (words and are_few) or (len(words) > 1 and recur):
        return False
    if are_digits := all(text.replace(" ", "").isdigit() for text in texts):
        width, *other_widths = set(map(len, texts))
        is_padded = any(text[0] == "0" and len(text) > 1 for text in texts)
        # Without a word or a placeholder among them, they were kept as text on purpose.
        n_given = sum(isinstance(x, str) for x in column.texts)
        is_meant = not other_widths and n_given == len(texts) and not others
        if is_padded or (
            is_meant and width >= (_POSTCODE_WIDTH if recur else _CODE_WIDTH)
        ):
            return False
    n_strays = sum(others.values()) - (sum(words) if len(words) <= _MAX_WORDS else 0)
    if n_strays <= max(_STRAY_SHARE * n_rows, n_rows > FEW_LEVELS):
        return True
    if are_digits or are_few or n_strays > n_rows:
        return False
    stray = min(others, key=others.__getitem__)
    raise _two_readings(
        column,
        holds,
        f"holds {holds} such as {texts[0]!r}, but in {n_strays} rows other text such "
        f"as {stray!r}, so it may be {holds} or categories",
    )


def _only_format(
    column: RawColumn, holds: str, by_format: Mapping[str, Mapping[Any, Any]]
) -> str:
    """Return the format that reads the most, unless another one is possible too."""
    best = max(by_format, key=lambda format: len(by_format[format]))
    chosen = by_format[best]
    for format, values in by_format.items():
        if beyond := [x for x in values if x not in chosen]:
            example = next(x for x in chosen if x not in values)
            raise _two_readings(
                column,
                holds,
                f"holds both {example!r}, which is written {best}, and {beyond[0]!r}, "
                f"which is written {format}",
            )
    for format, values in by_format.items():
        differing = [x for x in values if values[x] != chosen[x]]
        if differing and len(values) == len(chosen):
            x = differing[0]
            one, other = (str(v[x]).removesuffix(" 00:00:00") for v in (chosen, values))
            raise _two_readings(
                column,
                holds,
                f"holds {x!r}, which is {one} if it is written {best} and {other} if "
                f"it is written {format}. No value in the column tells which",
            )
    return best


def _two_readings(column: RawColumn, holds: str, cause: str) -> ValueError:
    return ValueError(
        f"Column {column.name!r} of X {cause}. Convert it, as with "
        f"{_CONVERSIONS[holds]}, or name it in categorical_features."
    )
