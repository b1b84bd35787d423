"""Pickling.

A pickle is the estimator's attributes plus `_skort_format`. They are parameters, plain
Python values and numpy arrays in scikit-learn's shapes: nothing of the engine's layout.
A change to what they mean needs a new format number, a migration in `__setstate__` and
a new folder of examples in tests/data/pickles.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from skort._version import __version__

FORMAT = 1
_FORMAT_KEY = "_skort_format"
_HINT_KEY = "_skort_pickling_hint"


class PicklingMixin:
    #: Attributes that are derived from the others, and not stored.
    _transient: tuple[str, ...] = ("_checked_params",)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        kept = {k: value for k, value in state.items() if k not in self._transient}
        return {_FORMAT_KEY: FORMAT, **_hint_if_unpicklable(kept), **kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        state.pop(_HINT_KEY, None)
        if (found := state.pop(_FORMAT_KEY, FORMAT)) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {found} by a newer "
                f"skort; skort {__version__} reads formats up to {FORMAT}. Upgrade "
                "skort to load it."
            )
        super().__setstate__(state)  # type: ignore[misc]


def _hint_if_unpicklable(state: dict[str, Any]) -> dict[str, Callable[[], None]]:
    """Make pickle's refusal of a lambda or a local class name the remedy.

    Raising here would also stop `deepcopy` and joblib's workers, which can handle them.
    So the state starts with a function that fails exactly where they would, and pickle
    quotes its name.
    """
    for name in ("loss", "solver"):
        value = state.get(name)
        if "<" in getattr(value, "__qualname__", type(value).__qualname__):

            def hint() -> None: ...

            hint.__module__ = "skort"
            hint.__qualname__ = (
                f"[the custom {name} is a lambda or is local to a function; to pickle "
                "the estimator, define it at module level, with def or class]"
            )
            return {_HINT_KEY: hint}
    return {}
