"""`X` as arrays of any rank, one for each input of a model."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from skort._engines.tables import cast
from skort._graph.tensor import TensorType
from skort._models.imported.columns import MASK, Feed, consecutive_feeds, table_dtype

#: The name of an array that was given without one.
UNNAMED = ""


class Arrays:
    """Arrays with the same rows, by name.

    Once `arrange` has given them feeds, they can be read as one table. As with a sparse
    matrix, only the rows of one call are made dense at a time.
    """

    def __init__(
        self, by_name: Mapping[str, np.ndarray], feeds: tuple[Feed, ...] = ()
    ) -> None:
        self.by_name, self.feeds = by_name, feeds
        arrays = list(by_name.values())
        self.shape = len(arrays[0]), sum(prod(x.shape[1:]) for x in arrays)
        self.dtype = np.result_type(*arrays)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Arrays:
        return Arrays({name: x[rows] for name, x in self.by_name.items()}, self.feeds)

    def toarray(self) -> np.ndarray:
        dtype = table_dtype(self.feeds)
        parts = [cast(x, dtype).reshape(len(x), -1) for x in self.by_name.values()]
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def arrange(X: Arrays, inputs: Mapping[str, TensorType]) -> Arrays:
    """Return the arrays that the model takes, in its order, or say what is wrong."""
    given = X.by_name
    if UNNAMED in given and len(inputs) == 1:
        given = dict.fromkeys(inputs, given[UNNAMED])
    if not inputs or not given.keys() >= inputs.keys():
        found = "one array" if UNNAMED in given else list(given)
        raise ValueError(
            f"The model has the inputs {list(inputs)}, so X must be a dict with an "
            f"array for each of them. Got {found}."
        )
    arrays = {name: _shaped(name, given[name], *kind) for name, kind in inputs.items()}
    if MASK in arrays:
        _check_mask(arrays, inputs)
    rows = ((name, x.shape[1:], inputs[name][0].name) for name, x in arrays.items())
    return Arrays(arrays, consecutive_feeds(rows))


def _check_mask(
    arrays: Mapping[str, np.ndarray], inputs: Mapping[str, TensorType]
) -> None:
    """Refuse a mask that is not as long as its sequences. It might be broadcast."""
    declared, found = (inputs[MASK][1] or ())[1:2], arrays[MASK].shape
    if not declared or not isinstance(declared[0], str):
        return
    for name, (_, shape) in inputs.items():
        if shape and shape[1:2] == declared and arrays[name].shape[1] != found[1]:
            raise ValueError(
                f"X needs an entry of {MASK!r} for each position of {name!r}, but "
                f"their shapes are {found} and {arrays[name].shape}."
            )


def _shaped(name: str, array: np.ndarray, dtype: np.dtype, shape: Any) -> np.ndarray:
    if dtype.kind not in "biuf":
        raise ValueError(f"The model's input {name!r} must hold numbers.")
    if shape is None:
        return array
    if {array.shape[1:], shape[1:]} == {(), (1,)}:
        return array.reshape(len(array), *shape[1:])
    if array.ndim != len(shape) or any(
        isinstance(size, int) and size not in (found, -1)
        for size, found in zip(shape[1:], array.shape[1:])
    ):
        raise ValueError(
            f"X has the shape {array.shape} for the model's input {name!r}, whose "
            f"shape is {shape}."
        )
    return array
