"""Scalers and other formulas of numbers.

The scalers round exactly as scikit-learn's do, so that a later step's bin edges and
thresholds fall between the same values.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from skort import ops
from skort._export.converters.ufuncs import expm1, log1p, maximum, minimum
from skort._export.step import Step
from skort._export.table import Column, Table, columns_of, numbers
from skort._graph.guards import FINITE_NUMBERS
from skort._graph.tensor import Tensor, op


def standard_scaler(step: Step, model: Any, table: Table) -> Sequence[Column]:
    x = numbers(table.columns)
    if model.with_mean:
        x = x - model.mean_
    if model.with_std:
        is_sparse = sparse.issparse(table.sample)
        x = (
            _in_place(operator.mul, x, 1 / model.scale_)
            if is_sparse
            else x / model.scale_
        )
    return columns_of(x, table.columns)


def robust_scaler(step: Step, model: Any, table: Table) -> Sequence[Column]:
    x, is_sparse = numbers(table.columns), sparse.issparse(table.sample)
    if model.with_centering and not is_sparse:
        x = _in_place(operator.sub, x, model.center_)
    if model.with_scaling:
        x = _divide(x, model.scale_, is_sparse)
    return columns_of(x, table.columns)


def min_max_scaler(step: Step, model: Any, table: Table) -> Sequence[Column]:
    for column, *ends in zip(table.columns, model.data_min_, model.data_max_):
        step.describe(column, range=ends)
    x = _in_place(operator.mul, numbers(table.columns), model.scale_)
    x = _in_place(operator.add, x, model.min_)
    return columns_of(
        _clip(x, *model.feature_range) if model.clip else x, table.columns
    )


def max_abs_scaler(step: Step, model: Any, table: Table) -> Sequence[Column]:
    x = _divide(numbers(table.columns), model.scale_, sparse.issparse(table.sample))
    return columns_of(_clip(x, -1, 1) if model.clip else x, table.columns)


def binarizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    """A value equal to the threshold gives 0."""
    x = numbers(table.columns)
    return columns_of(
        x.astype(np.result_type(x.dtype, model.threshold)) > model.threshold,
        table.columns,
    )


def normalizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return columns_of(normalize(numbers(table.columns), model.norm))


def normalize(x: Tensor, norm: str) -> Tensor:
    """Scale each row to length 1. A row of zeros stays as it is."""
    if norm == "l2":
        size = ops.sqrt(ops.sum(x * x, axis=1, keepdims=True))
    elif norm == "l1":
        size = ops.sum(ops.abs(x), axis=1, keepdims=True)
    else:
        size = op("ReduceMax", ops.abs(x), [1], keepdims=1)
    eps = np.finfo(np.float32).eps if x.dtype == np.float32 else np.finfo(float).eps
    return x / ops.where(size < 10 * float(eps), 1, size)


def power_transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    given = numbers(table.columns)
    x, power = given.astype(np.float64), model.lambdas_.astype(np.float64)
    if model.method == "box-cox":
        step.refuse("positive_numbers", table.columns, x <= 0)
        y = _box_cox(ops.log(x), power)
    else:
        size = log1p(abs(x))
        y = ops.where(x < 0, -_box_cox(size, 2 - power), _box_cox(size, power))
    result = Table(columns_of(y.astype(given.dtype), table.columns), table.sample)
    if model.standardize:
        # The scaler refuses an overflow, which may come before the division.
        factor = ops.where(x < 0, *(abs(p).clip(1) for p in (2 - power, power)))
        is_too_large = abs(y * factor) > float(np.finfo(given.dtype.name).max)
        step.refuse(FINITE_NUMBERS, table.columns, is_too_large)
        return standard_scaler(step, model._scaler, result)
    return result.columns


def polynomial_features(step: Step, model: Any, table: Table) -> Sequence[Column]:
    # Each term is a product of equally many columns, of which the first holds ones.
    x = op("Pad", numbers(table.columns), [0, 1, 0, 0], 1.0)
    degrees = model.powers_.sum(axis=1)
    counts = np.c_[max(1, degrees.max()) - degrees, model.powers_]
    factors = np.array([np.repeat(np.arange(len(row)), row) for row in counts])
    y = reduce(operator.mul, (op("Gather", x, k, axis=1) for k in factors.T[::-1]))
    return [
        Column(y, k, parents=tuple(table.columns[j - 1] for j in row if j))
        for k, row in enumerate(factors.tolist())
    ]


def _box_cox(log_x: Tensor, power: np.ndarray) -> Tensor:
    # At a power this small, the formula is the logarithm that it tends to.
    power = np.where(power == 0, 2.0**-100, power)
    return expm1(power * log_x) / power


def _in_place(function: Callable[..., Tensor], x: Tensor, y: np.ndarray) -> Tensor:
    """Compute as numpy's ``x += y`` does: in the wider type, and round to that of x."""
    return function(x.astype(np.result_type(x.dtype, y)), y).astype(x.dtype)


def _divide(x: Tensor, scale: np.ndarray, is_sparse: bool) -> Tensor:
    if is_sparse:
        return _in_place(operator.mul, x, 1 / scale)
    return _in_place(operator.truediv, x, scale)


def _clip(x: Tensor, low: float, high: float) -> Tensor:
    return minimum(maximum(x, low), high)
