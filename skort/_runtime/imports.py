"""Importing what is large, at its first use."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from skort._runtime.fork_guard import fork_guard

#: Python itself freezes fewer objects than this. A program that does has far more.
_FROZEN_BY_PYTHON = 5000


@contextmanager
def importing() -> Iterator[None]:
    """Hold off forks and the garbage collector during an import.

    A child of fork would wait for ever for an import in progress. And a module's many
    lasting objects would set off a collection of the whole heap, which frees nothing
    and takes as long as the import. So they go straight to the oldest generation.
    """
    with fork_guard():
        was_enabled, n_modules = gc.isenabled(), len(sys.modules)
        try:
            gc.disable()
            yield
            has_imported = len(sys.modules) > n_modules
            if has_imported and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
                gc.freeze()
                gc.unfreeze()
        finally:
            if was_enabled:
                gc.enable()
