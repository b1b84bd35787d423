"""How much memory the process may use, and reusing or giving back what it frees."""

from __future__ import annotations

import ctypes
import math
import os
import platform
import sys
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np

from skort._runtime.session import release_pools

#: By size. Each lives only as long as some array of that size does.
_spares: weakref.WeakValueDictionary[int, deque[np.ndarray]]
_spares = weakref.WeakValueDictionary()


def total_memory() -> int:
    """Return the machine's bytes, or its container's if they are fewer."""
    if sys.platform == "win32":
        # A MEMORYSTATUSEX, which starts with its size.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def release_freed_memory() -> None:
    """glibc keeps what is freed between the blocks still in use, until it is asked."""
    release_pools()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def recycled(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an empty array, in the memory of an earlier one that has no views left.

    The system clears new memory, which takes about as long as a pass over it.
    """
    n_bytes = math.prod(shape) * dtype.itemsize
    spare = _spares.setdefault(n_bytes, deque(maxlen=2))
    try:
        memory = spare.pop()
    except IndexError:
        memory = np.empty(n_bytes, np.uint8)
    flat = np.frombuffer(memory.data, dtype)  # the base of every view
    weakref.finalize(flat, spare.append, memory).atexit = False
    return flat.reshape(shape)
