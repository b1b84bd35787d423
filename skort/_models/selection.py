"""Finding the columns that a user names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


def column_positions(
    key: Any, n_columns: int, names: Sequence[Any] | None, subject: str
) -> list[int]:
    """Take names, positions, a mask or a slice, as `ColumnTransformer` does."""
    known = {name: i for i, name in enumerate(() if names is None else names)}

    def position(item: Any) -> Any:
        if not isinstance(item, str):
            return item
        if names is None:
            raise ValueError(
                f"{subject} holds names, so X must be a dataframe with them."
            )
        if item not in known:
            raise ValueError(f"{subject} names {item!r}, which is no column of X.")
        return known[item]

    index: Any
    if isinstance(key, slice):  # a slice of names includes its end
        stop = position(key.stop) + 1 if isinstance(key.stop, str) else key.stop
        index = slice(position(key.start), stop, key.step)
    else:
        index = [position(item) for item in np.array(key, object).flat]
    try:
        return np.arange(n_columns)[index].tolist()
    except (IndexError, TypeError):
        raise ValueError(
            f"{subject} must be positions, names, a slice or a mask of the "
            f"{n_columns} columns of X. Got {key!r}."
        ) from None
