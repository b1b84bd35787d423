"""An export's raw columns, as the encoding graph takes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from skort._graph.tensor import Tensor, apply, op
from skort._models.tabular.columns import TEXT
from skort._models.tabular.encoder import encode
from skort._models.tabular.features import Encoding

#: Returns the columns of `X` at these positions, as one matrix of float64 or of text.
ColumnReader = Callable[[list[int]], Tensor]


def encode_columns(
    encoding: Encoding, read: ColumnReader, markers: Mapping[int, str]
) -> Tensor:
    """Encode raw columns. `markers` has the string for a missing value in each text."""
    levels = []
    for category in encoding["categories"]:
        k, known = category["column"], category["levels"]
        if encoding["holds"][k] == TEXT:
            levels.append(_find_text(read([k]), known, markers[k]))
        else:
            levels.append(_find_number(read([k]), known))
    positions = [quantity["column"] for quantity in encoding["quantities"]]
    if positions:
        numbers = read(positions)
    else:  # it only has to have the rows
        x = levels[0] if levels else read([0])
        numbers = (_find_text(x, [""], "") if x.dtype == object else x).astype(float)
    return encode(encoding, numbers, op("Concat", *levels or [numbers], axis=1))


def _find_text(x: Tensor, levels: list[Any], marker: str) -> Tensor:
    attrs = {
        "keys_strings": [marker if level is None else level for level in levels],
        "values_int64s": range(len(levels)),
        "default_int64": len(levels),
    }
    types = [(np.dtype(np.int64), x.shape)]
    return apply("LabelEncoder", [x], attrs, types=types, domain="ai.onnx.ml", opset=2)[
        0
    ]


def _find_number(x: Tensor, levels: list[Any]) -> Tensor:
    """Search by halves. LabelEncoder would round the levels to float32."""
    keys = np.array(levels, np.float64)
    order = np.argsort(keys)[: len(keys) - (None in levels)]
    size = 1 << len(order).bit_length()
    padding = size - len(order)
    keys = np.r_[keys[order], np.full(padding, np.nan)]
    numbers = np.r_[order, np.full(padding, len(levels))]
    is_missing = op("IsNaN", x).astype(np.int64)
    place = 0 * is_missing
    while size := size // 2:
        place += size * (op("Gather", keys, place + size) <= x).astype(np.int64)
    found = op("Gather", numbers, place)
    missing = levels.index(None) if None in levels else len(levels)
    otherwise = len(levels) + is_missing * (missing - len(levels))
    return op("Where", op("Gather", keys, place) == x, found, otherwise)
