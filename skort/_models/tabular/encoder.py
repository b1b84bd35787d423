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
from skort._models.tabular.columns import NUMBERS, TEXT, RawColumn, RawTable
from skort._models.tabular.features import (
    Category,
    Encoding,
    Quantity,
    indicator_height,
)
from skort._models.tabular.layout import layout_of
from skort._models.tabular.levels import Levels
from skort._models.tabular.readings import read
from skort._runtime.session import Session

#: The height of a bin's ramp, unless ramps alone stand for a value that grows.
_RAMP = 0.4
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
    if smooth := [k for k, q in enumerate(quantities) if q["deviation"]]:
        low, high = field("low")[smooth], field("high")[smooth]
        z = ops.clip(_take(x, smooth), low, high) - field("mean")[smooth]
        z = (z / field("deviation")[smooth]).astype(np.float32)
        yield z / ops.sqrt(1 + z * z / 9)
    if bins := [(k, *ends) for k, each in enumerate(edges) for ends in pairwise(each)]:
        sources, starts, ends = zip(*bins)
        low, high = _upright(starts), _upright(ends)
        ramps = ((_take(x, sources) - low) / (high - low)).astype(np.float32)
        ramps, rows = ops.clip(ramps, 0, 1), list(sources)
        if (wraps := field("wraps") > 0).any():
            turns = np.where(wraps, field("unit") / field("period"), 0)
            place = ops.where(constant(wraps), x * turns, 0.0)
            ramps -= _take(place.astype(np.float32), rows)
        yield ramps * np.where(wraps | (field("deviation") > 0), _RAMP, 1)[rows]


def _category_blocks(
    categories: Sequence[Category], levels: Tensor, part: Tensor | None
) -> Iterator[Tensor]:
    sizes = np.array([category["n_indicators"] for category in categories], int)
    if sizes.any():
        sources = np.arange(len(sizes)).repeat(sizes)
        wanted = _upright(np.concatenate([np.arange(size) for size in sizes]))
        height = np.repeat([indicator_height(size) for size in sizes], sizes)
        matches = _take(levels.astype(np.float32), sources) == wanted
        yield matches.astype(np.float32) * _upright(height)
    for k, category in enumerate(categories):
        n_parts, n_levels, n_targets = (means := category["means"]).shape
        if n_targets:
            cell = take(levels, k)
            cell = cell if part is None or n_parts == 1 else cell + n_levels * part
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

    @cached_property
    def sources(self) -> np.ndarray:
        """The position in the table of each encoded column."""
        return layout_of(self.encoding).sources

    def centred(self, table: Rows) -> Encoder:
        """Return an encoder whose columns have a mean of zero on `table`."""
        rows = np.arange(0, table.n_rows, table.n_rows // _CENTRE_ROWS + 1)
        total: Any = sum(x.sum(0, np.float64) for x in self._runs(table, rows, 256))
        centre = (total / len(rows)).astype(np.float32)
        return Encoder({**self.encoding, "centre": centre})

    @cached_property
    def levels(self) -> list[Levels]:
        """What numbers the values of each category."""
        readings = self.encoding["readings"]
        return [
            Levels(x["levels"], reading["holds"] == TEXT, not reading["is_format_2"])
            for x in self.encoding["categories"]
            for reading in [readings[x["column"]]]
        ]

    def training_rows(self, columns: Sequence[RawColumn], parts: np.ndarray) -> Rows:
        """Take the columns that the encoding was learnt from."""
        numbers = [columns[x["column"]].values for x in self.encoding["quantities"]]
        levels = [
            numbered(columns[x["column"]])
            for x, numbered in zip(self.encoding["categories"], self.levels)
        ]
        return Rows(numbers, levels, len(parts), parts)

    def rows_of(self, table: RawTable) -> Rows:
        """Read new rows, as `fit` read its own."""
        readings, array = self.encoding["readings"], table.array
        is_numeric = array is not None and array.dtype.kind in "biuf"
        numbers: dict[int, np.ndarray] = {}
        positions = [x["column"] for x in self.encoding["quantities"]]
        for k in positions:
            if array is not None and is_numeric and readings[k]["holds"] == NUMBERS:
                numbers[k] = array[:, k]
            elif k not in numbers:
                numbers[k] = read(table, k, readings[k]).values
        levels = [
            numbered(self._category_column(table, x["column"], numbered))
            for x, numbered in zip(self.encoding["categories"], self.levels)
        ]
        return Rows([numbers[k] for k in positions], levels, table.shape[0])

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

    def _category_column(self, table: RawTable, k: int, levels: Levels) -> RawColumn:
        reading = self.encoding["readings"][k]
        if reading["holds"] == TEXT:
            return table.texts(k, levels.exact)
        if reading["holds"] == NUMBERS and (column := table.column(k)).holds == TEXT:
            return column  # text that is no number is an unseen level
        return read(table, k, reading)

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


def _matrix(vectors: Sequence[np.ndarray], rows: np.ndarray, dtype: type) -> np.ndarray:
    """Return rows of the vectors side by side, or with none a column of zeros."""
    if len(rows) == 1:
        row = rows.item()
        return np.array([[vector[row] for vector in vectors] or [0]], dtype)
    matrix: np.ndarray = np.zeros((len(rows), len(vectors) or 1), dtype)
    for k, vector in enumerate(vectors):
        matrix[:, k] = vector[rows]
    return matrix
