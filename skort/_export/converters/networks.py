"""skort's own networks and linear models, which export the graph that they run."""

from __future__ import annotations

from typing import Any

import numpy as np

from skort import ops
from skort._estimators.interop.skl2onnx_hooks import apply_estimator
from skort._export.converters import linear
from skort._export.step import Outputs, Step
from skort._export.table import Table, numbers
from skort._graph.tensor import Tensor, constant, op


def estimator(step: Step, model: Any, table: Table) -> Outputs:
    X = numbers(table.columns)
    if network := getattr(model, "_fitted_network", None):
        X = _with_valid_codes(step, X, *network._integers._bounds)
    outputs = apply_estimator(model, X)
    if hasattr(model, "decision_function"):  # a linear model, with probabilities or not
        outputs.setdefault("scores", linear.scores(model, X))
    return outputs


def _with_valid_codes(
    step: Step, X: Tensor, low: np.ndarray, high: np.ndarray
) -> Tensor:
    """Guard the columns that a graph takes as integers, as for an embedding."""
    if not (positions := np.flatnonzero(np.isfinite(low)).tolist()):
        return X
    for k in positions:
        step.describe(step.table.columns[k], range=[low[k], high[k]])
    x = X.astype(np.float64)
    is_valid = (x >= low) & (x <= high) & (op("Floor", x) == x)
    is_bad = ~is_valid & constant(np.isfinite(low))
    codes = [step.table.columns[k] for k in positions]
    step.refuse("valid_codes", codes, op("Gather", is_bad, positions, axis=1))
    # Or else the graph's own node could fail first, which names no column.
    return ops.where(is_bad, np.clip(0, low, high), X)
