"""What flows between the steps of a model: columns of symbolic tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import DTypeLike

from skort._graph.tensor import Tensor, op


class UnsupportedStep(Exception):
    """A step has no ONNX form. The message gives the reason and the remedy."""


@dataclass(frozen=True)
class Column:
    """One column of a matrix, which holds floats or text."""

    source: Tensor
    index: int = 0
    #: The string that stands for a gap in text. In numbers NaN does.
    marker: str = "nan"
    #: Whether scikit-learn sees a gap here as None, which it tells from NaN, if known.
    missing_is_none: bool | None = False
    #: The input that it comes from, if it is still that input's column.
    name: str = ""
    #: Why it can't be an input. That matters only if a step reads it.
    fault: str = ""

    @property
    def is_text(self) -> bool:
        return self.source.dtype == object


@dataclass(frozen=True)
class Table:
    """The input of a step: its columns, and a few rows as scikit-learn passes them."""

    columns: Sequence[Column]
    sample: Any


def on_a_copy(method: Callable[[Any], Any], X: Any) -> Any:
    """Return `method(X)`. A step with `copy=False` would overwrite `X` itself."""
    return method(copy.deepcopy(X))


def is_missing(value: Any) -> bool:
    """Tell None, NaN and pandas.NA from values."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>")


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a frame's columns, and None for anything else."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def columns_of(x: Tensor) -> list[Column]:
    width = x.shape[1]
    assert isinstance(width, int)
    return [Column(x, index) for index in range(width)]


def join(columns: Iterable[Column], dtype: DTypeLike) -> Tensor:
    """Return the columns as one matrix."""
    parts = []
    for _, run in groupby(columns, lambda column: id(column.source)):
        first, *others = run
        if first.fault:
            raise UnsupportedStep(first.fault)
        part, indices = first.source, [c.index for c in (first, *others)]
        if len(indices) != part.shape[1] or indices != list(range(len(indices))):
            part = op("Gather", part, indices, axis=1)
        parts.append(part.astype(dtype))
    return parts[0] if len(parts) == 1 else op("Concat", *parts, axis=1)


def numbers(columns: Sequence[Column], dtype: DTypeLike | None = None) -> Tensor:
    """Return the columns as a matrix of floats, by default of their widest type."""
    if any(column.is_text for column in columns):
        raise UnsupportedStep(
            "it takes numbers and is given text. Put an encoder before it, or convert "
            "the columns of X to numbers."
        )
    return join(columns, dtype or np.result_type(*{c.source.dtype for c in columns}))
