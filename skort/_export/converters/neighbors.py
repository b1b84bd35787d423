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
    _refuse_ties(model, table, given)
    mask = equals(given, model.missing_values)
    x = ops.where(mask, 0, given.astype(np.float64))
    has_value = ~model._mask_fit_X
    known = np.where(has_value, model._fit_X, 0).astype(np.float64)
    distances = _distances(x, (~mask).astype(np.float64), known, 1.0 * has_value)
    # What rounding may add to a squared distance.
    sizes = ops.sum(x * x, axis=1, keepdims=True) + (known**2).sum(axis=1).max()
    noise = 4 * np.finfo(float).eps * sizes
    columns = []
    for k, donors in enumerate(map(np.flatnonzero, has_value.T)):
        value, is_missing = (op("Gather", a, [k], axis=1) for a in (x, mask))
        if donors.size:
            to_donors = op("Gather", distances, donors, axis=1)
            fill, is_tied = _average_of_nearest(
                model, to_donors, known[donors, k], noise
            )
            step.refuse("distinct_neighbours", [table.columns[k]], is_tied & is_missing)
            columns.append(Column(ops.where(is_missing, fill, value)))
        elif model.keep_empty_features:
            columns.append(Column(0 * value))
    if model.add_indicator:
        columns += indicators(model.indicator_, table)
    return columns


def _refuse_ties(model: Any, table: Table, x: Tensor) -> None:
    """A row may have only one value, and is then as far from all rows that share it."""
    rows = np.unique(np.where(model._mask_fit_X, np.inf, model._fit_X), axis=0)
    if len(model._fit_X) <= model.n_neighbors or rows.shape[1] == 1:
        return
    for column, values in zip(table.columns, rows.T):
        gaps = np.diff(np.sort(values[np.isfinite(values)]))
        # Rounded values that never repeat are still equally far from others.
        is_even = np.isclose(gaps[1:], gaps[:-1], rtol=1e-9, atol=0)
        if (gaps == 0).any() or is_even.sum() > 0.01 * len(gaps):
            raise UnsupportedStep(
                f"column {column.lineage.name!r} has repeated or evenly spaced values, "
                "so a row can have equally distant neighbours, of which scikit-learn "
                "takes any. Use SimpleImputer in its place."
            )
    if x.dtype == np.float32:
        raise UnsupportedStep(
            "in float32, rounding decides which neighbours are nearest. Fit the model "
            "on float64 data, or use SimpleImputer in its place."
        )


def _distances(
    x: Tensor, x_has: Tensor, known: np.ndarray, known_has: np.ndarray
) -> Tensor:
    """Return the mean squares over the columns that two rows share, or infinity."""
    squares = (x * x) @ known_has.T + x @ (-2 * known.T) + x_has @ (known**2).T
    shared = x_has @ known_has.T
    return ops.where(shared == 0, np.inf, ops.maximum(squares, 0) / shared)


def _average_of_nearest(
    model: Any, squares: Tensor, values: np.ndarray, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the average, and whether the next neighbour is as near as the last."""
    count = min(model.n_neighbors, len(values))
    n_found = min(count + 1, len(values))
    squares, nearest = apply("TopK", [squares, [n_found]], {"largest": 0}, n_outputs=2)
    found = take(constant(values), nearest)
    gap, change = (
        op("Gather", x, [-1], axis=1) - op("Gather", x, [count - 1], axis=1)
        for x in (squares, found)
    )
    squares, found = (op("Slice", x, [0], [count], [1]) for x in (squares, found))
    if model.weights == "distance":
        has_twin = op("Gather", squares, [0], axis=1) == 0
        weights = ops.where(has_twin, squares == 0, 1 / ops.sqrt(squares))
    else:
        weights = (squares < np.inf).astype(np.float64)
    total = ops.sum(weights, axis=1, keepdims=True)
    weighted = ops.sum(weights * found, axis=1, keepdims=True)
    average = ops.where(total == 0, values.mean(), weighted / total)
    return average, (gap <= noise) & (change != 0)
