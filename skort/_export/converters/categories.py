"""Encoders of categories, which may be text, numbers or missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._export.converters.strings import find_text
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    columns_of,
    is_missing,
    join,
)
from skort._graph.tensor import Tensor, apply, constant, op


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
        if kept.size:
            code = _encode(column, categories, codes)
            columns += columns_of(code == kept)
    return columns


def ordinal_encoder(step: Step, model: Any, table: Table) -> Sequence[Column]:
    columns = []
    for k, (column, categories) in enumerate(zip(table.columns, model.categories_)):
        is_nan = np.array([is_missing(c) and c is not None for c in categories])
        codes = np.full(len(categories), model.encoded_missing_value, np.float64)
        codes[~is_nan] = _codes(_is_infrequent(model, k)[~is_nan])
        if model.handle_unknown != "error":
            codes = np.append(codes, model.unknown_value)
        columns += columns_of(_encode(column, categories, codes))
    return columns


def target_encoder(step: Step, model: Any, table: Table) -> Sequence[Column]:
    means = np.atleast_1d(model.target_mean_)
    encodings = iter(model.encodings_)  # for each column, one for each class
    columns = []
    for column, categories in zip(table.columns, model.categories_):
        for mean in means:
            codes = np.append(next(encodings), mean).astype(np.float64)
            columns += columns_of(_encode(column, categories, codes))
    return columns


def _encode(column: Column, categories: np.ndarray, codes: np.ndarray) -> Tensor:
    """Return each row's code. `codes` may end with one for unknown categories.

    If it doesn't, an unknown category is out of bounds and fails the run, as it fails
    scikit-learn's `transform`.
    """
    x = join([column], column.source.dtype)
    unknown = len(categories)
    known = {c: k for k, c in enumerate(categories.tolist()) if not is_missing(c)}
    missing = unknown
    for k, category in enumerate(categories):
        if is_missing(category) and column.missing_is_none in (None, category is None):
            missing = k
    if any(isinstance(category, str) != column.is_text for category in known):
        raise UnsupportedStep(
            "a column holds numbers where it was fitted on text, or the reverse. Pass "
            "an X with the training data's types, and a value in each column."
        )
    if column.is_text:
        index = _find_string(x, known, column.marker, missing, unknown)
    else:
        index = _find_number(x.astype(np.float64), known, missing, unknown)
    name = f"known_categories/{column.name}"  # onnxruntime's error shows it
    return apply("Gather", [constant(codes), index], {}, name=name)[0]


def _find_string(
    x: Tensor, known: dict[Any, int], marker: str, missing: int, unknown: int
) -> Tensor:
    if marker in known:
        raise UnsupportedStep(
            f"one of its categories is the text {marker!r}, which the export "
            "would read as a missing value. Pass an X that holds that category, and "
            "another string will stand for missing values."
        )
    return find_text(x, [*known, marker], [*known.values(), missing], unknown)


def _find_number(
    x: Tensor, known: dict[Any, int], missing: int, unknown: int
) -> Tensor:
    keys = np.array(list(known), dtype=np.float64)
    if len(np.unique(keys)) < len(keys):
        raise UnsupportedStep(
            "its categories are integers too large to be told apart in float64. "
            "Convert that column to text."
        )
    is_nan = op("IsNaN", x)
    # The first match wins, and the last candidate matches every number.
    matches = op("Concat", x == keys, is_nan, ~is_nan, axis=1)
    first = op("ArgMax", matches.astype(np.float32), axis=1)
    return op("Gather", [*known.values(), missing, unknown], first)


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
