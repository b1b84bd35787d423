"""Making a call of scikit-learn's in skort, or saying why not."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score, r2_score

from skort._estimators.locking import exclusive
from skort._estimators.overrides import _private_methods
from skort._estimators.plain import plain_accuracy, plain_r2
from skort._runtime.imports import importing
from skort._sklearn_private import ACTIVATIONS, DERIVATIVES, LOSS_FUNCTIONS
from skort._switch import patch
from skort._switch.stand_in import Declined

#: How skort refuses a call. It has then changed nothing, and scikit-learn gives its own
#: answer or its own error.
_REFUSALS = ValueError, TypeError, LookupError, MemoryError


def train(cls: type, name: str, model: Any, args: Any, kwargs: Any) -> str | None:
    """Make a call of the method `name` of `cls`, or return why skort cannot."""
    try:
        _exclusive_call(model, cls, name, args, kwargs)
    except Declined as reason:
        return str(reason)
    except _REFUSALS as error:
        return "skort refuses the call: " + str(error).partition("\n")[0]
    return None


def predict(cls: type, name: str, model: Any, args: Any, kwargs: Any) -> Any:
    """Return what the method `name` of `cls` does, or None if skort cannot."""
    if name == "score":
        is_usual = _are_scikit_learns((getattr(cls, name),))
        return _score(model, *args, **kwargs) if is_usual else None
    try:
        return _call(model, cls, name, args, kwargs)
    except (Declined, *_REFUSALS):
        return None


def _score(model: Any, /, X: Any, y: Any, sample_weight: Any = None) -> float:
    """scikit-learn's metrics take longer to check `y` than skort does to predict."""
    predicted = model.predict(X)
    shortcut, metric = plain_r2, r2_score
    if isinstance(model, ClassifierMixin):
        shortcut, metric = plain_accuracy, accuracy_score
    if sample_weight is None and (score := shortcut(y, predicted)) is not None:
        return score
    return metric(y, predicted, sample_weight=sample_weight)


def _call(model: Any, cls: type, name: str, args: Any, kwargs: Any) -> Any:
    _check_code(cls, model)
    return _replacement(cls, name)(model, *args, **kwargs)


_exclusive_call = exclusive(_call)


@cache
def _replacement(cls: type, name: str) -> Callable[..., Any]:
    """A family's module has a stand-in for each class, a function for each method."""
    with importing():
        family = import_module(f"skort._switch.{'mlp' if _is_mlp(cls) else 'sgd'}")
    return partial(
        getattr(family, name.removeprefix("_")), getattr(family, cls.__name__)
    )


def _is_mlp(cls: type) -> bool:
    return cls.__name__.startswith("MLP")


def _check_code(cls: type, model: Any) -> None:
    """Decline a model whose training is not the code that scikit-learn ships."""
    names, methods = _training_methods(cls)
    if not names.isdisjoint(vars(model)):
        raise Declined(f"it overrides {min(names.intersection(vars(model)))}")
    if hasattr(model, "_skl_callbacks"):
        raise Declined("it has callbacks")
    if name := _first_foreign(names, methods(type(model))):
        raise Declined(f"it overrides {name}")
    if _is_mlp(cls):
        tables = *ACTIVATIONS.values(), *DERIVATIVES.values(), *LOSS_FUNCTIONS.values()
        if not _are_scikit_learns(tables):
            raise Declined("scikit-learn's activations or losses have been replaced")


@cache
def _training_methods(cls: type) -> tuple[frozenset[str], Callable[[type], Any]]:
    names = _private_methods(cls)
    return names, attrgetter(*names)


@lru_cache(maxsize=64)
def _first_foreign(names: frozenset[str], methods: tuple[Any, ...]) -> str | None:
    foreign = [k for k, x in zip(names, methods) if not _are_scikit_learns((x,))]
    return min(foreign, default=None)


@lru_cache(maxsize=256)
def _are_scikit_learns(functions: tuple[Any, ...]) -> bool:
    """Go by where the code is: `functools.wraps` copies `__module__`."""
    for function in functions:
        module = getattr(function, "__globals__", {}).get("__name__", "")
        if module == patch.__name__:
            if not _are_scikit_learns((function.__wrapped__,)):
                return False
        elif not module.startswith("sklearn.") or ".tests." in module:
            return False
    return True
