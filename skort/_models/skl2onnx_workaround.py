"""Lets skl2onnx load beside scikit-learn 1.10, whether skort or the user imports it.

skl2onnx 1.20 imports two classes that scikit-learn 1.10 has removed, to use them as
keys of its tables. Empty classes stand in for them while it loads.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

import sklearn

_REMOVED = "PassiveAggressiveClassifier", "PassiveAggressiveRegressor"


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from sklearn import linear_model

        missing = [name for name in _REMOVED if not hasattr(linear_model, name)]
        vars(linear_model).update({name: type(name, (), {}) for name in missing})
        try:
            super().exec_module(module)
        finally:
            for name in missing:
                delattr(linear_model, name)


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "skl2onnx" else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


if not sklearn.__version__.startswith(("1.8.", "1.9.")):
    sys.meta_path.insert(0, _Finder())
