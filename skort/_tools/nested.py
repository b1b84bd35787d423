"""Finding the estimators in any model, and copying it with others in their place."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


class Nested:
    """The objects of some classes in a model, fitted copies and grids included."""

    def __init__(self, model: Any, opaque: tuple[type, ...]) -> None:
        """What is inside an instance of `opaque` is not looked at."""
        self._model = model
        #: By id: where it was first met, such as "estimator__mlp", and the object.
        self._found: dict[int, tuple[str, Any]] = {}
        waiting = [("", model)]
        for path, value in waiting:  # breadth first, for the shortest paths
            if id(value) not in self._found:
                self._found[id(value)] = path, value
                if not isinstance(value, opaque):
                    waiting += _parts(path, value)

    def instances(self, cls: Any) -> list[tuple[str, Any]]:
        return [x for x in self._found.values() if isinstance(x[1], cls)]

    def copy(self, replacements: dict[int, Any]) -> Any:
        """Return a deep copy. `replacements` is by the id of what it replaces."""
        memo = dict(replacements)
        # A search's `cv_results_` has them, and their own deep copy skips the memo.
        for _, array in self.instances(np.ma.MaskedArray):
            if array.dtype == object:
                memo[id(array)] = new = array.copy()
                new.data[...] = copy.deepcopy(array.data, memo)
        return copy.deepcopy(self._model, memo)


def at_step(path: str, convert: Callable[[], Any]) -> Any:
    """Return what `convert` does. Its error names the step."""
    try:
        return convert()
    except (TypeError, ValueError) as error:
        if path:
            error.args = (f"In the step {path!r}: {error}",)
        raise


def _parts(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    named: Any = ()
    if isinstance(value, np.ndarray):
        value = np.asarray(value).ravel().tolist() if value.dtype == object else []
    if isinstance(value, list | tuple | set | frozenset):
        for i, item in enumerate(value):
            if isinstance(item, tuple) and len(item) > 1 and isinstance(item[0], str):
                # A named step, spelt as in `set_params`.
                yield _joined(path.rpartition("__")[0], item[0]), item[1]
            if not np.isscalar(item):
                yield f"{path}[{i}]", item
    elif isinstance(value, dict):
        yield from (
            (f"{path}[{k!r}]", x) for k, x in value.items() if not np.isscalar(x)
        )
    elif isinstance(value, MethodType):
        yield path, value.__self__
    elif isinstance(value, partial):
        named = {"func": value.func, "args": value.args, **value.keywords}.items()
    elif not isinstance(value, type | FunctionType | ModuleType):
        named = getattr(value, "__dict__", {}).items()
    yield from ((_joined(path, name), part) for name, part in named)


def _joined(path: str, name: str) -> str:
    return f"{path}__{name}" if path else name
