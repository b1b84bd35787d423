"""The graph that encodes a table, for training, for `predict` and in exports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skort import ops
from skort._graph.serialize import to_model
from skort._graph.shapes import take
from skort._graph.tensor import ROWS, Tensor, constant, op, placeholder
from skort._models.tabular.columns import NOTHING, TEXT, Column, RawTable
from skort._models.tabular.features import (
    Category,
    Encoding,
    Quantity,
    distinct_values,
)
from skort._models.tabular.suspects import check_unseen_text
from skort._runtime.session import Session

#: The heights of a bin's ramp, and of an indicator among few levels and among more.
_RAMP, _INDICATOR, _SMALL_INDICATOR, _FEW_LEVELS = 0.4, 0.5, 0.3, 8
#: The encoded values that one run makes. Few enough to stay in the cache.
_RUN_VALUES = 1 << 16
_CENTRE_ROWS = 10_000


def encode(
    encoding: Encoding, numbers: Tensor, levels: Tensor, part: Tensor | None = None
) -> Tensor:
    """Return the float32 matrix that the networks read.

    `numbers` is float64, with a column for each quantity. `levels` is int64, with a
    column for each category. Only training rows have a `part`.
    """
    # Blocks are transposed, since onnxruntime gathers rows far faster than columns.
    numbers, levels = (op("Transpose", x) for x in (numbers, levels))
    blocks = [
        *_quantity_blocks(encoding["quantities"], numbers),
        *_category_blocks(encoding["categories"], levels, part),
    ]
    if not blocks:  # no column varies, and the networks learn a constant
        blocks = [op("IsNaN", numbers).astype(np.float32) * 0]
    encoded = op("Transpose", op("Concat", *blocks, axis=0))
    return encoded if encoding["centre"] is None else encoded - encoding["centre"]


def _quantity_blocks(quantities: Sequence[Quantity], x: Tensor) -> Iterator[Tensor]:
    def field(name: str) -> np.ndarray:
        return _upright([dict(quantity)[name] for quantity in quantities])

    if not quantities:
        return
    if lacking := [k for k, q in enumerate(quantities) if q["has_missing"]]:
        yield op("IsNaN", _take(x, lacking)).astype(np.float32)
    if (is_periodic := ~np.isnan(field("period"))).any():
        period = np.nan_to_num(field("period"), nan=1)
        place = x - period * op("Floor", x / period)
        x = ops.where(constant(is_periodic), place, x)
    x = ops.where(op("IsNaN", x), field("median"), x) / field("unit")

    edges = [quantity["edges"] for quantity in quantities]
    if smooth := [k for k, each in enumerate(edges) if len(each) > 2]:
        low, high = (_upright([edges[k][end] for k in smooth]) for end in (0, -1))
        z = ops.clip(_take(x, smooth), low, high) - field("mean")[smooth]
        z = (z / field("deviation")[smooth]).astype(np.float32)
        yield z / ops.sqrt(1 + z * z / 9)
    if bins := [(k, *ends) for k, each in enumerate(edges) for ends in pairwise(each)]:
        sources, starts, ends = zip(*bins)
        low, high = _upright(starts), _upright(ends)
        ramps = ((_take(x, sources) - low) / (high - low)).astype(np.float32)
        height = _upright([_RAMP if len(edges[k]) > 2 else 1 for k in sources])
        yield ops.clip(ramps, 0, 1) * height


def _category_blocks(
    categories: Sequence[Category], levels: Tensor, part: Tensor | None
) -> Iterator[Tensor]:
    sizes = np.array([category["n_indicators"] for category in categories], int)
    if sizes.any():
        sources = np.arange(len(sizes)).repeat(sizes)
        wanted = _upright(np.concatenate([np.arange(size) for size in sizes]))
        height = np.where(sizes[sources] > _FEW_LEVELS, _SMALL_INDICATOR, _INDICATOR)
        matches = _take(levels.astype(np.float32), sources) == wanted
        yield matches.astype(np.float32) * _upright(height)
    for k, category in enumerate(categories):
        _, n_levels, n_targets = (means := category["means"]).shape
        if n_targets:
            cell = (
                take(levels, k) if part is None else take(levels, k) + n_levels * part
            )
            table = constant(means.reshape(-1, n_targets), name="means")
            yield op("Transpose", take(table, cell))


def _take(x: Tensor, rows: Any) -> Tensor:
    return take(x, constant(rows, np.int64))


def _upright(values: Any) -> np.ndarray:
    return np.array(values, np.float64)[:, None]


class Rows(NamedTuple):
    """A table as `encode` takes it, in vectors that may still be the user's own."""

    numbers: Sequence[np.ndarray]
    levels: Sequence[np.ndarray]
    n_rows: int
    parts: np.ndarray | None = None


class Encoder:
    """Runs `encode` on chosen rows of a table."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.encoding,)

    @property
    def width(self) -> int:
        centre = self.encoding["centre"]
        assert centre is not None
        return len(centre)

    def centred(self, table: Rows) -> Encoder:
        """Return an encoder whose columns have a mean of zero on `table`."""
        rows = np.arange(0, table.n_rows, table.n_rows // _CENTRE_ROWS + 1)
        total: Any = sum(x.sum(0, np.float64) for x in self._runs(table, rows, 256))
        centre = (total / len(rows)).astype(np.float32)
        return Encoder({**self.encoding, "centre": centre})

    def rows_of(self, table: RawTable, parts: np.ndarray | None = None) -> Rows:
        """Pick the columns that count, and number the levels. New rows lack `parts`."""
        numbers = [self._column(table, x).values for x in self.encoding["quantities"]]
        levels = [
            _numbered(self._column(table, category), known, is_new=parts is None)
            for category, known in zip(self.encoding["categories"], self._level_numbers)
        ]
        return Rows(numbers, levels, table.shape[0], parts)

    def __call__(self, table: Rows, rows: np.ndarray) -> np.ndarray:
        size = _RUN_VALUES // self.width + 16
        encoded = np.empty((len(rows), self.width), np.float32)
        for i, part in enumerate(self._runs(table, rows, size)):
            encoded[i * size : (i + 1) * size] = part
        return encoded

    def _runs(self, table: Rows, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        for start in range(0, len(rows), size):
            chosen = rows[start : start + size]
            parts = [] if table.parts is None else [table.parts]
            feeds = {
                "numbers": _matrix(table.numbers, chosen, np.float64),
                "levels": _matrix(table.levels, chosen, np.int64),
                "part": _matrix(parts, chosen, np.int64).ravel(),
            }
            yield self._session.run(feeds)[0]

    def _column(self, table: RawTable, feature: Quantity | Category) -> Column:
        column = table.columns[feature["column"]]
        held = self.encoding["holds"][feature["column"]]
        if column.holds not in (held, NOTHING):
            example = next((f", such as {x!r}" for x in column.texts if x), "")
            raise ValueError(
                f"Column {column.name!r} of X holds {column.holds}{example}, but it "
                f"held {held} in fit. Read it as it was read then."
            )
        return column

    @cached_property
    def _level_numbers(self) -> list[dict[Any, int]]:
        return [
            {level: i for i, level in enumerate(category["levels"])}
            for category in self.encoding["categories"]
        ]

    @cached_property
    def _session(self) -> Session:
        encoding = self.encoding
        widths = [len(encoding["quantities"]) or 1, len(encoding["categories"]) or 1]
        inputs = [
            placeholder("numbers", np.float64, (ROWS, widths[0])),
            placeholder("levels", np.int64, (ROWS, widths[1])),
            placeholder("part", np.int64, (ROWS,)),
        ]
        model = to_model(inputs, {"encoded": encode(encoding, *inputs)})
        return Session(model, plan_memory=False, optimize=False)


def _numbered(column: Column, known: dict[Any, int], is_new: bool) -> np.ndarray:
    values, codes = distinct_values(column)
    if column.holds == TEXT and is_new:
        unseen = (x for x in values if x is not None and x not in known)
        check_unseen_text(column.name, unseen, known)
    numbers = [known.get(value, len(known)) for value in values]
    return np.array(numbers, np.min_scalar_type(len(known)))[codes]


def _matrix(vectors: Sequence[np.ndarray], rows: np.ndarray, dtype: type) -> np.ndarray:
    """Return rows of the vectors side by side, or with none a column of zeros."""
    matrix: np.ndarray = np.zeros((len(rows), len(vectors) or 1), dtype)
    for k, vector in enumerate(vectors):
        matrix[:, k] = vector[rows]
    return matrix
