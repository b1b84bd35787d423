"""Learning how each column is encoded. The results are plain data, which is pickled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from skort._models.tabular.columns import DATES, NOTHING, TEXT, Column

_BINS, _DATE_BINS = 12, 24
#: The seconds in a day, a week and a year.
_PERIODS = (86_400.0, 604_800.0, 31_556_952.0)
#: The most levels of a column that get an indicator each.
_MAX_INDICATORS = 64
#: With more levels than this, a column also gives each level's mean targets.
_MANY_LEVELS = 16
#: Those means count this many more rows, at the overall mean.
_PRIOR_ROWS = 10
#: A training row gets means from the other parts of the table, never from itself.
N_PARTS = 8


class Quantity(TypedDict):
    """A number: a column, or a date's place in a period."""

    column: int
    period: float | None
    #: What stands for a missing value, and whether there was one.
    median: float
    has_missing: bool
    #: A power of two that keeps the squares in range. What follows is in this unit.
    unit: float
    #: The edges of the bins, from the least value to the greatest.
    edges: np.ndarray
    mean: float
    deviation: float


class Category(TypedDict):
    column: int
    #: Texts or numbers, the most frequent first. None is a missing value.
    levels: list[Any]
    n_indicators: int
    #: (parts, levels + 1, targets). The first part is for new rows, and the last level
    #: for unseen values.
    means: np.ndarray


class Encoding(TypedDict):
    #: What each column held. Those that no quantity or category reads are ignored.
    holds: list[str]
    quantities: list[Quantity]
    categories: list[Category]
    #: What is taken from each encoded column, or None before that is known.
    centre: np.ndarray | None


class Targets(NamedTuple):
    """What the means of the levels are taken from."""

    #: Standardised, (rows, targets).
    values: np.ndarray
    weight: np.ndarray | None
    #: Each row's part, from 1 to `N_PARTS`.
    parts: np.ndarray


def learn_encoding(
    columns: Sequence[Column], is_category: Sequence[bool], targets: Targets
) -> Encoding:
    quantities, categories = [], []
    for k, column in enumerate(columns):
        if column.holds == TEXT or (is_category[k] and column.holds != NOTHING):
            categories.append(_category(k, column, targets))
        elif column.holds != NOTHING:
            quantities += _quantities(k, column)
    return Encoding(
        holds=[column.holds for column in columns],
        quantities=[x for x in quantities if len(x["edges"]) > 1 or x["has_missing"]],
        categories=[x for x in categories if x["levels"]],
        centre=None,
    )


def for_new_rows(encoding: Encoding) -> Encoding:
    """Return the encoding without what only the training rows need."""
    categories: list[Category] = [
        {**x, "means": x["means"][:1].copy()} for x in encoding["categories"]
    ]
    return {**encoding, "categories": categories}


def distinct_values(column: Column) -> tuple[Sequence[Any], np.ndarray]:
    """Return a column's values, with None for missing, and each row's place there."""
    if column.holds == TEXT:
        return column.texts, column.values
    values, codes = np.unique(column.values.astype(np.float64), return_inverse=True)
    return [None if x != x else x for x in values.tolist()], codes


def _quantities(k: int, column: Column) -> list[Quantity]:
    values = column.values.astype(np.float64)
    has_missing = bool(np.isnan(values).any())
    if not len(values := values[np.isfinite(values)]):
        return []
    if column.holds != DATES:
        return [_quantity(k, values, None, has_missing, _BINS)]
    periods = [period for period in _PERIODS if period <= np.ptp(values)]
    return [
        _quantity(k, values, None, has_missing, _DATE_BINS),
        *(_quantity(k, values % x, x, False, _DATE_BINS) for x in periods),
    ]


def _quantity(
    k: int, values: np.ndarray, period: float | None, has_missing: bool, n_bins: int
) -> Quantity:
    edges = np.quantile(values, np.linspace(0, 1, n_bins + 1), method="lower")
    unit = float(np.ldexp(0.5, np.frexp(np.abs(edges).max())[1]))
    with np.errstate(under="ignore"):
        values = values / unit
        return Quantity(
            column=k,
            period=period,
            median=float(edges[n_bins // 2]),
            has_missing=has_missing,
            unit=unit,
            edges=np.unique(edges / unit),
            mean=float(values.mean()),
            deviation=float(values.std()),
        )


def _category(k: int, column: Column, targets: Targets) -> Category:
    values, codes = distinct_values(column)
    counts = np.bincount(codes)
    # Ties go by appearance, so that the spelling of the levels changes nothing.
    order = np.argsort(-counts, kind="stable")
    order = order[(counts[order] > 1) & (len(values) > 1)]
    n_indicators = min(int((counts[order] > 2).sum()), _MAX_INDICATORS)
    means = np.zeros((1, len(order) + 1, 0), np.float32)
    if len(order) <= _MANY_LEVELS:
        n_indicators = len(order)
    else:
        numbers = np.full(len(values), len(order))
        numbers[order] = np.arange(len(order))
        means = _means(numbers[codes], len(order), targets)
    levels = [values[i] for i in order]
    return Category(column=k, levels=levels, n_indicators=n_indicators, means=means)


def _means(numbers: np.ndarray, n_levels: int, targets: Targets) -> np.ndarray:
    values, weight, parts = targets
    if weight is None:
        weight = np.ones(len(values))
    else:
        values, weight = values - np.average(values, 0, weight), weight / weight.mean()
    shape = N_PARTS + 1, n_levels + 1
    cells = np.ravel_multi_index((parts, numbers), shape)

    def outside_each_part(weights: np.ndarray) -> np.ndarray:
        sums = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        return sums.sum(axis=0) - sums

    counts = outside_each_part(weight) + _PRIOR_ROWS
    means = np.empty((*shape, values.shape[1]), np.float32)
    for i, target in enumerate(values.T):
        means[..., i] = outside_each_part(target * weight) / counts
    means[:, -1] = 0
    return means
