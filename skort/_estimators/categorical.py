"""The parameter `categorical_features`."""

from __future__ import annotations

from typing import Any

import numpy as np

from skort._models.tabular.columns import RawTable


def declared_categories(features: Any, table: RawTable) -> list[bool]:
    """Return whether each column is declared to hold categories. Text needn't be."""
    names, n = table.names, table.shape[1]
    if isinstance(features, str):
        return list(map(table.is_categorical, range(n)))
    chosen = np.asarray([] if features is None else features)
    if not chosen.size:
        return [False] * n
    if chosen.dtype.kind == "b" and chosen.shape == (n,):
        return chosen.tolist()
    if chosen.ndim == 1 and chosen.dtype.kind in "OU":
        if unknown := [name for name in chosen.tolist() if name not in names]:
            raise ValueError(
                f"categorical_features names {unknown[0]!r}, which is no column of X."
            )
        return [name in chosen.tolist() for name in names]
    if chosen.ndim == 1 and chosen.dtype.kind in "iu" and set(chosen) <= set(range(n)):
        return [k in chosen for k in range(n)]
    raise ValueError(
        "categorical_features must hold column names, positions from 0 to "
        f"{n - 1}, or a bool for each of the {n} columns. Got {features!r}."
    )
