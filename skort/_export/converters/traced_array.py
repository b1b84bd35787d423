"""What a user's function gets in place of an array or a frame, to record it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from skort import ops
from skort._export.converters.ufuncs import FORMULAS
from skort._export.table import Column, numbers
from skort._graph.tensor import Tensor, constant

_ARRANGING = (np.column_stack, np.concatenate, np.hstack, np.stack)
_METHODS = ("clip", "copy", "ravel", "reshape", "round")


class TracedArray(NDArrayOperatorsMixin):
    """Stands for any number of rows. Raises TypeError for what it cannot record.

    `row` is an array of one row whose entries are Columns, so that numpy itself does
    the indexing, stacking and broadcasting. `names` are those of a frame's columns.
    """

    def __init__(self, row: np.ndarray, names: Sequence[Any] | None = None) -> None:
        if np.shape(row)[:1] != (1,) or row.ndim > 2:
            raise TypeError("it rearranges the rows")
        self.row, self.names = row, names

    @classmethod
    def of(cls, columns: Sequence[Column], ndim: int, names: Any = None) -> TracedArray:
        return cls(np.array([columns] if ndim == 2 else columns, object), names)

    @property
    def columns(self) -> list[Column]:
        return list(self.row.flat)

    @property
    def shape(self) -> tuple[int, ...]:
        return (-1, *self.row.shape[1:])

    @property
    def values(self) -> TracedArray:
        return TracedArray(self.row)

    iloc = values

    def to_numpy(self) -> TracedArray:
        return self.values

    def to_frame(self) -> TracedArray:
        return self.reshape(-1, 1)

    def reshape(self, *shape: Any) -> TracedArray:
        return TracedArray(self.row.reshape(*shape))

    def ravel(self) -> TracedArray:
        return self.reshape(-1)

    def copy(self) -> TracedArray:
        return TracedArray(self.row.copy(), self.names)

    def astype(self, dtype: Any) -> TracedArray:
        if dtype in (str, "str") and all(column.is_text for column in self.columns):
            return self  # each value is fed as its text
        formula = FORMULAS[np.trunc if np.dtype(dtype).kind in "iu" else np.positive]
        return _entrywise(formula, [self], np.dtype(dtype))

    def clip(self, low: Any = None, high: Any = None, **named: Any) -> TracedArray:
        result: Any = self
        for ufunc, bound, keys in [
            (np.maximum, low, ("min", "a_min", "lower")),
            (np.minimum, high, ("max", "a_max", "upper")),
        ]:
            bound = next((named[key] for key in keys if key in named), bound)
            result = result if bound is None else ufunc(result, bound)
        return result

    def round(self, decimals: int = 0) -> Any:
        scale = 10.0 ** abs(decimals)
        if decimals < 0:
            return np.rint(self / scale) * scale
        return np.rint(self * scale) / scale

    def __getitem__(self, key: Any) -> TracedArray:
        names = key if self.names and isinstance(key, list) else None
        return TracedArray(self.row[self._index(key)], names)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(value, TracedArray):
            raise TypeError("it assigns a constant")
        if self.names and isinstance(key, str) and key not in self.names:
            self.row, self.names = np.c_[self.row, value.row], [*self.names, key]
        self.row[self._index(key)] = value.row

    def _index(self, key: Any) -> tuple[Any, ...]:
        if self.names and isinstance(key, list):
            return slice(None), [self.names.index(name) for name in key]
        if self.names and isinstance(key, str | int):
            return slice(None), self.names.index(key)
        rows = key[0] if isinstance(key, tuple) else key
        if rows is Ellipsis or (isinstance(rows, slice) and rows == slice(None)):
            return key
        raise TypeError("it selects rows")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **others: Any
    ) -> TracedArray:
        if method != "__call__" or others or ufunc not in FORMULAS:
            raise TypeError(
                f"it calls {ufunc.__name__}.{method}".removesuffix(".__call__")
            )
        dtype = ufunc(*map(_specimen, inputs)).dtype
        result = _entrywise(FORMULAS[ufunc], inputs, dtype)
        for target in out:  # as in `x += 1`
            target.row[...] = result.row
        return out[0] if out else result

    def __array_function__(
        self, function: Any, types: Any, args: Any, kwargs: Any
    ) -> TracedArray:
        if function is np.where:
            condition, a, b = args
            return _entrywise(
                lambda *x: ops.where(x[0] != 0, *x[1:]),
                [condition, a, b],
                np.result_type(_specimen(a), _specimen(b)),
            )
        if function in _ARRANGING:
            return TracedArray(function([x.row for x in args[0]], *args[1:], **kwargs))
        if function.__name__ in _METHODS:
            return getattr(args[0], function.__name__)(*args[1:], **kwargs)
        raise TypeError(f"it calls {function.__name__}")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"it uses .{name}")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("it converts its input to an array")

    def __bool__(self) -> NoReturn:
        raise TypeError("it branches on a value, where np.where would do")


def _specimen(x: Any) -> Any:
    """Return something of the type of `x`, from which numpy derives a result's type."""
    if isinstance(x, TracedArray):
        return np.ones(1, np.result_type(*{c.source.dtype for c in x.columns}))
    return x if np.isscalar(x) else np.asarray(x)


def _entrywise(
    formula: Callable[..., Tensor], inputs: Sequence[Any], dtype: np.dtype
) -> TracedArray:
    """Apply a float64 formula, with its operands and result rounded as numpy's are."""
    traced = [x for x in inputs if isinstance(x, TracedArray)]
    shape = np.broadcast_shapes(
        *(np.shape(x.row if isinstance(x, TracedArray) else x) for x in inputs)
    )
    if shape[0] != 1 or any(x.row.ndim != len(shape) for x in traced):
        raise TypeError("it combines different rows")
    common = _held_as(np.result_type(*map(_specimen, inputs)))
    operands = [
        numbers(x.columns, common)
        if isinstance(x, TracedArray)
        else constant(x, common)
        for x in inputs
    ]
    result = formula(*(x.astype(np.float64) for x in operands)).astype(_held_as(dtype))
    names = next((x.names for x in traced if x.row.shape == shape), None)
    rows = [np.broadcast_to(x.row, shape).flat for x in traced]
    columns = [Column(result, k, parents=each) for k, each in enumerate(zip(*rows))]
    return TracedArray.of(columns, len(shape), names)


def _held_as(dtype: np.dtype) -> Any:
    return dtype if dtype in (np.bool_, np.float32) else np.float64
