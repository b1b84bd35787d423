"""Acting on a module while it is imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_Context = Callable[[], AbstractContextManager[None]]


class AroundImport:
    """A finder for `sys.meta_path` that runs some modules inside a context."""

    def __init__(self, names: Container[str], context: _Context) -> None:
        self._names, self._context = names, context

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (
                spec := finder.find_spec(name, path, target)
            ):
                spec.loader = _Loader(spec, self._context)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """It stands in for a module's own loader until the module runs."""

    def __init__(self, spec: ModuleSpec, context: _Context) -> None:
        self._spec, self._context = spec, context
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        with self._context():
            self._loader.exec_module(module)
