"""Reading the outputs of a wrapper's members, and making a classifier's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._export.step import Outputs
from skort._graph.labels import exportable_labels
from skort._graph.shapes import take
from skort._graph.tensor import Tensor, constant, op


def first_method(model: Any, methods: Sequence[str]) -> str:
    return next(method for method in methods if hasattr(model, method))


def response(outputs: Outputs, method: str) -> Tensor:
    """Return what a method gives, as a float64 matrix."""
    if method != "predict":
        name = "scores" if method == "decision_function" else "probabilities"
        y = outputs[name].astype(np.float64)
        return op("Log", y) if method == "predict_log_proba" else y
    if "variable" in outputs:
        return outputs["variable"].astype(np.float64)
    return as_column(outputs["label"].astype(np.float64))


def as_column(x: Tensor) -> Tensor:
    return op("Unsqueeze", x, [1])


def last_column(x: Tensor) -> Tensor:
    """Return the response for the second of two classes."""
    return op("Gather", x, [-1], axis=1)


def hstack(parts: Sequence[Tensor]) -> Tensor:
    return op("Concat", *parts, axis=1)


def average(values: Sequence[Tensor], weights: list[float] | None = None) -> Tensor:
    if weights is None:
        return op("Sum", *values) / len(values)
    return op("Sum", *(x * w for x, w in zip(values, weights))) / sum(weights)


def classes(model: Any, index: Tensor) -> Tensor:
    return take(constant(exportable_labels(model.classes_)), index.astype(np.int64))


def winner(model: Any, votes: Tensor) -> Tensor:
    """Return the class with the most votes, and of several the first."""
    return classes(model, op("ArgMax", votes, axis=1, keepdims=0))


def second_if(model: Any, condition: Tensor) -> Tensor:
    """Return the second class where a column is true, and the first elsewhere."""
    return classes(model, op("Squeeze", condition, [1]))


def from_probabilities(model: Any, probabilities: Tensor) -> Outputs:
    return {"label": winner(model, probabilities), "probabilities": probabilities}


def both_classes(p: Tensor) -> Tensor:
    return hstack([1 - p, p])
