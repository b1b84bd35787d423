"""Transformers that cut each column into intervals: bins, quantiles and splines.

They compute in float64, as scikit-learn does whatever the type of its input.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from skort import ops
from skort._export.converters import ufuncs
from skort._export.converters.intervals import Intervals, interpolate, polynomial
from skort._export.step import Step
from skort._export.table import Column, Table, columns_of, numbers
from skort._graph.guards import FINITE_NUMBERS
from skort._graph.tensor import Tensor, constant, op

# How near to 0 and 1 scikit-learn lets a quantile come, if the output is normal.
_TAIL = 1e-7


def bins(step: Step, model: Any, table: Table) -> Sequence[Column]:
    x = numbers(table.columns, model.dtype).astype(np.float64)
    for column, edges in zip(table.columns, model.bin_edges_):
        step.describe(column, range=edges[[0, -1]])
    # A nearly constant column may be left with no bin, and gets the code 0.
    codes = [np.arange(max(n_bins, 1)) for n_bins in model.n_bins_]
    code = Intervals(x, [edges[1:-1] for edges in model.bin_edges_]).pick(codes)
    if model.encode == "ordinal":
        return columns_of(code, table.columns)
    owners = np.repeat(np.arange(len(codes)), list(map(len, codes)))
    return columns_of(op("Gather", code, owners, axis=1) == np.concatenate(codes))


def quantiles(step: Step, model: Any, table: Table) -> Sequence[Column]:
    given = numbers(table.columns)
    x, points = given.astype(np.float64), model.quantiles_.T.astype(np.float64)
    for column, ends in zip(table.columns, points[:, [0, -1]]):
        step.describe(column, range=ends)
    ranks = np.broadcast_to(model.references_, points.shape)
    # A value that several quantiles share gets the middle of their ranks.
    highest = interpolate(x, list(points), list(ranks))
    lowest = -interpolate(-x, list(-points[:, ::-1]), list(-ranks[:, ::-1]))
    is_normal = model.output_distribution == "normal"
    if is_normal:
        is_first = (given - _TAIL).astype(np.float64) < points[:, 0]
        is_last = (given + _TAIL).astype(np.float64) > points[:, -1]
    else:
        is_first, is_last = x == points[:, 0], x == points[:, -1]
    y = ops.where(is_first, 0, ops.where(is_last, 1, 0.5 * (highest + lowest)))
    if is_normal:
        y = _normal_quantile(y.astype(given.dtype).astype(np.float64))
    if sparse.issparse(table.sample):
        if not model.ignore_implicit_zeros:
            step.refuse("no_negative_numbers", table.columns, x < 0)
        y = ops.where(x == 0, 0, y)
    return columns_of(y, table.columns)


def _normal_quantile(p: Tensor) -> Tensor:
    """Return the inverse of the normal distribution function. ONNX has none."""
    # It is nearly linear in t = sqrt(-2 log p), so one polynomial is exact to 1e-13.
    series = np.polynomial.Chebyshev.interpolate(
        lambda t: special.ndtri_exp(-(t**2) / 2),
        32,
        domain=np.sqrt(-2 * np.log([0.5, _TAIL])),
    )
    offset, scale = series.mapparms()
    tail = ufuncs.maximum(ops.where(p > 0.5, 1 - p, p), _TAIL - np.spacing(1))
    t = offset + scale * ops.sqrt(-2 * ops.log(tail))
    z = polynomial(t, list(np.polynomial.chebyshev.cheb2poly(series.coef)))
    return ops.where(p == 0.5, 0, ops.where(p > 0.5, -z, z))


def splines(step: Step, model: Any, table: Table) -> Sequence[Column]:
    x, degree = numbers(table.columns, np.float64), model.degree
    knots = np.array([s.t[degree : len(s.t) - degree] for s in model.bsplines_])
    first, last = knots[:, 0], knots[:, -1]
    for column, *ends in zip(table.columns, first, last):
        step.describe(column, range=ends)
    step.refuse(FINITE_NUMBERS, table.columns, op("IsInf", x))
    if hasattr(model, "_unique_knot_mask"):  # from 1.10, a constant column gives zeros
        x = ops.where(constant(model._unique_knot_mask), np.nan, x)
    is_missing = op("Unsqueeze", op("IsNaN", x), [2])
    if model.extrapolation == "periodic":
        turned = first + ufuncs.remainder(x - first, last - first)
        x = ops.where(op("IsNaN", turned), 0, turned)  # a constant column has no period
    elif model.extrapolation == "error":
        step.refuse("within_knots", table.columns, (x < first) | (x > last))
    # The last knot is an interval by itself: it is inside, but has no piece above it.
    before, beyond = np.nextafter(first, -np.inf), np.nextafter(last, np.inf)
    intervals = Intervals(x, list(np.c_[knots, beyond]))
    is_continued = model.extrapolation in ("continue", "periodic")
    starts = np.c_[before, knots, beyond] if is_continued else np.c_[first, knots, last]
    series = [_taylor(model, *both) for both in zip(model.bsplines_, starts)]
    y = polynomial(
        op("Unsqueeze", x - intervals.pick(list(starts)), [2]),
        [intervals.pick(terms) for terms in zip(*series)],
    )
    y = ops.where(is_missing, 0, y)
    if not model.include_bias:
        y = op("Slice", y, [0], [-1], [2])
    return columns_of(op("Flatten", y), table.columns)


def _taylor(model: Any, spline: Any, starts: np.ndarray) -> np.ndarray:
    """Return the coefficients by power, interval and basis function."""
    # From 1.10, a periodic spline is NaN where rounding turns `x` past the last knot.
    powers, goes_on = range(model.degree + 1), spline.extrapolate is True
    series = np.array([spline(starts, k, goes_on) / math.factorial(k) for k in powers])
    if model.extrapolation in ("constant", "linear"):
        # Outside, only the first terms of the outermost basis functions go on.
        is_linear = model.extrapolation == "linear"
        n_functions = model.degree + (is_linear and model.degree <= 1)
        series[1 + is_linear :, [0, -1]] = 0
        series[:, 0, n_functions:] = series[:, -1, : -n_functions or None] = 0
    return series
