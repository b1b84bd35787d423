"""Keeping an earlier step's rounding from putting a value across a threshold.

A threshold or a bin edge is often a training value itself, as an earlier step
transformed it. The same value comes again, and if onnxruntime's logarithm differs from
numpy's in the last bit, it lands on the other side.

Where the value depends on one exact column, `crossings` finds out on which side the
model puts it. Where it mixes columns, a float64 value that is within rounding of a
threshold is put on it. float32 is too coarse for that.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import BaseEnsemble
from sklearn.preprocessing import Binarizer, KBinsDiscretizer, QuantileTransformer

from skort import ops
from skort._export.converters.intervals import Intervals
from skort._export.crossings import base_of, on_the_models_side
from skort._export.landmarks import ENCODERS
from skort._export.step import Step
from skort._export.table import Column, Table, UnsupportedStep, numbers
from skort._export.tree_nodes import trees_in
from skort._graph.tensor import Tensor

# How far a mixed value may be moved, as a share of the column's size.
_REACH = 1e-11
_FLOAT32 = np.finfo(np.float32)


class _Jumps(NamedTuple):
    """Where a step's answer jumps, for each of its columns."""

    points: list[np.ndarray]
    #: Whether it jumps between a point and what is below it, and above it.
    below: bool
    above: bool
    #: The type to which the step converts its input, if that can be a narrower one.
    dtype: Any = None


def decided_input(step: Step) -> Table:
    """Return the step's input, with rounded values on the model's side of a jump."""
    columns = list(step.table.columns)
    inexact = [k for k, column in enumerate(columns) if column.lineage.error]
    if not inexact or not (jumps := _jumps(step.estimator, len(columns))):
        return step.table
    single, mixed = defaultdict(dict), {}  # type: ignore[var-annotated]
    for k in inexact:
        column, points = columns[k], jumps.points[k][np.isfinite(jumps.points[k])]
        is_coarse = column.lineage.error >= _FLOAT32.eps
        if is_hidden := jumps.dtype == np.float32 and not is_coarse:
            # The step's own rounding hides the error, except beside zero.
            points = points[abs(points) < _FLOAT32.eps]
        if not len(points):
            continue
        if base_of(column):
            dtype = np.float32 if is_hidden else jumps.dtype or column.source.dtype
            single[column.source.dtype][k] = _edges(points, jumps, dtype)
        elif is_coarse:
            raise UnsupportedStep(
                f"its input comes from {column.lineage.culprit}, whose export mixes "
                "columns in float32, and that can put a value across a threshold. Fit "
                "the model on float64 data; if it is already, replace either step."
            )
        elif not is_hidden:
            mixed[k] = np.unique(points)
    for edges in single.values():
        x = on_the_models_side(step, [columns[k] for k in edges], [*edges.values()])
        _put(columns, edges, x)
    if mixed:
        _put(
            columns, mixed, _snap(numbers([columns[k] for k in mixed]), mixed.values())
        )
    step.trace.is_delicate |= bool(single or mixed)
    return Table(columns, step.table.sample)


def _jumps(model: Any, width: int) -> _Jumps | None:
    if isinstance(model, KBinsDiscretizer):
        dtype = np.float32 if model.dtype == np.float32 else None
        return _Jumps([edges[1:-1] for edges in model.bin_edges_], True, False, dtype)
    if isinstance(model, Binarizer):
        return _Jumps(width * [np.array([model.threshold])], False, True)
    if isinstance(model, QuantileTransformer):
        return _Jumps([q[1:][np.diff(q) == 0] for q in model.quantiles_.T], True, True)
    if isinstance(model, ENCODERS):
        floats = [c if c.dtype.kind == "f" else np.empty(0) for c in model.categories_]
        return _Jumps(floats, True, True)
    # The members of bagging, voting and the like are steps of their own.
    is_whole = isinstance(model, BaseEnsemble) or not hasattr(model, "estimators_")
    if is_whole and not hasattr(model, "estimators_features_") and trees_in(model):
        splits = [
            (t.feature[t.left > 0], t.threshold[t.left > 0]) for t in trees_in(model)
        ]
        features, thresholds = map(np.concatenate, zip(*splits))
        ends = np.bincount(features, minlength=width).cumsum()
        points = np.split(thresholds[np.argsort(features)], ends[:-1])
        is_histogram = "_predictors" in vars(model)
        return _Jumps(points, False, True, None if is_histogram else np.float32)
    return None


def _edges(points: np.ndarray, jumps: _Jumps, dtype: Any) -> np.ndarray:
    """Return, for each jump, the least number of that type that is above it."""
    nearest = points.astype(dtype)
    above = np.nextafter(nearest, np.inf)
    edges = [np.where(nearest >= points, nearest, above)] if jumps.below else []
    edges += [np.where(nearest > points, nearest, above)] if jumps.above else []
    return np.unique(edges)


def _snap(given: Tensor, points: Any) -> Tensor:
    x = given.astype(np.float64)
    reach = _REACH * np.array([abs(p).max() for p in points], float)
    below = Intervals(x + reach, list(points)).pick([np.r_[np.nan, p] for p in points])
    return ops.where(x - below <= reach, below, x).astype(given.dtype)


def _put(columns: list[Column], positions: Any, x: Tensor) -> None:
    for index, k in enumerate(positions):
        columns[k] = replace(columns[k], source=x, index=index)
