"""Running a model's frozen first part once for each row, and not once an epoch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._engines.choice import Compute
from skort._formulas.links import identity
from skort._graph.network import Network
from skort._inference.predict import predict
from skort._models.imported.graph_network import GraphNetwork
from skort._models.imported.splitting import Split, split
from skort._models.imported.trials import are_same_rows
from skort._steps.data import Samples

_CHECKED_ROWS = 3


def skip_frozen_part(
    sets: Sequence[tuple[GraphNetwork, Samples]], budget: float, compute: Compute
) -> list[tuple[Network, Samples]]:
    """Return the trained part and its rows, for each set that `budget` bytes hold."""
    if compute.engine == "fused":  # the user asks that of the training
        compute = compute._replace(engine="auto")
    results: list[tuple[Network, Samples]] = list(sets)
    for i, (network, samples) in enumerate(sets):
        if (parts := split(network)) is None:
            continue
        if (size := len(samples.y) * parts.width * parts.dtype.itemsize) > budget:
            continue
        if _rows_are_independent(parts, samples.X, compute):
            features = predict(parts.first, (), samples.X, identity, (), compute)
            results[i] = parts.rest, samples._replace(X=features)
            budget -= size
    return results


def _rows_are_independent(parts: Split, X: Any, compute: Compute) -> bool:
    """Return whether rows have the same features wherever they are in a batch.

    They don't if, for one, the model numbers them in order to index a later tensor.
    """
    rows = np.arange(_CHECKED_ROWS) % X.shape[0]
    together, apart = (
        predict(parts.first, (), X, identity, (), compute, chosen)
        for chosen in (rows, rows[1:])
    )
    return all(
        are_same_rows(together[1:, feed.columns], apart[:, feed.columns])
        for feed in parts.feeds
    )
