"""How many rows' steps linear SGD can sum and still behave as if it took them singly.

Along the data's strongest direction, `B` summed steps move the weights by
``rate * B * curvature * largest`` times their distance from the optimum, where
`largest` is the top eigenvalue of ``X'X / n`` and `curvature` belongs to the loss. At 2
the iteration diverges; at 1 it lands on the optimum, with twice the noise of single
steps. So the product is held to 1, and lower while that noise matters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skort._training.source import rows_per_chunk

#: A larger batch is no faster.
MAX_BATCH = 4096
_SAMPLE = 2048
_POWER_ITERATIONS = 12
#: The noise of SGD adds about ``rate * trace / 2`` times the residual variance to the
#: error. Summing may raise that by a quarter of this number.
_NOISE_BUDGET = 0.02


class Spectrum(NamedTuple):
    """Of the weighted second moments of the features and the intercept's column."""

    largest: float
    trace: float


def estimate_spectrum(X: Any, weight: np.ndarray | None, intercept: float) -> Spectrum:
    """Estimate from a fixed sample of rows, which are drawn by their weight."""
    generator = np.random.default_rng(0)
    dense = isinstance(X, np.ndarray)
    size = min(_SAMPLE, rows_per_chunk(X, not dense, np.dtype(np.float64)))
    scale = 1.0
    if weight is not None:
        cumulative = np.cumsum(np.abs(weight), dtype=np.float64)
        scale = cumulative[-1] / len(weight)
        X = X[cumulative.searchsorted(cumulative[-1] * generator.random(size))]
    elif X.shape[0] > size:
        X = X[generator.integers(X.shape[0], size=size)]
    X = X.astype(np.float64)
    vector, offset, largest = generator.random(X.shape[1]) - 0.25, 1.0, 0.0
    with np.errstate(all="ignore"):
        for _ in range(_POWER_ITERATIONS):
            scores = X @ vector + intercept * offset
            vector, offset = X.T @ scores, scores.sum()
            largest = np.sqrt(np.square(vector).sum() + intercept * offset**2)
            if not largest:
                break
            vector, offset = vector / largest, offset / largest
        trace = np.square(X if dense else X.data).sum() / X.shape[0] + intercept
    return Spectrum(scale * largest / X.shape[0], scale * trace)


class LossShape(NamedTuple):
    curvature: float
    #: Whether the derivative is bounded, so that no batch can make the weights diverge.
    bounded: bool


def measure_loss(
    slope: Callable[[np.ndarray], np.ndarray], centre: float, scale: float
) -> LossShape:
    """Probe the derivative of any loss around `centre`.

    A kink counts as a bend over a fifth of `scale`, the targets' spread.
    """
    near = np.linspace(-4, 4, 41) + 0.05
    slopes = slope(centre + scale * np.concatenate([near, [-30, 30, -1000, 1000]]))
    with np.errstate(all="ignore"):
        curvature = np.abs(np.diff(slopes[:-4])).max() / (0.2 * scale)
    bounded = np.abs(slopes[-2:]).max() <= 2 * np.abs(slopes[-4:-2]).max()
    return LossShape(float(f"{curvature:.2g}"), bool(bounded))


def stable_batch_size(
    rate: float, spectrum: Spectrum, loss: LossShape, l2: float, limit: int
) -> int:
    with np.errstate(all="ignore"):
        gain = np.float64(rate) * loss.curvature
        reach = min(1.0, _NOISE_BUDGET / (gain * spectrum.trace))
        size = reach / (gain * spectrum.largest + rate * l2)
        if loss.bounded:
            # At any rate, this many rows of such a loss push no further together than
            # the noise of single steps does.
            size = max(size, 0.25 * np.float64(spectrum.trace) / spectrum.largest)
    return int(min(size, limit, MAX_BATCH)) if size >= 1 else 1
