"""The parameter `categorical_features`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._models.tabular.columns import Column


def declared_categories(features: Any, columns: Sequence[Column]) -> list[bool]:
    """Return whether each column is declared to hold categories. Text needn't be."""
    if isinstance(features, str):
        return [column.is_categorical for column in columns]
    chosen = np.asarray([] if features is None else features)
    names, n = [column.name for column in columns], len(columns)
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
