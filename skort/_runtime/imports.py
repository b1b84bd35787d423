"""Importing what is large, at its first use."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from skort._runtime.fork_guard import fork_guard


@contextmanager
def importing() -> Iterator[None]:
    """Hold off forks and the garbage collector during an import.

    A child of fork would wait for ever for an import in progress. And a module's many
    lasting objects would set off a collection of the whole heap, which frees nothing
    and takes as long as the import.
    """
    with fork_guard():
        was_enabled = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_enabled:
                gc.enable()
