"""`KNNImputer`. Its export holds the rows that it was fitted on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort import ops
from skort._export.converters.imputation import equals, indicators
from skort._export.step import Step
from skort._export.table import Column, Table, UnsupportedStep, numbers
from skort._graph.shapes import take
from skort._graph.tensor import Tensor, apply, constant, op


def knn_imputer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    if callable(model.metric) or callable(model.weights):
        raise UnsupportedStep(
            "a function as its metric or weights has no ONNX form. Use the default "
            "metric, and weights='uniform' or weights='distance'."
        )
    given = numbers(table.columns)
    mask = equals(given, model.missing_values)
    x = ops.where(mask, 0, given.astype(np.float64))
    has_value = ~model._mask_fit_X
    known = np.where(has_value, model._fit_X, 0).astype(np.float64)
    distances = _distances(x, (~mask).astype(np.float64), known, 1.0 * has_value)
    columns = []
    for k, donors in enumerate(map(np.flatnonzero, has_value.T)):
        value, is_missing = (op("Gather", a, [k], axis=1) for a in (x, mask))
        if donors.size:
            to_donors = op("Gather", distances, donors, axis=1)
            fill = _average_of_nearest(model, to_donors, known[donors, k])
            columns.append(Column(ops.where(is_missing, fill, value)))
        elif model.keep_empty_features:
            columns.append(Column(0 * value))
    if model.add_indicator:
        columns += indicators(model.indicator_, table)
    return columns


def _distances(
    x: Tensor, x_has: Tensor, known: np.ndarray, known_has: np.ndarray
) -> Tensor:
    """Return the mean squares over the columns that two rows share, or infinity."""
    squares = (x * x) @ known_has.T + x @ (-2 * known.T) + x_has @ (known**2).T
    shared = x_has @ known_has.T
    return ops.where(shared == 0, np.inf, ops.maximum(squares, 0) / shared)


def _average_of_nearest(model: Any, squares: Tensor, values: np.ndarray) -> Tensor:
    count = min(model.n_neighbors, len(values))
    squares, nearest = apply("TopK", [squares, [count]], {"largest": 0}, n_outputs=2)
    if model.weights == "distance":
        has_twin = op("Gather", squares, [0], axis=1) == 0
        weights = ops.where(has_twin, squares == 0, 1 / ops.sqrt(squares))
    else:
        weights = (squares < np.inf).astype(np.float64)
    total = ops.sum(weights, axis=1, keepdims=True)
    weighted = ops.sum(weights * take(constant(values), nearest), axis=1, keepdims=True)
    return ops.where(total == 0, values.mean(), weighted / total)
