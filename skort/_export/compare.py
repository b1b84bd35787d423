"""Comparing an export's answers with scikit-learn's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skort._export.table import on_a_copy

#: The share of a column's largest value by which its numbers may differ. It leaves
#: room for float32 arithmetic in another order.
TOLERANCE = 1e-4

_METHODS = {
    "variable": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "label": "predict",
}


class Difference(NamedTuple):
    """The rows on which two answers differ, and a sentence about the first."""

    rows: np.ndarray
    description: str


def answers(model: Any, X: Any, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return what scikit-learn gives for each of an export's outputs."""
    return {
        name: np.asarray(on_a_copy(getattr(model, _METHODS[name]), X)) for name in names
    }


def compare_outputs(
    actual: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]
) -> Difference | None:
    """Return the first difference between two sets of predictions, if any."""
    for name in filter(actual.__contains__, _METHODS):
        got, wanted = (x[name].reshape(len(x[name]), -1) for x in (actual, expected))
        if name == "scores" and wanted.shape[1] == 1:
            got = got[:, -1:]  # of two classes, scikit-learn scores only the second
        if got.shape != wanted.shape:
            return Difference(
                np.arange(len(wanted)),
                f"{_METHODS[name]} gives {wanted.shape[1]} columns and the export "
                f"{got.shape[1]}",
            )
        if name == "label":
            wrong = (got.astype(object) != wanted) & ~_is_tie(expected, got.shape[1])
        else:
            wrong = differs(got, wanted, floor=float(name == "probabilities"))
        if wrong.any():
            return describe(wrong, got, wanted, _METHODS[name])
    return None


def differs(got: np.ndarray, wanted: np.ndarray, floor: float = 0) -> np.ndarray:
    """Tell which entries differ, in columns whose scale is at least `floor`."""
    if got.dtype == object:
        return got != wanted
    wanted = wanted.astype(np.float64)
    scale = np.abs(wanted).max(axis=0, initial=floor, where=np.isfinite(wanted))
    return ~np.isclose(got, wanted, rtol=0, atol=TOLERANCE * scale, equal_nan=True)


def describe(
    wrong: np.ndarray, got: np.ndarray, wanted: np.ndarray, method: str
) -> Difference:
    first = tuple(np.argwhere(wrong)[0])
    return Difference(
        np.flatnonzero(wrong.any(axis=1)),
        f"{method} gives {wanted.item(first)!r} where the export gives "
        f"{got.item(first)!r}",
    )


def _is_tie(expected: Mapping[str, np.ndarray], n_labels: int) -> np.ndarray:
    """Tell where rounding may decide a label."""
    if "probabilities" in expected:
        values, boundary = expected["probabilities"], 0.5
    elif "scores" in expected:
        values, boundary = expected["scores"], 0.0
    else:
        return np.array(False)
    values = values.reshape(len(values), -1)
    if values.shape[1] == n_labels:
        margin = np.abs(values - boundary)
    else:
        margin = np.diff(np.sort(values, axis=1)[:, -2:], axis=1)
    return margin <= TOLERANCE * np.abs(values).max()
