"""Sparse rows padded to one length, for a first layer's product with them.

Each row is multiplied by just the rows of the weights that it meets. Without a backward
pass to serve, that is several times faster than a `CompactBatch`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skort._graph.network import Network
from skort._graph.shapes import take
from skort._graph.tensor import ROWS, Tensor, op, placeholder
from skort._training.source import cast

#: The weights that one call gathers. Few enough to stay in the CPU's cache.
_GATHERED_VALUES = 1 << 20


def padded_forward(
    network: Network, weights: Sequence[Tensor]
) -> tuple[list[Tensor], Tensor]:
    """Return the inputs that `padded_groups` feeds, and the raw predictions."""
    values = placeholder("X_values", network.dtype, (ROWS, 1, "length"))
    columns = placeholder("X_columns", np.int64, (ROWS, "length"))
    raw = network.forward(values, [take(weights[0], columns), *weights[1:]])
    return [values, columns], op("Squeeze", raw, [1])


def padded_groups(
    block: Any, network: Network
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Yield the numbers and the feeds of groups of a CSR block's rows.

    The longest rows come first, so that those of a group need little padding.
    """
    n_entries = _GATHERED_VALUES // network.weights[0].shape[1]
    # The place -1 holds the padding.
    values = np.append(cast(block.data, network.dtype), network.dtype.type(0))
    columns = np.append(block.indices, np.int64(0))
    lengths = np.diff(block.indptr)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        steps = np.arange(max(1, lengths[order[0]]))
        size = max(1, n_entries // len(steps))
        rows, order = order[:size], order[size:]
        places = block.indptr[rows, None] + steps
        places[steps >= lengths[rows, None]] = -1
        yield rows, {"X_values": values[places][:, None], "X_columns": columns[places]}
