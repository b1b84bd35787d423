"""A kernel's arguments are nested tuples, whose parts are replaced stage by stage."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def substitute(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """Return nested tuples with `function` applied to each part of that kind."""
    parts = list(tree)
    for i, part in enumerate(parts):
        if type(part) is kind:
            parts[i] = function(part)
        elif isinstance(part, tuple):
            parts[i] = substitute(part, kind, function)
    return tuple.__new__(type(tree), parts)
