"""An export's raw columns, as the encoding graph takes them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from skort._graph.shapes import expand
from skort._graph.tensor import Tensor, constant, op
from skort._models.tabular.columns import DATES
from skort._models.tabular.encoder import Encoder, encode
from skort._models.tabular.features import Encoding
from skort._models.tabular.levels import Levels

#: Returns the columns of `X` at these positions, as one matrix of float64 or of text.
ColumnReader = Callable[[list[int]], Tensor]
#: Returns the level numbers of the column of text at a position.
TextFinder = Callable[[int, Levels], Tensor]

#: The name of the rule by which an export refuses milliseconds.
IN_SECONDS = "seconds_since_1970"
#: The seconds from 1970 to the year 10000. Milliseconds exceed them from 1978 on.
_MAX_SECONDS = 253_402_300_800.0
#: The share of a column's range that rounding to float32 may blur.
_MAX_BLUR = 1e-5


def encode_columns(
    encoder: Encoder,
    read: ColumnReader,
    find_text: TextFinder | None = None,
) -> Tensor:
    """Encode raw columns."""
    encoding, levels = encoder.encoding, []
    for category, known in zip(encoding["categories"], encoder.levels):
        k = category["column"]
        if known.is_text and find_text:
            levels.append(find_text(k, known))
        else:
            levels.append(_find_number(read([k]), known))
    positions = [quantity["column"] for quantity in encoding["quantities"]]
    if positions:
        numbers = read(positions)
    else:  # it only has to have the rows
        x = levels[0] if levels else read([0])
        numbers = expand(constant(0.0), op("Shape", x), x.shape)
    return encode(encoding, numbers, op("Concat", *levels or [numbers], axis=1))


def lost_in_float32(encoding: Encoding) -> tuple[int, str] | None:
    """Return a column that float32 can't carry, and what it would lose."""
    for k, reading in enumerate(encoding["readings"]):
        if reading["holds"] == DATES:
            return k, "its dates would be minutes off"
    with np.errstate(over="ignore", under="ignore"):
        for category in encoding["categories"]:
            levels = [x for x in category["levels"] if x is not None]
            counts = Counter(rounded := np.array(levels, np.float32).tolist())
            for x, y in zip(levels, rounded):
                if counts[y] > 1 or (x % 1 == 0 and abs(x) >= 2**24):
                    return category["column"], f"its category {x} would be rounded"
        for quantity in encoding["quantities"]:
            low, high = (
                x * quantity["unit"] for x in (quantity["low"], quantity["high"])
            )
            step = np.spacing(np.float32(max(abs(low), abs(high))))
            if low < high and not float(step) <= _MAX_BLUR * (high - low):
                return quantity["column"], f"its values near {high} would be rounded"
    return None


def not_seconds(dates: Tensor) -> Tensor:
    """Tell which dates were fed in a smaller unit."""
    return abs(dates) > _MAX_SECONDS


def _find_number(x: Tensor, levels: Levels) -> Tensor:
    """Search by halves. LabelEncoder would round the levels to float32."""
    known = sorted(levels.exact.items())
    size = 1 << len(known).bit_length()
    padded = known + [(np.nan, levels.unseen)] * (size - len(known))
    keys, numbers = map(np.array, zip(*padded), (np.float64, np.int64))
    is_missing = op("IsNaN", x).astype(np.int64)
    place = 0 * is_missing
    while size := size // 2:
        place += size * (op("Gather", keys, place + size) <= x).astype(np.int64)
    found = op("Gather", numbers, place)
    otherwise = levels.unseen + is_missing * (levels.missing - levels.unseen)
    return op("Where", op("Gather", keys, place) == x, found, otherwise)
