"""What an export tells a client: how to feed it, and what its outputs mean."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skort._export.inputs import Input
from skort._export.table import Column, as_text, is_number
from skort._version import __version__


def metadata(
    model: Any, inputs: Sequence[Input], facts: Mapping[Column, Mapping[str, Any]]
) -> dict[str, str]:
    entries: dict[str, Any] = {"inputs": [entry.describe(facts) for entry in inputs]}
    if is_classifier(model):
        entries["classes"] = model.classes_
    texts = {key: json.dumps(_plain(value)) for key, value in entries.items()}
    return {**texts, "skort_version": __version__}


def _plain(value: Any) -> Any:
    """Return what strict JSON can hold: numbers that are not finite become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(x) for x in value]
    if value is None or isinstance(value, int):
        return value
    if is_number(value):
        return float(value) if math.isfinite(value) else None
    return as_text(value)
