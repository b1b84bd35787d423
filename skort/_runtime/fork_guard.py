"""Keeps fork and the interpreter's exit from catching a thread inside native code.

A child of fork would inherit that thread's locks, held for ever. And a daemon thread
that returns from onnxruntime while Python shuts down aborts the process. So both wait
for the calls in progress, which are short.
"""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from typing import Any

_own = threading.local()
_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_registering = threading.RLock()
_held: list[Any] = []
_exiting = threading.Event()


def fork_guard() -> Any:
    """Return this thread's own lock, to hold during a call. It is reentrant."""
    try:
        return _own.lock
    except AttributeError:
        with _registering:
            _locks.add(lock := threading.RLock())
        if _exiting.is_set() and threading.current_thread().daemon:
            threading.Event().wait()
        _own.lock = lock
        return lock


def _close() -> None:
    _registering.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _open() -> None:
    while _held:
        _held.pop().release()
    _registering.release()


class _Exit:
    """Takes every thread's lock for good, once every exit handler has run.

    Another handler may wait for a daemon thread. atexit frees this after the last one.
    """

    has_begun = False

    def begin(self) -> None:
        self.has_begun = True

    def __del__(self) -> None:
        if self.has_begun:
            _exiting.set()
            with _registering:
                locks = list(_locks)
            for lock in locks:
                lock.acquire()


atexit.register(_Exit().begin)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close, after_in_parent=_open, after_in_child=_open)
