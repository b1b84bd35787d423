"""The batch sizes of one linear fit."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skort._estimators.fit_loop import FitCall
from skort._pieces.losses import Loss
from skort._pieces.schedules import power_decay
from skort._training import stable_batch
from skort._training.linear_step import LinearNumbers, LinearStep
from skort._training.row_losses import evaluate_loss
from skort._training.source import rows_per_chunk

#: Small data gets small batches: an epoch, or a stream so far, has this many at least.
_MIN_STEPS = 32
#: A larger batch is no faster.
_MAX_BATCH = 4096
#: Targets from which their centre and spread are taken.
_TARGET_SAMPLE = 1024
#: A kink in a regression loss counts as a bend over this share of the targets' spread.
_KINK_WIDTH = 0.3
#: `LossShape.tolerance` for what a model predicts. Noise inflates a classifier's scores
#: long before it changes their signs.
_FOR_VALUES, _FOR_SCORES, _FOR_SIGNS = 0.25, 1.5, 3.0


class BatchSizes:
    def __init__(
        self,
        estimator: Any,
        call: FitCall,
        step: LinearStep,
        numbers: LinearNumbers,
        class_weights: Sequence[np.ndarray] | None,
    ) -> None:
        data, self._numbers = call.data, numbers
        requested = 1 if step.one_row else estimator.batch_size
        auto = requested == "auto"
        #: No batch is larger.
        self.limit = _largest_batch(call, numbers.t) if auto else int(requested)
        self._auto = auto and self.limit > 1
        if not self._auto:
            return

        weight = data.weight
        if class_weights is not None:
            by_row = _largest_class_weight(data.y, *class_weights)
            weight = by_row if weight is None else weight * by_row
        self._spectrum = stable_batch.estimate_spectrum(
            data.X, call.dtype, weight, numbers.intercept_rate, estimator.shuffle
        )
        probe = (step.loss, numbers.loss_parameter, call.dtype, call.n_outputs)
        if is_classifier(estimator):
            # Scores count if they become probabilities, or classes compete by them.
            scores = call.n_outputs > 1 or estimator._gives_probabilities()
            tolerance = _FOR_SCORES if scores else _FOR_SIGNS
            self._loss = _margin_loss_shape(*probe, tolerance)
        else:
            centre, spread = _centre_and_spread(data.y)
            if isinstance(estimator.loss, str):  # a function of the residual alone
                centre = 0.0
            self._loss = _regression_loss_shape(*probe, centre, spread)

    def next(self, rows_done: int, rate: float) -> tuple[int, int]:
        """Return a batch size, and for how many rows it holds.

        `rate` is the factor in the schedule, which an adaptive one lowers.
        """
        if not self._auto:
            return self.limit, sys.maxsize
        h = self._numbers
        t = h.t + rows_done
        # A rising rate is taken at the end of the stretch, a falling one at its start.
        rate = max(power_decay(rate, at, h.offset, h.power) for at in (t, 2 * t))
        size = stable_batch.stable_batch_size(
            rate, self._spectrum, self._loss, h.l2, self.limit
        )
        if h.power == 0 or (h.power > 0 and size == self.limit):
            return size, sys.maxsize
        return size, size * max(_MIN_STEPS, int(t) // size)


def _largest_batch(call: FitCall, t: float) -> int:
    X = call.data.X
    n_rows, n_features = X.shape
    sparse = not isinstance(X, np.ndarray)
    in_memory = rows_per_chunk(X, sparse, call.dtype)
    if sparse:
        # Each entry is taken once for each output. But a step also copies the weights,
        # which only pays with about as many entries as there are features.
        in_memory = max(in_memory // call.n_outputs, n_features * n_rows // (X.nnz + 1))
    in_steps = (n_rows + int(t) - 1) // _MIN_STEPS
    return max(1, min(n_rows, in_steps, in_memory, _MAX_BATCH))


def _slope(
    loss: Loss,
    parameter: float,
    dtype: np.dtype,
    n_outputs: int,
    target: float,
    points: np.ndarray,
) -> np.ndarray:
    raw = points.astype(dtype)[:, None].repeat(n_outputs, axis=1)
    return evaluate_loss(loss, parameter, np.full_like(raw, target), raw, True)[:, 0]


@lru_cache(maxsize=32)
def _margin_loss_shape(
    loss: Loss, parameter: float, dtype: np.dtype, n_outputs: int, tolerance: float
) -> stable_batch.LossShape:
    slope = partial(_slope, loss, parameter, dtype, n_outputs, 1.0)
    return stable_batch.measure_margin_loss(slope, tolerance)


@lru_cache(maxsize=32)
def _regression_loss_shape(
    loss: Loss,
    parameter: float,
    dtype: np.dtype,
    n_outputs: int,
    centre: float,
    spread: float,
) -> stable_batch.LossShape:
    slope = partial(_slope, loss, parameter, dtype, n_outputs, centre)
    return stable_batch.measure_loss(slope, centre, _KINK_WIDTH * spread, _FOR_VALUES)


def _centre_and_spread(y: np.ndarray) -> tuple[float, float]:
    """Return the median, and a standard deviation that outliers do not inflate."""
    y = np.sort(y[:: 1 + len(y) // _TARGET_SAMPLE, 0].astype(np.float64))
    low, centre, high = (float(y[len(y) * i // 6]) for i in (1, 3, 5))
    spread = (high - low) / 2 or float(y.std()) or 1.0
    # Rounded, so that the calls of a stream mostly share one probe of the loss.
    return centre, float(np.exp2(np.round(3 * np.log2(spread)) / 3))


def _largest_class_weight(
    y: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> np.ndarray:
    """Return the most that each row weighs in any column."""
    if y.ndim == 1:
        return np.maximum(positive, negative)[y]
    return np.where(y.ravel() > 0, positive[0], negative[0])
