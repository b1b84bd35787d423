"""What flows between the steps of a model: columns of symbolic tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import _safe_indexing

from skort._export.frames import read_columns
from skort._graph.tensor import Tensor, op


class UnsupportedStep(Exception):
    """A step has no ONNX form. The message gives the reason and the remedy."""


@dataclass(frozen=True)
class Column:
    """One column of a matrix, which holds floats or text."""

    source: Tensor
    index: int = 0
    #: The string that stands for a missing value in text. In numbers NaN does.
    marker: str = "nan"
    #: Whether scikit-learn sees a missing value as None and not NaN, if that is known.
    missing_is_none: bool | None = False
    #: The input that it comes from, if it is still that input's column.
    name: str = ""
    #: Why it can't be an input. That matters only if a step reads it.
    fault: str = ""
    #: Whether it holds dates or durations, as seconds, for a tabular model.
    is_time: bool = False
    #: The zone by whose clock its dates are fed.
    time_zone: str | None = None

    def __eq__(self, other: object) -> bool:
        # From Python 3.13, the generated method would trace `==` of the sources.
        is_twin = isinstance(other, Column) and other.source is self.source
        return is_twin and vars(other) == vars(self)

    @property
    def is_text(self) -> bool:
        return self.source.dtype == object


@dataclass(frozen=True)
class Table:
    """The input of a step: its columns, and a few rows as scikit-learn passes them."""

    columns: Sequence[Column]
    sample: Any

    @property
    def n_rows(self) -> int:
        return np.shape(self.sample)[0]

    def take(self, rows: Any) -> Table:
        return Table(self.columns, _safe_indexing(self.sample, np.asarray(rows)))

    def read(self, groups: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
        """Return groups of the sample's columns, as matrices of text or float64."""
        vectors, result = read_columns(self.sample), {}
        for name, positions in groups.items():
            runs = [
                list(run)
                for _, run in groupby(positions, lambda k: id(self.columns[k].source))
            ]
            result[name] = np.hstack(
                [
                    _held(np.transpose([vectors[k] for k in run]), self.columns[run[0]])
                    for run in runs
                ]
            )
        return result


def is_missing(value: Any) -> bool:
    """Tell None, NaN, NaT and pandas.NA from values."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "NaT", "<NA>")


def _held(values: np.ndarray, column: Column) -> np.ndarray:
    """Return a matrix of scikit-learn's values, as an export holds that column's."""
    if not column.is_text and values.dtype != object:
        return values.astype(np.float64)
    missing = column.marker if column.is_text else np.nan
    filled = [missing if is_missing(x) else x for x in values.ravel().tolist()]
    return np.array(filled, object if column.is_text else float).reshape(values.shape)


def float_type(dtype: np.dtype) -> type:
    # Integers and bools are held as floats, which leaves room for NaN.
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def typed_as(sample: Any, columns: Sequence[Column]) -> Table:
    """Return a step's result, with numbers in the precision that scikit-learn gave."""
    sample = sample.tocsr() if sparse.issparse(sample) else sample
    vectors = read_columns(_safe_indexing(sample, [0]))
    if len(columns) != len(vectors):
        raise UnsupportedStep(
            f"it gives {len(vectors)} columns, and its export {len(columns)}. Replace "
            "it, or apply it outside the model."
        )
    cast = cache(Tensor.astype)
    typed = []
    for column, vector in zip(columns, vectors):
        x = column.source
        if x.dtype == bool or (x.dtype != object and vector.dtype.kind in "biuf"):
            x = cast(x, float_type(vector.dtype))
        typed.append(column if x is column.source else replace(column, source=x))
    return Table(typed, sample)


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
