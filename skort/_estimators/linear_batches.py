"""The batch sizes of one linear fit."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skort._estimators.fit_loop import FitCall
from skort._pieces.schedules import power_decay
from skort._training import stable_batch
from skort._training.linear_step import LinearNumbers, LinearStep
from skort._training.row_losses import evaluate_loss

#: Small data gets small batches: an epoch, or a stream so far, has this many at least.
_MIN_STEPS = 32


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
        #: No batch is larger.
        self.limit = estimator.batch_size
        if step.passive_aggressive:
            self.limit = 1
        self._auto = self.limit == "auto"
        if self._auto:
            n_rows = len(data.y) + int(numbers.t) - 1
            self.limit = min(n_rows // _MIN_STEPS, len(data.y), stable_batch.MAX_BATCH)
            self._auto = self.limit > 1
        self.limit = max(int(self.limit), 1)
        if not self._auto:
            return

        weight = data.weight
        if class_weights is not None:
            by_row = _largest_class_weight(data.y, *class_weights)
            weight = by_row if weight is None else weight * by_row
        self._spectrum = stable_batch.estimate_spectrum(
            data.X, weight, numbers.intercept_rate
        )
        target, centre, scale = 1.0, 0.0, 1.0
        if not is_classifier(estimator):
            target = centre = float(data.y.mean(dtype=np.float64))
            scale = float(data.y.std(dtype=np.float64)) or 1.0

        def slope(points: np.ndarray) -> np.ndarray:
            raw = np.repeat(points[:, None], call.n_outputs, axis=1).astype(call.dtype)
            y = np.full_like(raw, target)
            return evaluate_loss(step.loss, numbers.loss_parameter, y, raw, True)[:, 0]

        self._loss = stable_batch.measure_loss(slope, centre, scale)

    def next(self, rows_done: int, rate_factor: float) -> tuple[int, int]:
        """Return a batch size, and for how many rows it holds."""
        if not self._auto:
            return self.limit, sys.maxsize
        h = self._numbers
        t = h.t + rows_done
        # A rising rate is taken at the end of the stretch, a falling one at its start.
        rate = max(power_decay(h.rate, at, h.offset, h.power) for at in (t, 2 * t))
        size = stable_batch.stable_batch_size(
            rate * rate_factor, self._spectrum, self._loss, h.l2, self.limit
        )
        if h.power == 0 or (h.power > 0 and size == self.limit):
            return size, sys.maxsize
        return size, size * max(_MIN_STEPS, int(t) // size)


def _largest_class_weight(
    y: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> np.ndarray:
    """Return the most that each row weighs in any column."""
    if y.ndim == 1:
        return np.maximum(positive, negative)[y]
    return np.where(y.ravel() > 0, positive[0], negative[0])
