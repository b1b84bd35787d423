"""Functions of single values: `FunctionTransformer`, and undoing a scaled target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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

from skort import ops
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    columns_of,
    numbers,
)
from skort._graph.tensor import Tensor

_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
_FUNCTIONS: dict[Any, Callable[[Tensor], Tensor]] = {
    np.abs: ops.abs,
    np.exp: ops.exp,
    np.expm1: lambda x: ops.exp(x) - 1,
    np.log: ops.log,
    np.log1p: lambda x: ops.log(1 + x),
    np.sqrt: ops.sqrt,
    np.square: ops.square,
}


def function_transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    if model.func is None:
        return table.columns
    function = _traceable(model.func)
    return columns_of(function(numbers(table.columns, np.float64)))


def inverse_transform(transformer: Any, y: Tensor) -> Tensor:
    """Return a float64 target in its own units."""
    if isinstance(transformer, FrozenEstimator):
        return inverse_transform(transformer.estimator, y)
    if isinstance(transformer, Pipeline):
        for _, member in reversed(transformer.steps):
            y = y if member in (None, "passthrough") else inverse_transform(member, y)
        return y
    if isinstance(transformer, FunctionTransformer):
        function = transformer.inverse_func
        return y if function is None else _traceable(function)(y)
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


def _traceable(function: Any) -> Callable[[Tensor], Tensor]:
    if not isinstance(function, np.ufunc) or function not in _FUNCTIONS:
        raise UnsupportedStep(
            f"the function {getattr(function, '__name__', function)} has no ONNX form. "
            f"Use one of numpy's {', '.join(f.__name__ for f in _FUNCTIONS)}, or apply "
            "it outside the model."
        )
    return _FUNCTIONS[function]
