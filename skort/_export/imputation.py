"""`SimpleImputer`, on numbers in their own precision and on text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skort._export.categories import find_text
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    columns_of,
    is_missing,
    join,
    numbers,
)
from skort._graph.tensor import Tensor, constant, op


def simple_imputer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    fills = model.statistics_
    if fills.dtype == object:
        filled, masks = [], []
        for column, fill in zip(table.columns, fills):
            result, mask = _fill_objects(column, model.missing_values, fill)
            filled.append(replace(column, source=result, index=0))
            masks.append(Column(mask))
    else:
        x = numbers(table.columns)
        mask = _equals(x, model.missing_values)
        filled = columns_of(op("Where", mask, constant(fills, x.dtype), x))
        masks = columns_of(mask)
    columns = [
        column
        for column, fill in zip(filled, fills)
        if model.keep_empty_features or fill is None or not is_missing(fill)
    ]
    if model.add_indicator and model.indicator_.features_.size:
        flags = [masks[k] for k in model.indicator_.features_]
        columns += columns_of(join(flags, np.float32))
    return columns


def _fill_objects(column: Column, missing: Any, fill: Any) -> tuple[Tensor, Tensor]:
    """Return one column of an array of objects with its gaps filled, and their mask."""
    x = join([column], column.source.dtype)
    if is_missing(missing):
        # None matches None, NaN matches NaN, and pandas.NA matches both.
        applies = str(missing) == "<NA>" or column.missing_is_none in (
            None,
            missing is None,
        )
        missing = column.marker if column.is_text else np.nan
    else:
        applies = isinstance(missing, str) == column.is_text
    if column.is_text:
        mask = find_text(x, [str(missing)], [int(applies)], 0).astype(bool)
    else:
        mask = _equals(x, missing) if applies else x < -np.inf
    if is_missing(fill) or isinstance(fill, str) != column.is_text:
        # Such a value can't be among the categories of an encoder, which refuses mixed
        # columns. The gap that stays is as unknown to it.
        return x, mask
    return op("Where", mask, constant([fill], x.dtype), x), mask


def _equals(x: Tensor, missing: Any) -> Tensor:
    return op("IsNaN", x) if is_missing(missing) else x == missing
