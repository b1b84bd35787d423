"""Learning how a user's model behaves by running it on a few arbitrary rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._graph.caches import cached
from skort._graph.serialize import to_model
from skort._graph.store import fetch, stored_in
from skort._models.imported.graph_network import GraphNetwork
from skort._runtime.session import Session

_ROWS = 5
#: A logit is negative for about every second draw of the weights.
_DRAWS = 20


class Trial:
    """Runs the model, with its output in its own shape and type."""

    def __init__(self, network: GraphNetwork) -> None:
        X, weights = network.placeholders()
        output = network.model_output(X, weights)
        self._stored = stored_in([output])
        model = to_model([X, *weights, *self._stored], {"y": output})
        self._session = Session(model, plan_memory=False)
        self._names = [x.name for x in (X, *weights)]

    def __call__(self, X: np.ndarray, values: Sequence[np.ndarray]) -> np.ndarray:
        feeds = {x.name: fetch(x.key) for x in self._stored}
        return self._session.run(feeds | dict(zip(self._names, (X, *values))))[0]


def trial_of(network: GraphNetwork) -> Trial:
    return _trial(network.as_adapted())


_trial = cached(Trial)


def are_same_rows(a: np.ndarray, b: np.ndarray, tolerance: float = 1e-4) -> bool:
    """`tolerance` is a share of the largest entry. Half precision needs a hundredth."""
    scale = np.abs(a[np.isfinite(a)]).max(initial=0)
    atol = max(tolerance, 1e-2 * (a.dtype.itemsize < 4)) * float(scale)
    return np.allclose(a.ravel(), b.ravel(), rtol=0, atol=atol, equal_nan=True)


def rows_are_independent(
    network: GraphNetwork, values: Sequence[np.ndarray], tolerance: float = 1e-4
) -> bool:
    """Return whether rows give the same output in one batch as in two."""
    run, X = trial_of(network), network.trial_rows(_ROWS)
    rng = np.random.default_rng(0)
    # Weights that start at zero would make all rows alike.
    values = [x if x.any() else _shaken(x, 0.1, rng) for x in values]
    apart = np.concatenate([run(part, values).ravel() for part in (X[:2], X[2:])])
    together = run(X, values)
    return together.size == apart.size and are_same_rows(together, apart, tolerance)


def gives_probabilities(network: GraphNetwork, values: Sequence[np.ndarray]) -> bool:
    """Return whether the output stays from 0 to 1, whatever the weights and rows."""
    run, rng, margin = trial_of(network), np.random.default_rng(0), 1e-3
    rows = network.trial_rows(_ROWS), network.trial_rows(_ROWS, -100, 100)
    for draw in range(_DRAWS):
        y = run(
            rows[draw % 2], [_shaken(x, 10, rng) for x in values] if draw else values
        )
        if np.any((y < -margin) | (y > 1 + margin)):
            return False
        if not draw and np.isnan(y).all():
            return False
    return True


def _shaken(x: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(x + scale * rng.standard_normal(x.shape, np.float32), x.dtype)
