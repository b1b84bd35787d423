"""Refusing a subclass that was written for the internals of scikit-learn's class."""

from __future__ import annotations

from functools import cache
from typing import Any, cast

_MODELS = "sklearn.neural_network", "sklearn.linear_model"


def refuse_private_overrides(estimator: Any, counterpart: type) -> None:
    private, cls = _private_methods(counterpart), cast(type, type(estimator))
    if found := _overrides(cls, private) or private & vars(estimator).keys():
        raise TypeError(
            f"{cls.__name__} overrides {', '.join(sorted(found))} of "
            f"scikit-learn's {counterpart.__name__}, but skort does not train through "
            "its private methods. Use init= for the first weights, loss= for a loss, "
            f"or a callback, or else subclass {counterpart.__name__}."
        )


@cache
def _private_methods(counterpart: type) -> frozenset[str]:
    return frozenset(
        name
        for cls in counterpart.__mro__
        if cls.__module__.startswith(_MODELS)
        for name, value in vars(cls).items()
        if callable(value) and name.startswith("_") and not name.endswith("__")
    )


@cache
def _overrides(subclass: type, names: frozenset[str]) -> frozenset[str]:
    return names.intersection(
        name
        for cls in subclass.__mro__
        if cls.__module__.partition(".")[0] not in ("skort", "sklearn")
        for name in vars(cls)
    )
