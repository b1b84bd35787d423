"""Scalers whose skl2onnx converters are wrong on rows that a sample often lacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort import ops
from skort._export import foreign
from skort._export.step import Step
from skort._export.table import Column, Table, columns_of, numbers
from skort._graph.tensor import op


def binarizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    """A value equal to the threshold gives 0."""
    x = numbers(table.columns)
    return columns_of((x > float(model.threshold)).astype(x.dtype))


def max_abs_scaler(step: Step, model: Any, table: Table) -> Sequence[Column]:
    """With `clip`, values beyond the training data's stop at 1. Gaps stay gaps."""
    x = numbers(table.columns)
    x = x / model.scale_.astype(x.dtype)
    return columns_of(ops.where(ops.abs(x) > 1, ops.sign(x), x) if model.clip else x)


def normalizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    """A row of zeros stays as it is, and the "max" norm ignores signs."""
    x = numbers(table.columns)
    if model.norm == "l2":
        norm = ops.sqrt(ops.sum(ops.square(x), axis=1, keepdims=True))
    elif model.norm == "l1":
        norm = ops.sum(ops.abs(x), axis=1, keepdims=True)
    else:
        norm = op("ReduceMax", ops.abs(x), [1], keepdims=1)
    eps = np.finfo(np.float32).eps if x.dtype == np.float32 else np.finfo(float).eps
    return columns_of(x / ops.where(norm < 10 * float(eps), 1, norm))


def power_transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    """Gaps stay gaps."""
    result = numbers(foreign.transformer(step, model, table))
    x = numbers(table.columns)
    return columns_of(ops.where(op("IsNaN", x), x, result))
