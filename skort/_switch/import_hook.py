"""Acting on a module as soon as it has been imported, without importing it."""

from __future__ import annotations

import copy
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
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in others)
        if (spec := next(filter(None, specs), None)) is None:
            return None
        loader: Any = spec.loader

        def exec_module(module: ModuleType) -> None:
            module.__loader__ = spec.loader = loader
            loader.exec_module(module)
            self._action()

        spec.loader = acting = copy.copy(loader)  # one loader may serve many modules
        acting.exec_module = exec_module
        return spec
