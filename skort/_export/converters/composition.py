"""Transformers that arrange other transformers, or select columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skort._export.frames import column_names
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    columns_of,
    numbers,
)
from skort._models.selection import column_positions
from skort._sklearn_private import _safe_indexing


@dataclass
class Weight:
    """One of `transformer_weights`, as a step."""

    factor: float

    def transform(self, X: Any) -> Any:
        return X * self.factor


def weight(step: Step, model: Weight, table: Table) -> Sequence[Column]:
    return columns_of(numbers(table.columns) * model.factor, table.columns)


def chain(step: Step, members: Sequence[tuple[str, Any]], table: Table) -> Table:
    """Apply the named transformers of a Pipeline in turn."""
    for name, member in members:
        if member not in (None, "passthrough"):
            table = step.child(name, member, table).transform()
    return table


def pipeline(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return chain(step, model.steps, table).columns


def frozen(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return step.child(None, model.estimator, table).transform().columns


def selector(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return [table.columns[k] for k in model.get_support(indices=True)]


def feature_union(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return [
        column
        for name, member in model.transformer_list
        if member != "drop"
        for column in _branch(step, name, member, table)
    ]


def column_transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    columns: list[Column] = []
    for name, member, key in model.transformers_:
        if member == "drop" or not (positions := _positions(model, key, table)):
            continue
        # A single name or position gives the transformer a vector.
        selection = positions[0] if np.isscalar(key) else positions
        part = Table(
            [table.columns[position] for position in positions],
            _safe_indexing(table.sample, selection, axis=1),
        )
        columns += _branch(step, name, member, part)
    return columns


def _branch(step: Step, name: str, member: Any, table: Table) -> Sequence[Column]:
    members = [(name, member)]
    factor = (step.estimator.transformer_weights or {}).get(name)
    if factor is not None:
        members.append((name, Weight(factor)))
    return chain(step, members, table).columns


def _positions(model: Any, key: Any, table: Table) -> list[int]:
    """Return where, in `table`, are the columns that `key` selected in `fit`."""
    fitted = list(getattr(model, "feature_names_in_", []))
    positions = column_positions(key, model.n_features_in_, fitted, "A selection")
    if fitted and (names := column_names(table.sample)):
        return [names.index(fitted[k]) for k in positions]
    return positions
