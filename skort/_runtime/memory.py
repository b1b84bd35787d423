"""How much memory the process may use, and giving back what it has freed."""

from __future__ import annotations

import ctypes
import math
import os
import platform
from contextlib import suppress
from pathlib import Path

from skort._runtime.session import release_pools


def total_memory() -> float:
    """Return the machine's bytes, or its container's if they are fewer."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def release_freed_memory() -> None:
    """glibc keeps what is freed between the blocks still in use, until it is asked."""
    release_pools()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
