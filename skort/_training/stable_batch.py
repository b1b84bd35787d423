"""How many rows' steps linear SGD can sum and still behave as if it took them singly.

Let `gain` be the learning rate times the curvature of the loss, and take a direction in
which ``X'X / n`` has the eigenvalue `e`. There `B` summed steps move the weights by
``r = gain * B * e`` times their distance from the optimum. That limits `B` twice:

- At ``r = 2`` the iteration diverges, so `r` is held to 1 for the largest `e`.
- The noise of single steps adds ``gain * e / 2`` times the residual variance to the
  error, and summing raises that by a share of up to `r`. Over all directions the rise
  is ``gain**2 * B * sum(e**2) / 2``, which is held to a small budget.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skort._training.source import cast, rows_per_chunk

_SAMPLE = 256
_WINDOW, _N_WINDOWS = 64, 12
_POWER_ITERATIONS = 6
_GOLDEN_RATIO = (1 + 5**0.5) / 2
#: The most that summing adds to the error, as a share of the residual variance.
_NOISE_BUDGET = 0.005
#: The most that the L2 penalty takes off the weights in a batch. A batch's own steps
#: escape it, which would otherwise weaken the penalty.
_MAX_SHRINK = 0.1


class Spectrum(NamedTuple):
    """Of the weighted second moments of the features and the intercept's column."""

    trace: float
    #: The largest eigenvalue, and the sum of all their squares.
    largest: float
    squares: float


def estimate_spectrum(
    X: Any, dtype: np.dtype, weight: np.ndarray | None, intercept: float, shuffled: bool
) -> Spectrum:
    """`intercept` is the square of the intercept's column."""
    with np.errstate(all="ignore"):
        mass = _squared_norms(X, dtype)
        mass += intercept
        if weight is not None:
            mass *= np.abs(weight)
        whole = _sampled_spectrum(X, dtype, mass, intercept)
        if shuffled or len(mass) <= _WINDOW or not 0 < whole.trace < np.inf:
            return whole
        # Rows that follow each other may be far more alike, or larger, than the rest.
        last = len(mass) - _WINDOW
        starts = {0, last, *np.minimum(_draw(mass, _N_WINDOWS)[0], last).tolist()}
        windows = [slice(start, start + _WINDOW) for start in sorted(starts)]
        local = [_sampled_spectrum(X[w], dtype, mass[w], intercept) for w in windows]
    largest = max(spectrum.largest for spectrum in [whole, *local])
    squares = sum(spectrum.squares for spectrum in local) / len(local)
    return Spectrum(whole.trace, largest, max(whole.squares, squares))


def _sampled_spectrum(
    X: Any, dtype: np.dtype, mass: np.ndarray, intercept: float
) -> Spectrum:
    """Estimate from the angles between a sample of rows.

    Rows are drawn by `mass`, their part in the trace, so rare but large ones are seen.
    """
    trace = mass.sum() / len(mass)
    if not 0 < trace < np.inf:
        return Spectrum(trace, trace, trace)
    size = min(_SAMPLE, 16 + 2 * rows_per_chunk(X, _is_sparse(X), dtype))
    rows, share = _draw(mass, size)
    sample = X[rows].astype(dtype, copy=False).astype(np.float64, copy=False)
    if _is_sparse(X):
        products = (sample @ sample.T).toarray() + intercept
    else:
        products = sample @ sample.T + intercept
    scale = np.sqrt(share / products.diagonal())
    # What a row does to its own prediction is the same in any batch.
    np.fill_diagonal(products, 0)
    products *= scale * scale[:, None]
    squares = np.einsum("ij,ij->i", products, products)
    # The sample may have missed a direction with the share of about one row.
    largest = _largest_eigenvalue(products, products[squares.argmax()]) + 1 / len(rows)
    return Spectrum(trace, trace * min(largest, 1), trace**2 * squares.sum())


def _is_sparse(X: Any) -> bool:
    return not isinstance(X, np.ndarray)


def _squared_norms(X: Any, dtype: np.dtype) -> np.ndarray:
    norms = np.zeros(X.shape[0])
    size = rows_per_chunk(X, _is_sparse(X), dtype)
    for start in range(0, len(norms), size):
        part = norms[start : start + size]
        if _is_sparse(X):
            bounds = X.indptr[start : start + size + 1]
            values = cast(X.data[bounds[0] : bounds[-1]], dtype)
            filled = bounds[1:] > bounds[:-1]
            part[filled] = np.add.reduceat(values**2, bounds[:-1][filled] - bounds[0])
        else:
            block = cast(X[start : start + size], dtype)
            part[:] = np.einsum("ij,ij->i", block, block)
    return norms


def _draw(mass: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `size` rows, and the share of `mass` that each stands for."""
    if np.count_nonzero(mass) <= size:
        rows = np.flatnonzero(mass)
        return rows, mass[rows] / mass.sum()
    # One from each equal part, at places that no period in the data keeps step with.
    parts = np.arange(size)
    places = (parts + (parts + 1) ** 2 * _GOLDEN_RATIO % 1) / size
    cumulative = mass.cumsum()
    drawn = cumulative.searchsorted(places * cumulative[-1])
    rows, counts = np.unique(drawn, return_counts=True)
    return rows, counts / size


def _largest_eigenvalue(matrix: np.ndarray, vector: np.ndarray) -> float:
    for _ in range(_POWER_ITERATIONS):
        if not (length := (vector @ vector) ** 0.5):
            break
        vector = matrix @ vector / length
    return length


class LossShape(NamedTuple):
    #: At the sharpest bend, which decides whether steps overshoot.
    curvature: float
    #: Over several times that width, which decides how much noise they add.
    mean_curvature: float
    #: At any rate, a batch may have this many times ``trace / largest`` rows.
    tolerance: float


#: Maps raw predictions to the derivatives of a loss, for one target.
Slope = Callable[[np.ndarray], np.ndarray]
_NEAR = np.arange(-20, 21) + 0.25
_FAR = np.array([-150, 150, -5000, 5000])


def measure_loss(
    slope: Slope, centre: float, width: float, tolerance: float
) -> LossShape:
    """Probe any loss around `centre`. A kink counts as a bend that is `width` wide.

    `tolerance` holds only if the derivative is bounded. Then no batch can diverge: a
    high rate spreads the predictions until few rows are near a bend, and what counts is
    how far a batch pushes beside the noise that single steps have anyway.
    """
    with np.errstate(all="ignore"):
        slopes = slope(centre + width * np.concatenate([_NEAR, _FAR]))
        near, far = slopes[: len(_NEAR)], np.abs(slopes[len(_NEAR) :])
        bends = [np.abs(near[n:] - near[:-n]).max() / (n * width) for n in (1, 5)]
    # Rounded, so that the last digits of the data seldom change a batch size.
    curvature, mean_curvature = (float(f"{bend:.2g}") for bend in bends)
    bounded = far[2:].max() <= 2 * far[:2].max()
    return LossShape(curvature, mean_curvature, tolerance if bounded else 0.0)


def measure_margin_loss(slope: Slope, tolerance: float) -> LossShape:
    """Probe a classifier's loss, whose margin of 1 sets the scale of the predictions.

    The perceptron has its kink at zero. Its predictions scale with the rate, so no rate
    is low enough to soften the kink.
    """
    shape = measure_loss(slope, 0.0, 1.0, tolerance)
    below, above = slope(np.array([-1e-4, 1e-4]))
    has_no_margin = abs(above - below) > 0.5 * shape.curvature
    return LossShape(np.inf, np.inf, shape.tolerance) if has_no_margin else shape


def stable_batch_size(
    rate: float, spectrum: Spectrum, loss: LossShape, l2: float, limit: int
) -> int:
    trace, largest, squares = np.array(spectrum)
    with np.errstate(all="ignore"):
        stable = 1 / (rate * loss.curvature * largest)
        quiet = 2 * _NOISE_BUDGET / (np.square(rate * loss.mean_curvature) * squares)
        size = max(min(stable, quiet), loss.tolerance * trace / largest)
        size = min(size, _MAX_SHRINK / np.float64(rate * l2), limit)
    return int(size) if size >= 1 else 1  # also if it is NaN
