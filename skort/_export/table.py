"""What flows between the steps of a model: columns of symbolic tensors."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache
from itertools import groupby
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from skort._export.frames import read_columns, take_rows
from skort._graph.tensor import Tensor, op
from skort._models.tabular.columns import is_missing


class UnsupportedStep(Exception):
    """A step has no ONNX form. The message gives the reason and the remedy."""


@dataclass(eq=False)
class Lineage:
    """Where a column comes from."""

    #: The names of the columns of `X` that it depends on.
    origins: tuple[str, ...] = ()
    #: The step that made it, unless it is a column of `X`.
    step: Any = None
    #: The column that this step made it from, if that is only one.
    parent: Column | None = None
    #: The precision in which it may differ from scikit-learn's, and through which step.
    error: float = 0.0
    culprit: Any = None
    #: Whether it comes from counts or flags, and so needs no guard.
    is_finite: bool = False

    @property
    def name(self) -> str:
        return ", ".join(self.origins[:4]) + (", ..." if self.origins[4:] else "")


UNTRACED = Lineage()


@dataclass(eq=False, slots=True)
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
    #: What a converter computed it from. By default that is all of the step's input.
    parents: tuple[Column, ...] = field(default=(), repr=False)
    #: Set when its step is converted.
    lineage: Lineage = field(default=UNTRACED, repr=False)

    def __eq__(self, other: object) -> bool:
        is_twin = isinstance(other, Column) and other.source is self.source
        return is_twin and other.index == self.index  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.source, self.index))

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
        return Table(self.columns, take_rows(self.sample, np.asarray(rows)))

    def read(self, groups: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
        """Return groups of the sample's columns, as matrices of text or float64."""
        zones = [column.time_zone for column in self.columns]
        vectors, result = read_columns(self.sample, zones), {}
        for name, positions in groups.items():
            if isinstance(vectors, np.ndarray):  # of numbers
                result[name] = vectors[list(positions)].T.astype(np.float64, copy=False)
                continue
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


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def as_text(value: Any) -> str:
    """Return the text that is fed for a value, such as an interval of `pandas.cut`."""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return str(value)


def text_fault(name: str, texts: Iterable[str]) -> str:
    """Say why a column's texts can't be in an export, if they can't."""
    try:
        for text in texts:
            text.encode()
    except UnicodeEncodeError:
        return (
            f"column {name!r} holds {reprlib.repr(text)}, which is not valid Unicode, "
            "as ONNX's text must be. Decode the data with its right encoding, or with "
            "errors='replace'."
        )
    return ""


def _held(values: np.ndarray, column: Column) -> np.ndarray:
    """Return a matrix of scikit-learn's values, as an export holds that column's."""
    if not column.is_text and values.dtype != object:
        return values.astype(np.float64)
    entries = values.ravel().tolist()
    filled: list[Any]
    if column.is_text:
        filled = [column.marker if is_missing(x) else as_text(x) for x in entries]
    else:  # an imputer may have filled in a text
        filled = [x if is_number(x) else np.nan for x in entries]
    return np.array(filled, object if column.is_text else float).reshape(values.shape)


def float_type(dtype: np.dtype) -> type:
    # Integers and bools are held as floats, which leaves room for NaN.
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def typed_as(sample: Any, columns: Sequence[Column]) -> Table:
    """Return a step's result, with numbers in the precision that scikit-learn gave."""
    sample = sample.tocsr() if sparse.issparse(sample) else sample
    vectors = read_columns(take_rows(sample, np.array([0])))
    if len(columns) != len(vectors):
        raise UnsupportedStep(
            f"it gives {len(vectors)} columns, and its export {len(columns)}. Replace "
            "it, or apply it outside the model."
        )

    @cache
    def cast(x: Tensor, dtype: np.dtype) -> Tensor:
        if x.dtype == bool or (x.dtype != object and dtype.kind in "biuf"):
            return as_type(x, float_type(dtype))
        return x

    as_type, typed = cache(Tensor.astype), []
    for column, vector in zip(columns, vectors):
        x = cast(column.source, vector.dtype)
        typed.append(column if x is column.source else replace(column, source=x))
    return Table(typed, sample)


def columns_of(x: Tensor, parents: Sequence[Column] = ()) -> list[Column]:
    """Return the columns of `x`. Each of `parents` gave as many of them, in order."""
    width = x.shape[1]
    assert isinstance(width, int)
    if not parents:
        return [Column(x, k) for k in range(width)]
    return [
        Column(x, k, parents=(parents[k * len(parents) // width],))
        for k in range(width)
    ]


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
