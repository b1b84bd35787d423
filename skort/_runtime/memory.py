"""How much memory the process may use, and giving back what it has freed."""

from __future__ import annotations

import ctypes
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

from skort._runtime.session import release_pools


def total_memory() -> int:
    """Return the machine's bytes, or its container's if they are fewer."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(
            64
        )  # a MEMORYSTATUSEX, which starts with its size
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
