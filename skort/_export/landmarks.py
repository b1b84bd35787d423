"""The values at which a fitted step changes its behaviour, column by column."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import preprocessing
from sklearn.feature_extraction.text import CountVectorizer

from skort._export.tree_nodes import Tree, trees_in
from skort._models.tabular.columns import is_missing

if TYPE_CHECKING:
    from skort._export.step import Step

_MAX_TERMS = 4096
ENCODERS = (
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.TargetEncoder,
)
#: Text of the kinds on which tokenizers and changes of case disagree.
TEXTS = (
    "",
    " ",
    "tea tea tea",
    "Café CRÈME, cafe\u0301 Straße",
    "  two  spaces,\ta tab\nand a\u00a0hard one ",
    "İSTANBUL ΟΔΟΣ Москва",
    "東京タワー हिन्दी مرحبا",
    "don't_stop 3.14 x² 🙂 .*[a-z]+",
)


def landmarks(step: Step, max_rows: int) -> Iterator[tuple[str, Mapping[int, Any]]]:
    """Yield kinds of value that `fit` made special, and each column's values."""
    model, columns = step.estimator, step.table.columns
    if isinstance(model, ENCODERS):
        known = [[c for c in each if not is_missing(c)] for each in model.categories_]
        yield "a known category", dict(enumerate(known))
    if isinstance(model, CountVectorizer):
        yield "words of its vocabulary", {0: _documents(model)}
    if not is_missing(marker := getattr(model, "missing_values", None)):
        kind = isinstance(marker, str)
        yield (
            repr(marker),
            {k: [marker] for k, c in enumerate(columns) if c.is_text == kind},
        )
    edges = _edges(model, len(columns))
    if trees := trees_in(model):
        start = step.table.read({"X": range(len(columns))})["X"][0]
        edges = _at_splits(trees, start, max_rows)
    sides = {k: _both_sides(x, columns[k].source.dtype) for k, x in enumerate(edges)}
    yield "a value at a threshold, knot or bin edge", sides


def _edges(model: Any, width: int) -> Any:
    if isinstance(model, preprocessing.KBinsDiscretizer):
        return [edges[np.isfinite(edges)] for edges in model.bin_edges_]
    if isinstance(model, preprocessing.QuantileTransformer):
        return map(np.unique, model.quantiles_.T)
    if isinstance(model, preprocessing.SplineTransformer):
        return [spline.t for spline in model.bsplines_]
    if isinstance(model, preprocessing.MinMaxScaler):
        return np.c_[model.data_min_, model.data_max_]
    if isinstance(model, preprocessing.Binarizer):
        return np.full((width, 1), model.threshold)
    return []


def _both_sides(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return each value and its neighbours, in its own type and in float32."""
    with np.errstate(over="ignore"):
        rounded = x.astype(dtype), x.astype(np.float32)
    near = [np.nextafter(y, side) for y in rounded for side in (-np.inf, np.inf)]
    return np.concatenate([rounded[0], *near])


def _at_splits(trees: Sequence[Tree], start: np.ndarray, max_rows: int) -> np.ndarray:
    """Return, by column, rows that reach a split and lie on its threshold."""
    rows: list[np.ndarray] = []
    # Breadth first, so that in a large forest the splits nearest the roots are taken.
    reached = [(tree, 0, start) for tree in trees]
    for tree, node, row in reached:
        if tree.left[node] <= 0 or len(rows) >= max_rows:
            continue
        feature, threshold = tree.feature[node], tree.threshold[node]
        if np.isinf(threshold):  # it splits off the missing values
            reached.append((tree, tree.left[node], row))
            continue
        clear = 4 * np.spacing(np.float32(abs(threshold)))
        at, below, above = np.tile(row, (3, 1))
        at[feature], below[feature], above[feature] = (
            threshold + np.r_[0, -clear, clear]
        )
        rows.append(at)
        reached += [(tree, tree.left[node], below), (tree, tree.right[node], above)]
    return np.transpose(rows)


def _documents(vectorizer: Any) -> list[str]:
    """Return a text of the vocabulary's terms, written in several ways."""
    terms = list(vectorizer.vocabulary_)
    text = " ".join(terms[:: math.ceil(len(terms) / _MAX_TERMS)])
    stop_word = min(vectorizer.get_stop_words() or ["a"])
    return [
        text + 2 * f" {text[: len(text) // 2]}",  # equal counts would cancel in a norm
        text.upper(),
        text.title().replace(" ", ", \u00a0\n"),
        text.replace(" ", f" {stop_word} "),
    ]
