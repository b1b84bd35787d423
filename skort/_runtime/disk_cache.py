"""Keeping what is slow to make in the user's cache folder, for later processes.

A file is named by a digest of all that shaped it, and starts with a digest of its name
and contents. So a folder that is absent, read-only, damaged or written by several
processes at once only costs time.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import platformdirs

MAX_BYTES = 32 << 20
#: A file takes at least this much of a disk.
_BLOCK = 4096
_PREFIX = "skort-"
_OWN_NAME = re.compile(_PREFIX + r"[0-9a-f]{40}(\.\w+)?")
_written = 0


def folder() -> Path:
    return Path(os.environ.get("SKORT_CACHE_DIR") or _default_folder())


def fetch(key: str, make: Callable[[], bytes]) -> bytes:
    """Return what was stored for `key`, or else make it and try to store it."""
    path = folder() / (_PREFIX + sha256(key.encode()).hexdigest()[:40])
    with suppress(OSError):
        stored = path.read_bytes()
        if stored == _sealed(path, stored[32:]):
            return stored[32:]
    content = make()
    with suppress(OSError):
        _store(path, _sealed(path, content))
    return content


@cache
def _default_folder() -> str:
    return platformdirs.user_cache_dir("skort", appauthor=False)


def _sealed(path: Path, content: bytes) -> bytes:
    return sha256(path.name.encode() + content).digest() + content


def _store(path: Path, content: bytes) -> None:
    global _written
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _written or _written > MAX_BYTES // 8:
        _written = 0
        _trim(path.parent)
    _written += len(content) + _BLOCK
    handle, draft = tempfile.mkstemp(prefix=f"{path.name}.", dir=path.parent)
    with open(handle, "wb") as file:
        file.write(content)
    os.replace(draft, path)


def _trim(parent: Path) -> None:
    """Remove skort's oldest files, and leave room for those written until next time."""
    files = []
    for entry in os.scandir(parent):
        with suppress(OSError):  # another process may have removed it
            if _OWN_NAME.fullmatch(entry.name):
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = 0
    for _, size, name in sorted(files, reverse=True):
        if (total := total + size + _BLOCK) > MAX_BYTES * 3 // 4:
            Path(name).unlink(missing_ok=True)
