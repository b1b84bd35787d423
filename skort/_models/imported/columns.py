"""Which columns of `X` go to which input of a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from skort._graph.tensor import ROWS, Tensor, TensorType, apply, op, placeholder
from skort._models.selection import column_positions

#: The input that marks padding with 0, as tokenizers name it.
MASK = "attention_mask"


class Feed(NamedTuple):
    """An input of the model: the columns that fill it, and the shape of one row."""

    name: str
    columns: tuple[int, ...] | range
    row_shape: tuple[int, ...]
    dtype: str

    def take(self, X: Tensor) -> Tensor:
        columns = self.columns
        if len(columns) != X.shape[1] or tuple(columns) != tuple(range(len(columns))):
            if isinstance(columns, range):
                X = op("Slice", X, [columns.start], [columns.stop], [1])
            else:
                X = op("Gather", X, columns, axis=1)
        X = X.astype(self.dtype)
        return X if len(self.row_shape) == 1 else reshape_rows(X, self.row_shape)


def reshape_rows(x: Tensor, row_shape: tuple[int, ...]) -> Tensor:
    types: list[TensorType] = [(x.dtype, (ROWS, *row_shape))]
    return apply("Reshape", [x, [-1, *row_shape]], {}, types=types)[0]


def consecutive_feeds(
    rows: Iterable[tuple[str, tuple[int, ...], str]],
) -> tuple[Feed, ...]:
    """Lay out tensors, by name, shape of a row and type, as the columns of a table."""
    feeds, end = [], 0
    for name, shape, dtype in rows:
        start, end = end, end + prod(shape)
        feeds.append(Feed(name, range(start, end), shape, dtype))
    return tuple(feeds)


def placeholders_for(feeds: Sequence[Feed]) -> dict[str, Tensor]:
    return {x.name: placeholder(x.name, x.dtype, (ROWS, *x.row_shape)) for x in feeds}


def table_dtype(feeds: Sequence[Feed]) -> np.dtype:
    """Return the type of a table that holds all these inputs."""
    if all(feed.dtype in ("float16", "float32") for feed in feeds):
        return np.dtype(np.float32)
    is_exact = all(
        isinstance(feed.columns, range) and feed.dtype.startswith("int")
        for feed in feeds
    )
    # float32 would round large integers, and hide small fractions.
    return np.dtype(np.int64 if is_exact else np.float64)


def assign_columns(
    inputs: Mapping[str, Tensor],
    mapping: Mapping[str, Any] | None,
    n_features: int,
    feature_names: Sequence[str] | None,
) -> tuple[Feed, ...]:
    """Resolve an estimator's `inputs` parameter against the model's inputs."""
    if mapping is None and len(inputs) == 1:
        mapping = dict.fromkeys(inputs, slice(None))
    if not inputs:
        raise ValueError("The model has no input to feed X to.")
    if mapping is None or set(mapping) != set(inputs):
        raise ValueError(
            f"The model has the inputs {list(inputs)}. Pass inputs={{name: columns}} "
            "with the columns of X for each of them, or pass X as a dict of arrays. "
            f"Got {mapping and list(mapping)}."
        )
    feeds = []
    for name, x in inputs.items():
        if x.dtype.kind not in "biuf":
            raise ValueError(f"The model's input {name!r} must hold numbers.")
        columns = tuple(
            column_positions(
                mapping[name], n_features, feature_names, f"inputs[{name!r}]"
            )
        )
        feeds.append(Feed(name, columns, _row_shape(x, len(columns)), x.dtype.name))
    return tuple(feeds)


def _row_shape(x: Tensor, n_columns: int) -> tuple[int, ...]:
    if x.known_shape is None:
        return (n_columns,)
    if x.ndim == 0:
        raise ValueError(f"The model's input {x.name!r} is a scalar, with no rows.")
    fixed = [size for size in x.shape[1:] if isinstance(size, int)]
    n_open, size = x.ndim - 1 - len(fixed), prod(fixed)
    if n_open > 1:
        raise ValueError(
            f"Rows of X can't be reshaped to the model's input {x.name!r}, of shape "
            f"{x.shape}. Export the model with at most one open size after the batch."
        )
    if not n_columns or not size or (n_columns % size if n_open else n_columns != size):
        raise ValueError(
            f"X has {n_columns} features for the model's input {x.name!r}, of shape "
            f"{x.shape}, which is expecting {'a multiple of ' * n_open}{size} features."
        )
    return tuple(n if isinstance(n, int) else n_columns // size for n in x.shape[1:])
