"""Caches of what is compiled from a structure, bounded in entries and in bytes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar

#: How many entries each cache has, and the bytes that all of them may hold.
MAX_ENTRIES = 96
MAX_BYTES = 256 << 20

_T = TypeVar("_T")
_clearers: list[Callable[[], None]] = []
_charged = 0


def cached(function: Callable[..., _T]) -> functools._lru_cache_wrapper[_T]:
    wrapper = functools.lru_cache(maxsize=MAX_ENTRIES)(function)
    _clearers.append(wrapper.cache_clear)
    return wrapper


def charge(n_bytes: int) -> None:
    """Count what a new entry will hold, and empty the caches if it doesn't fit.

    Emptying them all costs a few compilations, and leaves a look-up nothing to count.
    """
    global _charged
    _charged += n_bytes  # a charge that a race loses only delays the next emptying
    if _charged > MAX_BYTES:
        _charged = n_bytes
        for clear in _clearers:
            clear()
