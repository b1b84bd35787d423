"""Learning how each column is encoded. The results are plain data, which is pickled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from skort._models.tabular.columns import DATES, MAX_EXACT, NOTHING, TEXT, RawColumn
from skort._models.tabular.levels import (
    FEW_LEVELS,
    FREQUENT,
    Levels,
    merge_spellings,
    spelled,
)
from skort._models.tabular.readings import Reading, reading_as

_BINS, _DATE_BINS = 12, 24
#: The bins of all the numbers together. A very wide table has none.
_MAX_BINS = 4096
#: The seconds in a day, a week and a year, and the bins of each.
_PERIODS = {86_400.0: 24, 604_800.0: 24, 31_556_952.0: 12}
#: A period is used if the dates span this much of it.
_MIN_SPAN = 0.9
#: A bin of the date itself spans this many of its longest period, or else the networks
#: learn the seasons from bins that never come again.
_PERIODS_PER_BIN = 3
#: Without this share of the values at each end, the others have some range. A value
#: that lies this many such ranges further out is an outlier.
_TAIL, _REACH = 0.02, 2.0
#: Fewer rows than this tell neither outliers nor identifiers.
_MIN_ROWS = 20
#: The most levels of a column that get an indicator each.
_MAX_INDICATORS = 64
#: The heights of an indicator among few levels and among more.
_INDICATOR, _SMALL_INDICATOR, _FEW_INDICATORS = 0.5, 0.3, 8
#: A level's mean targets count this many more rows, at the overall mean.
_PRIOR_ROWS = 10
#: More outputs than this are mixed at random into this many targets.
_MAX_TARGETS = 16
#: In an identifier this share of the rows have a value of their own. Only a value that
#: fills the second share of its rows, such as "none", is a level.
_SINGLE_SHARE, _FILLER_SHARE = 0.8, 0.05
_MAX_ORDERED_LEVELS = 256
#: A training row gets means from the other parts of the table, never from itself.
N_PARTS = 8


class Quantity(TypedDict):
    """A number: a column, or a date's place in a period."""

    column: int
    period: float | None
    #: Whether each ramp falls back to its start over the period. The networks then
    #: can't take growth for a season, which would begin anew each year.
    wraps: bool
    #: What stands for a missing value, and whether there was one.
    median: float
    has_missing: bool
    #: A power of two that keeps the squares in range. What follows is in this unit.
    unit: float
    #: The standardised value is of the range from `low` to `high`. A deviation of zero
    #: leaves it out.
    low: float
    high: float
    mean: float
    deviation: float
    #: The edges of the bins.
    edges: np.ndarray


class Category(TypedDict):
    column: int
    #: Texts or numbers, the most frequent first. None is a missing value.
    levels: list[Any]
    n_indicators: int
    #: What else encodes a level, such as its mean targets: (parts, levels + 1, values).
    #: The first part is for new rows, and the last level for unseen values.
    means: np.ndarray


class Encoding(TypedDict):
    readings: list[Reading]
    #: Why no quantity or category reads a column, by its position.
    ignored: dict[int, str]
    quantities: list[Quantity]
    categories: list[Category]
    #: What is taken from each encoded column, or None before that is known.
    centre: np.ndarray | None


class Targets(NamedTuple):
    """What the means of the levels are taken from."""

    #: (rows, outputs), or a vector of class numbers.
    y: np.ndarray
    weight: np.ndarray | None
    #: Each row's part, from 1 to `N_PARTS`.
    parts: np.ndarray

    def standardised(self) -> Iterator[np.ndarray]:
        y = self.y
        n_outputs = y.max() + 1 if y.ndim == 1 else y.shape[1]
        if n_outputs > _MAX_TARGETS:
            mixtures = np.random.default_rng(0).normal(size=(_MAX_TARGETS, n_outputs))
        else:
            mixtures = np.eye(n_outputs)
        for mixture in mixtures:
            target = mixture[y] if y.ndim == 1 else y @ mixture
            target -= np.average(target, weights=self.weight)
            yield target / (np.average(target**2, weights=self.weight) ** 0.5 or 1)


def learn_encoding(
    columns: Sequence[RawColumn],
    readings: Sequence[Reading],
    is_category: Sequence[bool],
    orders: Sequence[RawColumn | None],
    targets: Targets,
) -> Encoding:
    encoding = Encoding(
        readings=list(readings), ignored={}, quantities=[], categories=[], centre=None
    )
    is_category = [x or c.holds == TEXT for x, c in zip(is_category, columns)]
    n_bins = min(_MAX_BINS // (is_category.count(False) or 1), _BINS)
    for k, column in enumerate(columns):
        reason = "constant"
        if column.holds == NOTHING:
            reason = "empty"
        elif not is_category[k]:
            if quantities := list(filter(_varies, _quantities(k, column, n_bins))):
                encoding["quantities"] += quantities
                continue
        else:
            if any(isinstance(x, int) and abs(x) > MAX_EXACT for x in _ends(column)):
                texts, codes = column.distinct()
                column = RawColumn(column.name, TEXT, codes, texts)
                encoding["readings"][k] = reading_as(TEXT)
            values, codes = merge_spellings(column)
            if category := _category(k, values, codes, targets):
                is_text = column.holds == TEXT
                encoding["categories"].append(_ordered(category, orders[k], is_text))
                continue
            reason = "identifier" if len(values) > 1 else reason
        encoding["ignored"][k], encoding["readings"][k] = reason, reading_as(NOTHING)
    return encoding


def for_new_rows(encoding: Encoding) -> Encoding:
    """Return the encoding without what only the training rows need."""
    categories: list[Category] = [
        {**x, "means": x["means"][:1].copy()} for x in encoding["categories"]
    ]
    return {**encoding, "categories": categories}


def indicator_height(n_indicators: int) -> float:
    return _SMALL_INDICATOR if n_indicators > _FEW_INDICATORS else _INDICATOR


def _ends(column: RawColumn) -> list[Any]:
    return [column.values.min().item(), column.values.max().item()]


def _varies(quantity: Quantity) -> bool:
    return (
        len(quantity["edges"]) > 1
        or quantity["deviation"] > 0
        or quantity["has_missing"]
    )


def _quantities(k: int, column: RawColumn, n_bins: int) -> Iterator[Quantity]:
    values = column.values.astype(np.float64)
    has_missing = bool((is_missing := np.isnan(values)).any())
    if not len(values := np.sort(values[~is_missing])):
        return
    usual = _without_outliers(values := _finite(values))
    if column.holds != DATES:
        yield _quantity(k, values, usual, n_bins, has_missing)
        return
    span = usual[-1] - usual[0]
    periods = [period for period in _PERIODS if _MIN_SPAN * period <= span]
    n_bins = int(span / _PERIODS_PER_BIN / periods[-1]) if periods else _DATE_BINS
    date = _quantity(k, values, usual, min(max(n_bins, 1), _DATE_BINS), has_missing)
    yield date if n_bins > 1 else {**date, "deviation": 0.0}
    for period in periods:
        places = np.sort(usual % period)
        place = _quantity(k, places, places, _PERIODS[period], False)
        yield {**place, "period": period, "wraps": True, "deviation": 0.0}


def _finite(values: np.ndarray) -> np.ndarray:
    """Put the infinities of a sorted vector well beyond its other values."""
    if np.isfinite(values[[0, -1]]).all():
        return values
    finite = values[np.isfinite(values)].tolist() or [0.0]
    step = finite[-1] - finite[0] or abs(finite[0]) or 1.0
    return values.clip(*np.nan_to_num([finite[0] - step, finite[-1] + step]))


def _without_outliers(values: np.ndarray) -> np.ndarray:
    if len(values) < _MIN_ROWS:
        return values
    # The rows of a value that fills most of a column, such as 0, don't count.
    most = np.unique(values, return_counts=True)[1].max()
    n_tail = max(int(_TAIL * (len(values) - most)), 1)
    low, high = values[[n_tail, -1 - n_tail]].tolist()
    reach = _REACH * (high - low)
    return values[(low - reach <= values) & (values <= high + reach)]


def _quantity(
    k: int, values: np.ndarray, usual: np.ndarray, n_bins: int, has_missing: bool
) -> Quantity:
    """Take sorted `values`, and those that are no outliers. The rest get own bins."""
    unit = float(np.ldexp(0.5, np.frexp(np.abs(usual[[0, -1]]).max())[1]))
    median = float(values[(len(values) - 1) // 2])
    with np.errstate(under="ignore", over="ignore"):
        usual, ends = usual / unit, (values[[0, -1]] / unit).clip(-1e100, 1e100)
        edges = np.union1d(_edges(usual, max(n_bins, 1)), ends)
        is_graded = ((usual[0] < usual) & (usual < usual[-1])).any()
        return Quantity(
            column=k,
            period=None,
            wraps=False,
            median=median,
            has_missing=has_missing,
            unit=unit,
            low=float(usual[0]),
            high=float(usual[-1]),
            mean=float(usual.mean()),
            deviation=float(usual.std()) if is_graded else 0.0,
            edges=edges if n_bins or not is_graded else edges[:0],
        )


def _edges(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Return quantiles, of which no one value takes more than its bin's share."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= n_bins + 1:
        return distinct
    largest = -np.sort(-counts)[:n_bins]
    shares = (len(values) - largest.cumsum() + largest) / (n_bins - np.arange(n_bins))
    ends = np.minimum(counts, shares.min()).cumsum()
    places = np.floor(np.linspace(0, ends[-1] - 1, n_bins + 1))
    return distinct[ends.searchsorted(places, side="right")]


def _category(
    k: int, values: Sequence[Any], codes: np.ndarray, targets: Targets
) -> Category | None:
    counts = np.bincount(codes)
    present = counts[[x is not None for x in values]]
    least = 2.0 if len(values) <= FEW_LEVELS else FREQUENT
    if (n := present.sum()) >= _MIN_ROWS and (present == 1).sum() > _SINGLE_SHARE * n:
        least = max(FREQUENT, _FILLER_SHARE * len(codes))
    # Ties go by appearance, so that the spelling of the levels changes nothing.
    order = np.argsort(-counts, kind="stable")
    if len(values) < 2 or not len(order := order[counts[order] >= least]):
        return None
    means = np.zeros((1, len(order) + 1, 0), np.float32)
    if len(order) > FEW_LEVELS:
        numbers = np.full(len(values), len(order))
        numbers[order] = np.arange(len(order))
        means = _means(numbers[codes], len(order), targets)
    return Category(
        column=k,
        levels=[values[i] for i in order],
        n_indicators=min(len(order), _MAX_INDICATORS),
        means=means,
    )


def _means(numbers: np.ndarray, n_levels: int, targets: Targets) -> np.ndarray:
    weight = np.ones(len(numbers)) if targets.weight is None else targets.weight
    weight, shape = weight / weight.mean(), (N_PARTS + 1, n_levels + 1)
    cells = np.ravel_multi_index((targets.parts, numbers), shape)

    def outside_each_part(weights: np.ndarray) -> np.ndarray:
        sums = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        return sums.sum(axis=0) - sums

    counts = outside_each_part(weight) + _PRIOR_ROWS
    by_target = [
        (outside_each_part(target * weight) / counts).astype(np.float32)
        for target in targets.standardised()
    ]
    means = np.stack(by_target, axis=-1)
    means[:, -1] = 0
    return means


def _ordered(category: Category, order: RawColumn | None, is_text: bool) -> Category:
    """Add the levels of `order` that it lacks, each encoded between its neighbours."""
    if order is None or len(order.values) > _MAX_ORDERED_LEVELS:
        return category
    levels, means = category["levels"], category["means"]
    numbers = Levels(levels, is_text, folds=True)(order)
    met, unmet = (
        np.flatnonzero(x) for x in (numbers < len(levels), numbers == len(levels))
    )
    if not (len(met) and len(unmet)):
        return category
    n_indicators = category["n_indicators"]
    indicators = indicator_height(n_indicators) * np.eye(len(levels) + 1, n_indicators)
    table = np.dstack([np.tile(indicators, (len(means), 1, 1)), means])
    shares = np.array([np.interp(unmet, met, row) for row in np.eye(len(met))])
    between = shares.T @ table[:, numbers[met]]
    table = np.hstack([table[:, :-1], between, table[:, -1:]]).astype(np.float32)
    entries, codes = order.distinct()
    added = [(spelled if is_text else float)(entries[i]) for i in codes[unmet]]
    return {**category, "levels": levels + added, "n_indicators": 0, "means": table}
