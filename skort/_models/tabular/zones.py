"""Time zones, by names that can be stored. A date's hour goes by a zone's clock."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

#: In place of a zone: each date goes by its own clock, and need not have a zone.
OWN_CLOCK = "own clock"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: The minutes from 1970 to the years 2 and 9998, between which Python has dates.
_MINUTES = -1_035_000_000, 4_222_400_000


def zone_name(date: datetime) -> str:
    """Return a name such as "Asia/Tokyo", or else an offset such as "UTC+09:00"."""
    zone = date.tzinfo
    _, _, file = getattr(zone, "_filename", "").partition("zoneinfo/")  # dateutil's
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or file
    return name or str(timezone(date.utcoffset() or timedelta()))


def zone_of(name: str) -> tzinfo | None:
    if ":" in name:
        return datetime.strptime(name.removeprefix("UTC"), "%z").tzinfo
    if name == "tzlocal()":  # which pickle format 2 may hold
        return None
    return UTC if name == "UTC" else ZoneInfo(name)


def clock_seconds(utc: np.ndarray, name: str) -> np.ndarray:
    """Return the seconds since 1970 that a zone's clock shows at these instants."""
    if isinstance(zone := zone_of(name), timezone):
        return utc + zone.utcoffset(None).total_seconds()
    minutes, places = np.unique(np.nan_to_num(utc) // 60, return_inverse=True)
    offsets = [
        (_EPOCH + timedelta(minutes=x)).astimezone(zone).utcoffset()
        for x in minutes.clip(*_MINUTES).tolist()
    ]
    return utc + np.array([x.total_seconds() if x else 0 for x in offsets])[places]
