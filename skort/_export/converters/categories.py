"""Encoders of categories, which may be text, numbers or missing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from skort import ops
from skort._export import sparse
from skort._export.converters.intervals import Intervals
from skort._export.converters.strings import find_text
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    as_text,
    columns_of,
    is_number,
    join,
    text_fault,
)
from skort._graph.shapes import take
from skort._graph.tensor import Tensor, constant, op
from skort._models.tabular.columns import is_missing

# With more columns than this, looking up a row's one is faster than comparing.
_MANY_LEVELS = 64


def one_hot_encoder(step: Step, model: Any, table: Table) -> Sequence[Column]:
    columns = []
    for k, (column, categories) in enumerate(zip(table.columns, model.categories_)):
        infrequent = _is_infrequent(model, k)
        codes = _codes(infrequent)
        kept = np.unique(codes)
        if model.drop_idx_ is not None and model.drop_idx_[k] is not None:
            kept = kept[kept != codes[model.drop_idx_[k]]]
        if model.handle_unknown != "error":
            grouped = model.handle_unknown != "ignore" and infrequent.any()
            codes = np.append(codes, codes.max() if grouped else -1)
        places = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), -1)
        place = _encode(step, column, categories, places)
        if kept.size:
            columns += columns_of(_one_hot(place, len(kept)), [column])
    return columns


def ordinal_encoder(step: Step, model: Any, table: Table) -> Sequence[Column]:
    columns = []
    for k, (column, categories) in enumerate(zip(table.columns, model.categories_)):
        is_nan = np.array([is_missing(c) and c is not None for c in categories])
        codes = np.full(len(categories), model.encoded_missing_value, np.float64)
        codes[~is_nan] = _codes(_is_infrequent(model, k)[~is_nan])
        if model.handle_unknown != "error":
            codes = np.append(codes, model.unknown_value)
        columns += columns_of(_encode(step, column, categories, codes), [column])
    return columns


def target_encoder(step: Step, model: Any, table: Table) -> Sequence[Column]:
    means = np.atleast_1d(model.target_mean_)
    encodings = iter(model.encodings_)  # for each column, one for each class
    columns = []
    for column, categories in zip(table.columns, model.categories_):
        index = _find(step, column, categories)
        for mean in means:
            codes = np.append(next(encodings), mean).astype(np.float64)
            columns += columns_of(take(constant(codes), index), [column])
    return columns


def _one_hot(place: Tensor, width: int) -> Tensor:
    """A place of -1 gives a row of zeros."""
    if width <= _MANY_LEVELS:
        return place == np.arange(width)
    n_rows, place = op("Shape", place, end=1), op("Squeeze", place, [1])
    rows, is_set = op("Range", 0, op("Squeeze", n_rows), 1), place >= 0
    columns = ops.where(is_set, place, 0).astype(np.int64)
    return sparse.matrix(rows, columns, is_set.astype(float), n_rows, width)


def _encode(
    step: Step, column: Column, categories: np.ndarray, codes: np.ndarray
) -> Tensor:
    """Return each row's code. `codes` may end with one for unknown categories.

    If it doesn't, such a category fails the run, as it fails in scikit-learn.
    """
    index = _find(step, column, categories)
    code = take(constant(np.append(codes, np.nan)), index)
    if len(codes) == len(categories):
        # A guard on the NaN that it gets is the cheapest, unless NaN is a code.
        x = index == len(codes) if np.isnan(codes).any() else code
        step.refuse("known_categories", [column], x)
    return code


def _find(step: Step, column: Column, categories: np.ndarray) -> Tensor:
    """Return each row's position in `categories`, or their number if it is unknown."""
    x = join([column], column.source.dtype)
    unknown = len(categories)
    known = {c: k for k, c in enumerate(categories.tolist()) if not is_missing(c)}
    missing = unknown
    for k in sorted(set(range(unknown)).difference(known.values())):
        if column.missing_is_none in (None, categories[k] is None):
            missing = k
    if any(is_number(category) == column.is_text for category in known):
        raise UnsupportedStep(
            "a column holds numbers where it was fitted on text, or the reverse. Pass "
            "an X with the training data's types, and a value in each column."
        )
    if column.is_text:
        index = _find_string(x, known, column, missing, unknown)
    else:
        index = _find_number(x.astype(np.float64), known, missing, unknown)
    step.describe(column, levels=list(map(as_text, known) if column.is_text else known))
    return index


def _find_string(
    x: Tensor, known: dict[Any, int], column: Column, missing: int, unknown: int
) -> Tensor:
    texts, name = list(map(as_text, known)), column.lineage.name
    if fault := text_fault(name, texts):
        raise UnsupportedStep(fault)
    if column.marker in texts:
        raise UnsupportedStep(
            f"one of its categories is the text {column.marker!r}, which the export "
            "would read as a missing value. Pass an X that holds that category, and "
            "another string will stand for missing values."
        )
    if len(set(texts)) < len(texts):
        raise UnsupportedStep(
            f"two categories of column {name!r} are written alike. Convert that column "
            "to text."
        )
    places = dict(zip(texts, known.values()))
    for text, category in zip(texts, known):
        # pandas writes whole ends as floats if the column has a missing value.
        if type(category).__name__ == "Interval":
            whole = re.sub(r"\.0\b", "", text)
            floats = re.sub(r"(?<![.\d])\d+(?![.\d])", r"\g<0>.0", text)
            places |= dict.fromkeys([whole, floats], known[category])
    return find_text(x, [*places, column.marker], [*places.values(), missing], unknown)


def _find_number(
    x: Tensor, known: dict[Any, int], missing: int, unknown: int
) -> Tensor:
    keys, order = np.unique(np.array(list(known), np.float64), return_index=True)
    if len(keys) < len(known):
        raise UnsupportedStep(
            "its categories are integers too large to be told apart in float64. "
            "Convert that column to text."
        )
    intervals = Intervals(x, [keys])
    index = intervals.pick([np.r_[0, np.array([*known.values()])[order]]])
    is_known = intervals.pick([np.r_[np.nan, keys]]) == x
    otherwise = op("Where", op("IsNaN", x), missing, unknown)
    return op("Where", is_known, index.astype(np.int64), otherwise)


def _is_infrequent(model: Any, k: int) -> np.ndarray:
    categories = model.categories_[k]
    groups = getattr(model, "infrequent_categories_", None)
    if groups is None or groups[k] is None:
        return np.zeros(len(categories), dtype=bool)
    # Spelled out, so that NaN equals NaN.
    members = set(map(repr, groups[k]))
    return np.array([repr(category) in members for category in categories])


def _codes(infrequent: np.ndarray) -> np.ndarray:
    """Number the categories in order. The infrequent ones share the last number."""
    frequent = ~infrequent
    return np.where(frequent, np.cumsum(frequent) - 1, frequent.sum()).astype(np.int64)
