"""Acting on a module as soon as it has been imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AfterImport:
    """A finder for `sys.meta_path` that calls `action` after each of some imports."""

    def __init__(self, names: Container[str], action: Callable[[], None]) -> None:
        self._names, self._action = names, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (
                spec := finder.find_spec(name, path, target)
            ):
                spec.loader = _Loader(spec, self._action)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """It stands in for a module's own loader until the module runs."""

    def __init__(self, spec: ModuleSpec, action: Callable[[], None]) -> None:
        self._spec, self._action = spec, action
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._action()
