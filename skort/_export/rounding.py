"""Keeping an earlier step's rounding from putting a value across a bin edge.

An edge is often a training value itself, as an earlier step transformed it. The same
value comes again, and if onnxruntime's logarithm differs from numpy's in the last bit,
it lands in the other bin. So a value that is within rounding of an edge is put on it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.preprocessing import KBinsDiscretizer, QuantileTransformer

from skort import ops
from skort._export.converters.intervals import Intervals
from skort._export.landmarks import ENCODERS
from skort._export.step import Step
from skort._export.table import Table, UnsupportedStep, columns_of, numbers
from skort._graph.tensor import Node, Tensor
from skort._graph.walk import nodes_of

# The operators whose last bit depends on the library. So does a function of skl2onnx's.
_INEXACT = {"Cos", "Exp", "Gemm", "Log", "MatMul", "Pow", "ReduceSum", "Sin", "Tanh"}
# How far a value may be moved, as a share of its column's range.
_REACH = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-11}


def snapped_input(step: Step) -> Table:
    """Return the step's input, with rounded values put on the points where it jumps."""
    columns = list(step.table.columns)
    if not (jumps := _jumps(step.estimator)):
        return step.table
    calls = {f.name for f in step.trace.functions}
    sources = {columns[k].source for k in jumps}
    inexact = {x for x in sources if _is_inexact(step, nodes_of([x]), calls)}
    if chosen := [k for k in jumps if columns[k].source in inexact]:
        x = _snap(numbers([columns[k] for k in chosen]), *zip(*map(jumps.get, chosen)))
        for k, column in zip(chosen, columns_of(x)):
            columns[k] = column
    return Table(columns, step.table.sample)


def _jumps(model: Any) -> dict[int, tuple[np.ndarray, float]]:
    """Return, for the columns that have any, the points of a jump and the range."""
    if isinstance(model, KBinsDiscretizer):
        both = [(edges[1:-1], edges) for edges in model.bin_edges_]
    elif isinstance(model, QuantileTransformer):
        both = [(np.unique(q[1:][np.diff(q) == 0]), q) for q in model.quantiles_.T]
    elif isinstance(model, ENCODERS):
        floats = [
            c[~np.isnan(c)] if c.dtype.kind == "f" else () for c in model.categories_
        ]
        both = [(c, c) for c in floats]
    else:
        return {}
    return {k: (x, np.ptp(every)) for k, (x, every) in enumerate(both) if len(x)}


def _is_inexact(step: Step, nodes: list[Node], calls: set[str]) -> bool:
    for node in nodes:
        if culprit := step.trace.narrowed.get(node.op_type):
            raise UnsupportedStep(
                f"its input comes from {culprit}, which ONNX computes only in float32, "
                "and that can put a value across an edge. Replace either step, or fit "
                "and export the model on float32 data."
            )
    return any(node.op_type in _INEXACT or node.op_type in calls for node in nodes)


def _snap(given: Tensor, points: Any, ranges: Any) -> Tensor:
    x, reach = given.astype(np.float64), _REACH[given.dtype] * np.array(ranges, float)
    below = Intervals(x + reach, points).pick([np.r_[np.nan, p] for p in points])
    return ops.where(x - below <= reach, below, x).astype(given.dtype)
