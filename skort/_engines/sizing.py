"""How much work a call does, and how many threads it pays for.

Work is counted in multiply-adds, from shapes and never from a clock, so that equal fits
make equal calls.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from skort._engines.tables import Tables
from skort._graph.cost import ENTRY_WORK, cost_of
from skort._graph.network import Network

#: A call cannot be interrupted, so it does about this much: a fifth of a second.
CALL_WORK = 4e9
#: By engine: what starting a node takes, and the work of a step that pays for a thread.
NODE_WORK = {"fused": 200, "standard": 25_000}
THREAD_WORK = {"fused": 1.2e6, "standard": 8e6}
#: The work of a call that pays for starting a thread.
START_WORK = 1e7
_UPDATE_PASSES = 10
#: Finding a stored entry's weights takes as long as this many entrywise operations.
_LOOKUP_PASSES = 4


def row_work(network: Network, tables: Tables) -> float:
    """Estimate reading one row, and its forward pass."""
    cost = cost_of(network)
    if not tables.is_sparse:
        return cost.work + ENTRY_WORK * tables.row_entries
    n_features, width = network.weights[0].shape
    product = ENTRY_WORK * tables.row_entries * (_LOOKUP_PASSES + width)
    return cost.work - n_features * width + product


def step_work(network: Network, tables: Tables, batch_size: int, engine: str) -> float:
    """Estimate a forward pass, a backward pass and an update."""
    updated = cost_of(network).n_parameters
    if tables.is_sparse and network.is_linear and engine == "fused":
        updated = 0  # only the weights that the rows meet
    passes = 3 * batch_size * row_work(network, tables)
    return passes + _UPDATE_PASSES * ENTRY_WORK * updated


def in_pieces(
    function: Callable[[slice], Sequence[np.ndarray]], n_rows: int, size: int
) -> Sequence[np.ndarray]:
    """Return `function`'s arrays for all the rows, from `size` rows at a time."""
    first = function(slice(0, size))
    if n_rows <= size:
        return first
    results = [np.empty((n_rows, *x.shape[1:]), x.dtype) for x in first]
    for start in range(0, n_rows, size):
        piece = slice(start, start + size)
        for result, part in zip(results, function(piece) if start else first):
            result[piece] = part
    return results
