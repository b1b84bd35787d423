"""Users' functions, in a `FunctionTransformer` or to undo a transformed target."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)

from skort._export.converters.traced_array import TracedArray
from skort._export.frames import column_names, read_columns
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    columns_of,
    join,
    numbers,
)
from skort._graph.tensor import Tensor

_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)


def function_transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    if model.func is None:
        return table.columns
    # An export is fed bools as floats, on which `+`, `&` and `~` mean other things.
    head = table.take([0]).sample
    columns = [
        Column(join([column], bool), parents=(column,))
        if vector.dtype == bool
        else column
        for column, vector in zip(table.columns, read_columns(head))
    ]
    names = None if model.validate else column_names(head)
    x = TracedArray.of(columns, len(head.shape), names)
    return _call(model.func, x, model.kw_args)


def inverse_transform(transformer: Any, y: Tensor) -> Tensor:
    """Return a float64 target in its own units."""
    if isinstance(transformer, FrozenEstimator):
        return inverse_transform(transformer.estimator, y)
    if isinstance(transformer, Pipeline):
        for _, member in reversed(transformer.steps):
            y = y if member in (None, "passthrough") else inverse_transform(member, y)
        return y
    if isinstance(transformer, FunctionTransformer):
        if transformer.inverse_func is None:
            return y
        x = TracedArray.of(columns_of(y), 2)
        columns = _call(transformer.inverse_func, x, transformer.inv_kw_args)
        return numbers(columns, np.float64)
    if isinstance(transformer, _SCALERS):
        # Two points give the straight line.
        points = np.repeat([[0.0], [1.0]], transformer.n_features_in_, axis=1)
        at_zero, at_one = np.asarray(transformer.inverse_transform(points))
        return y * (at_one - at_zero) + at_zero
    raise UnsupportedStep(
        f"the inverse of its {type(transformer).__name__} has no ONNX form. Transform "
        f"the target with one of {', '.join(scaler.__name__ for scaler in _SCALERS)}, "
        "or with func=np.log1p and inverse_func=np.expm1."
    )


def _call(
    function: Callable[..., Any], x: TracedArray, keywords: Mapping[str, Any] | None
) -> list[Column]:
    try:
        result = function(x, **(keywords or {}))
        if not isinstance(result, TracedArray):
            raise TypeError(f"it returns a {type(result).__name__}")
    except UnsupportedStep:
        raise
    except Exception as error:
        raise UnsupportedStep(
            f"the function {getattr(function, '__name__', function)} has no ONNX form "
            f"({error}). Write it with arithmetic, numpy's entrywise functions, clip, "
            "where, column indexing and np.column_stack, or apply it outside the model."
        ) from error
    return result.columns
