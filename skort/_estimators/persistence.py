"""Pickling.

A pickle is the estimator's attributes plus `_skort_format`. They are parameters, plain
Python values and numpy arrays in scikit-learn's shapes: nothing of the engine's layout.
A change to what they mean needs a new format number, a migration in `loaded` and
a new folder of examples in tests/data/pickles.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from skort._version import __version__

FORMAT = 3
_FORMAT_KEY = "_skort_format"
_HINT_KEY = "_skort_pickling_hint"


def stored(attributes: dict[str, Any], transient: Sequence[str]) -> dict[str, Any]:
    kept = {
        name: list(value) if name == "loss_curve_" else value  # a stream appends to it
        for name, value in attributes.items()
        if name not in transient
    }
    return {_FORMAT_KEY: FORMAT, **_hint_if_unpicklable(kept), **kept}


def loaded(state: dict[str, Any], class_name: str) -> dict[str, Any]:
    """Return the attributes of a pickle of any format so far."""
    state = dict(state)
    state.pop(_HINT_KEY, None)
    if (found := state.pop(_FORMAT_KEY, FORMAT)) > FORMAT:
        raise ValueError(
            f"This {class_name} was saved in format {found} by a newer skort; skort "
            f"{__version__} reads formats up to {FORMAT}. Upgrade skort to load it."
        )
    state = _from_format_1(state) if found == 1 else state
    if found <= 2:  # which may hold a model that was loaded from format 1
        state = _parameters_since_format_1(state) | state
    if "n_estimators" in state:  # the tabular estimators gained these in format 3
        state = {"monotonic_cst": None, "refit": False} | state
    return _from_format_2(state) if found == 2 and "_encoding" in state else state


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only the standard engine, and no validation loss."""
    trained: dict[str, Any] = {"engine_": "standard"} if "n_iter_" in state else {}
    if "best_loss_" in state:
        trained["validation_loss_curve_"] = None
    return trained | state


def _parameters_since_format_1(state: dict[str, Any]) -> dict[str, Any]:
    added: dict[str, Any] = {"engine": "auto"}
    if "scale_target" in state:
        added["tweedie_power"] = 1.5
    if "trainable" in state:
        added |= dict.fromkeys(["output", "pooling", "head", "learning_rates"])
        added["warmup_steps"] = 0
    return added


def _from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    """A tabular model of format 2 parsed no text, and had no offset or outliers."""
    old, zones = state["_encoding"], state.pop("_time_zones")
    del state["_mixed_columns"]
    used = {x["column"] for x in old["quantities"] + old["categories"]}
    reasons = {"nothing": "empty", "text": "constant or identifier"}
    state["_encoding"] = {
        "readings": [
            {
                "holds": holds if k in used else "nothing",
                "format": None,
                "unit": "",
                "words": [],
                "time_zone": zones.get(k),
                "is_format_2": True,
            }
            for k, holds in enumerate(old["holds"])
        ],
        "ignored": {
            k: reasons.get(holds, "constant")
            for k, holds in enumerate(old["holds"])
            if k not in used
        },
        "quantities": [
            x
            | {"low": float(x["edges"][0]), "high": float(x["edges"][-1])}
            | {"wraps": False}
            | ({} if len(x["edges"]) > 2 else {"deviation": 0.0})
            for x in old["quantities"]
        ],
        "categories": [
            x | {"levels": list(map(_decoded, x["levels"]))} for x in old["categories"]
        ],
        "centre": old["centre"],
    }
    state["_raw_offset"] = zeros = np.zeros(state["n_outputs_"])
    if "target_scale_" in state:
        state["_target_range"] = [zeros - np.inf, zeros + np.inf]
    return state


def _decoded(level: Any) -> Any:
    """Format 2 stored bytes as their `repr`."""
    if isinstance(level, str) and re.match("b['\"]", level):
        with suppress(SyntaxError, ValueError, AttributeError):
            return ast.literal_eval(level).decode(errors="backslashreplace")
    return level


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
