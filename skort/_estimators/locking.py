"""Giving a fit its turn on the model, and making sure that Ctrl-C reaches it."""

from __future__ import annotations

import _thread
import os
import sys
import threading
import weakref
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])

#: By an estimator's id. In its attributes a lock would be copied and pickled with it.
_locks: dict[int, tuple[threading.RLock, weakref.ref[Any]]] = {}
if hasattr(os, "register_at_fork"):  # a child has none of the threads that hold them
    os.register_at_fork(after_in_child=_locks.clear)


def exclusive(fit: _Method) -> _Method:
    """Make the calls on one estimator take turns, each from the last one's result."""

    @wraps(fit)
    def exclusive_fit(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        with _lock_of(estimator):
            if threading.current_thread() is not threading.main_thread():
                return fit(estimator, *args, **kwargs)
            previous = sys.unraisablehook
            try:
                sys.unraisablehook = partial(_resend_interrupt, previous)
                return fit(estimator, *args, **kwargs)
            finally:
                sys.unraisablehook = previous

    return cast(_Method, exclusive_fit)


def _lock_of(estimator: Any) -> threading.RLock:
    if (entry := _locks.get(key := id(estimator))) is None:
        removal = weakref.ref(estimator, partial(_locks.pop, key))
        entry = _locks.setdefault(key, (threading.RLock(), removal))
    return entry[0]


def _resend_interrupt(hook: Callable[[Any], Any], unraisable: Any) -> None:
    """Python drops an exception that lands in a finalizer or a weakref's callback.

    Another thread sends it again: from this one it would land in this function.
    """
    if unraisable.exc_type is KeyboardInterrupt:
        _thread.start_new_thread(_thread.interrupt_main, ())
    else:
        hook(unraisable)
