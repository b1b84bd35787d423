"""`SimpleImputer` and `MissingIndicator`, on numbers and on text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skort._export.converters.strings import find_text
from skort._export.step import Step
from skort._export.table import (
    UNTRACED,
    Column,
    Table,
    UnsupportedStep,
    as_text,
    columns_of,
    is_number,
    join,
    numbers,
    text_fault,
)
from skort._graph.tensor import Tensor, constant, op
from skort._models.tabular.columns import is_missing


def simple_imputer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    fills = model.statistics_
    if fills.dtype == object:
        filled = [
            _fill_objects(column, model.missing_values, fill)
            for column, fill in zip(table.columns, fills)
        ]
    else:
        x = numbers(table.columns)
        mask = equals(x, model.missing_values)
        filled = columns_of(
            op("Where", mask, constant(fills, x.dtype), x), table.columns
        )
    columns = [
        column
        for column, fill in zip(filled, fills)
        if model.keep_empty_features or fill is None or not is_missing(fill)
    ]
    if model.add_indicator:
        columns += indicators(model.indicator_, table, fills.dtype == object)
    return columns


def missing_indicator(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return indicators(model, table, any(column.is_text for column in table.columns))


def indicators(model: Any, table: Table, of_objects: bool = False) -> list[Column]:
    """Return the columns of a `MissingIndicator`."""
    columns = [table.columns[k] for k in model.features_]
    if of_objects or not columns:
        return [
            Column(_find_objects(column, model.missing_values)) for column in columns
        ]
    return columns_of(equals(numbers(columns), model.missing_values))


def equals(x: Tensor, missing: Any) -> Tensor:
    return op("IsNaN", x) if is_missing(missing) else x == missing


def _fill_objects(column: Column, missing: Any, fill: Any) -> Column:
    """Return one column of an array of objects, with `fill` in place of `missing`."""
    if is_missing(fill) or is_number(fill) == column.is_text:
        # Such a value can't be among the categories of an encoder, which refuses mixed
        # columns. The missing value that stays is as unknown to it.
        return column
    x = join([column], column.source.dtype)
    fill = as_text(fill) if column.is_text else fill
    if column.is_text and (fault := text_fault(column.lineage.name, [fill])):
        raise UnsupportedStep(fault)
    filled = op("Where", _find_objects(column, missing), constant([fill], x.dtype), x)
    return replace(column, source=filled, index=0, parents=(column,), lineage=UNTRACED)


def _find_objects(column: Column, missing: Any) -> Tensor:
    """Tell where one column of an array of objects holds `missing`."""
    x = join([column], column.source.dtype)
    if is_missing(missing):
        # None matches None, NaN matches NaN, and pandas.NA matches both.
        is_same_kind = column.missing_is_none in (None, missing is None)
        applies = str(missing) == "<NA>" or is_same_kind
        missing = column.marker if column.is_text else np.nan
    else:
        applies = is_number(missing) != column.is_text
    if column.is_text:
        return find_text(x, [as_text(missing)], [int(applies)], 0).astype(bool)
    return equals(x, missing) if applies else x < -np.inf
