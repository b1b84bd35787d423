"""Training a linear model on only those columns that its sparse rows have.

The other weights just shrink, all by one factor. An extra column, which is in no row
and starts with a weight of 1, measures that factor and its mean.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from skort._runtime.memory import recycled
from skort._runtime.threads import choose_threads, run_tasks
from skort._solvers.linear_run import LinearState, Weights, all_norms, check_finite
from skort._solvers.loop import FitCall
from skort._steps.data import Samples

#: Widths are powers of two from this one on, so that calls share a compiled step.
_MIN_WIDTH = 1 << 12
#: The weights that are shrunk at a time, in the cache, and that pay for a thread.
_BLOCK, _THREAD_WEIGHTS = 1 << 17, 1 << 19


def used_columns(call: FitCall) -> np.ndarray | None:
    """Return the columns that have stored entries, if most have none."""
    n_features = call.data.X.shape[1]
    matrices = [samples.X for samples in (call.data, call.validation) if samples]
    if n_features < 4 * _MIN_WIDTH or any(isinstance(X, np.ndarray) for X in matrices):
        return None
    if sum(X.nnz for X in matrices) > 2 * n_features:  # the weights are the small part
        return None
    is_used = np.zeros(n_features, bool)
    for X in matrices:
        if X.indices.min(initial=0) < 0 or X.indices.max(initial=0) >= n_features:
            return None  # the engine refuses it
        is_used[X.indices] = True
    columns = np.flatnonzero(is_used)
    return columns if len(columns) < n_features // 4 else None


class Narrowing:
    """Takes a fit to `columns` and back. `start` is all zeros if it `is_fresh`."""

    def __init__(
        self,
        columns: np.ndarray,
        start: LinearState,
        call: FitCall,
        is_fresh: bool,
        averages: bool,
    ) -> None:
        self._columns, self._start, self._is_fresh = columns, start, is_fresh
        self._averages = averages
        self.width = max(1 << len(columns).bit_length(), _MIN_WIDTH)
        self._places = np.empty(call.data.X.shape[1], np.int32)
        self._places[columns] = np.arange(len(columns))
        self.call = call._replace(
            data=self._narrow_samples(call.data),
            validation=call.validation and self._narrow_samples(call.validation),
        )
        weights = latest = self._narrow_weights(start.latest, 1)
        if averages:
            weights = self._narrow_weights(start.weights, 0)
        self.start = start._replace(weights=weights, latest=latest)
        # Only the reported penalty needs the other weights, and a stream does without.
        self._other_norms = np.zeros((len(latest.coef), 2))
        if not (is_fresh or call.incremental):
            check_finite(start.latest, epoch=1)
            for i, (row, part) in enumerate(zip(start.latest.coef, latest.coef)):
                whole, used = all_norms(row[None]), all_norms(part[None, :-1])
                self._other_norms[i] = np.subtract(whole, used)

    def _narrow_samples(self, samples: Samples) -> Samples:
        X: Any = samples.X
        parts = X.data, self._places[X.indices], X.indptr
        return samples._replace(X=type(X)(parts, shape=(X.shape[0], self.width)))

    def _narrow_weights(self, weights: Weights, extra: float) -> Weights:
        coef = np.zeros((len(weights.coef), self.width), weights.coef.dtype)
        if not self._is_fresh:
            coef[:, : len(self._columns)] = weights.coef.take(self._columns, axis=1)
        coef[:, -1] = extra
        return Weights(coef, weights.intercept)

    def norms(self, coef: np.ndarray, outputs: slice) -> tuple[float, float]:
        squares, absolutes = all_norms(coef[: len(self._columns)])
        other_squares, other_absolutes = self._other_norms[outputs].T
        factor = coef[-1]
        return squares + factor**2 @ other_squares, absolutes + factor @ other_absolutes

    def widen(
        self, state: LinearState, old_shares: list[float], in_place: bool
    ) -> LinearState:
        """Return the state with all the weights, after one pass over them.

        `old_shares` has each output's share of the first mean in the new one.
        """
        old, old_mean = self._start.latest.coef, self._start.weights.coef
        narrow = [state.latest, state.weights] if self._averages else [state.latest]
        make: Any = np.zeros if self._is_fresh else recycled
        coefs = [old if in_place else make(old.shape, old.dtype) for _ in narrow]

        def shrink(i: int, part: slice) -> Iterator[None]:
            for coef, weights in zip(coefs, narrow):
                block = np.multiply(
                    old[i, part], weights.coef[i, -1], out=coef[i, part]
                )
            if old_shares[i]:
                block += old_shares[i] * old_mean[i, part]
            yield

        if not self._is_fresh:
            parts = [slice(k, k + _BLOCK) for k in range(0, old.shape[1], _BLOCK)]
            n_threads = choose_threads(
                self.call.compute.n_threads, old.size / _THREAD_WEIGHTS
            )
            run_tasks([shrink(i, x) for i in range(len(old)) for x in parts], n_threads)
        for coef, weights in zip(coefs, narrow):
            coef[:, self._columns] = weights.coef[:, : len(self._columns)]
        wide = [Weights(coef, x.intercept) for coef, x in zip(coefs, narrow)]
        return state._replace(latest=wide[0], weights=wide[-1])
