"""Integrated gradients (Sundararajan et al., 2017): what each input contributes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._autodiff.backward import backward
from skort._engines.sizing import in_pieces
from skort._graph.caches import cached
from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, placeholder
from skort._runtime.session import Session

#: The points of the Gauss-Legendre rule on the way from zero to a row.
_N_POINTS = 6
_POINTS, _SHARES = np.polynomial.legendre.leggauss(_N_POINTS)
#: The inputs of one run, at all the points. Few enough to stay in the cache.
_RUN_VALUES = 1 << 17


@cached
def _compiled(network: Network) -> Session:
    """Return the gradient of ``sum(seed * raw)`` with respect to `X`."""
    X = placeholder("X", network.dtype, (ROWS, network.n_features))
    seed = placeholder("seed", network.dtype, (ROWS, network.n_outputs))
    weights = [placeholder(w.name, network.dtype, w.shape) for w in network.weights]
    (gradient,) = backward([network.forward(X, weights)], [seed], [X])
    assert gradient is not None
    model = to_model([X, seed, *weights], {"gradient": gradient})
    return Session(model, plan_memory=False)


def integrated_gradients(
    network: Network,
    members: Sequence[Sequence[np.ndarray]],
    X: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
) -> np.ndarray:
    """Share out how much the members' mean raw prediction changes from zero to `X`.

    `groups` numbers the columns of `X`. The result is (rows, groups, outputs).
    """
    session, names = _compiled(network), [w.name for w in network.weights]
    feeds = [
        {name: np.asarray(x, X.dtype) for name, x in zip(names, weights)}
        for weights in members
    ]
    points, shares = ((_POINTS + 1) / 2).astype(X.dtype), _SHARES / (2 * len(members))

    def run(piece: slice) -> list[np.ndarray]:
        rows = X[piece]
        path = (points[:, None, None] * rows).reshape(-1, X.shape[1])
        cells = (n_groups * np.arange(len(rows))[:, None] + groups).ravel()
        result = np.empty((len(rows) * n_groups, network.n_outputs))
        for k in range(network.n_outputs):
            seed = np.zeros((len(path), network.n_outputs), X.dtype)
            seed[:, k] = shares.repeat(len(rows))
            given = {"X": path, "seed": seed}
            total = np.zeros_like(path)
            for weights in feeds:
                total += session.run(given | weights)[0]
            terms = total.reshape(_N_POINTS, *rows.shape).sum(axis=0) * rows
            result[:, k] = np.bincount(cells, terms.ravel(), len(result))
        return [result.reshape(len(rows), n_groups, -1)]

    return in_pieces(run, len(X), _RUN_VALUES // (_N_POINTS * X.shape[1]) + 1)[0]


def completed(contributions: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Share what the contributions lack of `totals` among them, by their sizes."""
    sizes = np.abs(contributions)
    size = sizes.sum(axis=1, keepdims=True)
    gap = totals[:, None] - contributions.sum(axis=1, keepdims=True)
    return contributions + gap * sizes / np.where(size > 0, size, 1)
