"""Numbers, dates and durations as text spells them, in a given format.

Each function takes a `tidy` text, and returns None if that is no such value.
"""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Any

from dateutil import parser

from skort._models.tabular.columns import DATES, DURATIONS, NUMBERS

PLAIN, DECIMAL_COMMA = "1234.5", "1.234,5"
#: The marks between groups of digits, and before the decimals.
_MARKS = {PLAIN: (" '", "."), "1,234.5": (" ',", "."), DECIMAL_COMMA: (" '.", ",")}
#: Every format takes dates that name their month, or that start with a whole year.
_ORDERS = {
    "yyyy-mm-dd": (),
    "dd-mm-yyyy": ("%d %m %Y", "%d %m %y"),
    "mm-dd-yyyy": ("%m %d %Y", "%m %d %y"),
    "yy-mm-dd": ("%y %m %d",),
}
#: The first of each kind is assumed where `fit` was not given text.
FORMATS = {NUMBERS: list(_MARKS), DATES: list(_ORDERS), DURATIONS: ["h:mm:ss"]}

_MAX_LENGTH = 80
_PLACEHOLDER = re.compile(
    r"[-\u2013\u2014?.*_ ]*|#+|#[a-z0-9/]+[!?]|#?n[./]?[av]\.?|<na>|\\n"
    r"|nan|nat|null|none|unknown|missing"
)
_WORDS = {"true": 1, "false": 0} | {
    sign + word: float(sign + word)
    for sign in ("", "+", "-")
    for word in ("inf", "infinity")
}
SYMBOL = r"[%‰$¢-¥\u20a0-\u20bf]"
_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<before>[a-z]{{0,2}}{SYMBOL}|usd|eur|gbp|chf|kr\.?|) ?"
    r"(?P<minus>-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>e[-+]?\d+|) ?"
    rf"(?P<after>{SYMBOL}|°?[^\W\d][\w/]{{0,9}}|°|)(?P<end>[-)]?)"
)
_DIGITS = {
    name: re.compile(rf"(\d*|[1-9]\d?\d?(?:[{groups}]\d\d\d?)*[{groups}]\d{{3}})"
                     rf"(?:[{point}](\d*))?")
    for name, (groups, point) in _MARKS.items()
}  # fmt: skip
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:(?P<ordered>\d\d?(?P<mark>[-/.]) ?\d\d?(?P=mark) ?\d\d(?:\d\d)?)"
    r"|(?P<iso>[12]\d{3}[-/.] ?\d\d?[-/.] ?\d\d?|[12]\d{3}-\d\d)"
    rf"|(?P<named>{_DAY}\.?[-/ ]?{_MONTH}[-/ ,]*\d\d(?:\d\d)?"
    rf"|\d{{4}}[- ]{_MONTH}[- ]{_DAY}|{_MONTH}-\d\d"
    rf"|{_MONTH}[- ](?:{_DAY}[-, ]+)?\d{{4}}|\d\d?/[12]\d{{3}}))"
    r"(?:(?:t|,? +)(?P<clock>\d\d?(?::\d| ?[ap]m).*))?"
)
_DURATION = re.compile(
    r"(?:(-?\d{1,8}) days?,? \+?)?(\d{1,8}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?"
)


def tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().lower()
    return text.replace("\u2212", "-").replace("\u2019", "'")


def is_placeholder(text: str) -> bool:
    """Tell what people and spreadsheets write where they have no value."""
    return _PLACEHOLDER.fullmatch(text) is not None


def parse(text: str, holds: str, format: str, unit: str = "") -> Any:
    """Return a float, a datetime or a timedelta. A number may have `unit`, or none."""
    if len(text) <= _MAX_LENGTH:
        with suppress(ValueError, OverflowError):
            if holds == NUMBERS:
                return _number(text, format, unit)
            return _date(text, format) if holds == DATES else _duration(text)
    return None


def unit_of(text: str) -> str:
    """Return what stands beside a number, such as "$" or "kg"."""
    match = len(text) <= _MAX_LENGTH and _NUMBER.fullmatch(text)
    return match["before"] + match["after"] if match else ""


def _number(text: str, format: str, unit: str) -> float | None:
    if not (match := _NUMBER.fullmatch(text)):
        return _WORDS.get(text)
    signs = match["sign"] + match["minus"] + match["end"]
    digits = _DIGITS[format].fullmatch(match["digits"])
    if not digits or match["before"] + match["after"] not in ("", unit):
        return None
    whole = re.sub(r"\D", "", digits[1])
    value = float(f"{whole}.{digits[2] or 0}{match['exponent']}")
    return {"": value, "+": value, "-": -value, "()": -value}.get(signs)


def _date(text: str, format: str) -> datetime | None:
    if not (match := _DATE.fullmatch(text)):
        return None
    day: date | None
    if match["named"]:
        day = _named_day(match["named"])
    elif match["iso"]:
        day = _numbered_day(match["iso"], ("%Y %m %d", "%Y %m"))
    else:
        day = _numbered_day(match["ordered"], _ORDERS[format])
    return datetime.combine(day, _clock(match["clock"] or "00:00")) if day else None


@lru_cache(maxsize=1 << 14)
def _named_day(text: str) -> date:
    text = re.sub(r"^[a-z]+-\d\d$", r"1-\g<0>", text)  # a spreadsheet's month: Mar-24
    return parser.parse(text, default=datetime(2000, 1, 1)).date()


@lru_cache(maxsize=1 << 14)
def _numbered_day(text: str, patterns: tuple[str, ...]) -> date | None:
    for pattern in patterns:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"\D+", " ", text), pattern).date()
    return None


@lru_cache(maxsize=1 << 14)
def _clock(text: str) -> time:
    def zone(name: str | None, offset: int | None) -> timezone | None:
        # A name such as CST stands for several offsets.
        return None if offset is None else timezone(timedelta(seconds=offset))

    with suppress(ValueError):
        return time.fromisoformat(text.upper())
    for pattern in ("%I:%M:%S %p", "%H:%M:%S"):  # dateutil takes ten times as long
        with suppress(ValueError):
            return datetime.strptime(text, pattern).time()
    # dateutil takes GMT+1 to be west of Greenwich.
    text = re.sub(r"(GMT|UTC)(?=[-+])", "", text.upper())
    return parser.parse(text, tzinfos=zone).timetz()


def _duration(text: str) -> timedelta | None:
    if re.fullmatch(r"\d\d?(:\d\d){1,2} ?[ap]m", text):
        text = _clock(text).isoformat()
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return timedelta(days, seconds, hours=hours, minutes=minutes)
