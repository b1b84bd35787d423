"""Warnings that point at the user's own line."""

from __future__ import annotations

import inspect
import warnings

_OURS = ("skort", "sklearn.callback._callback_support")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and _is_ours(frame.f_globals.get("__name__", "")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _is_ours(module: str) -> bool:
    return module in _OURS or module.startswith("skort._")
