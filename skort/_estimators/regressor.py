"""What all regressors share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from skort._estimators.base import BaseORTEstimator
from skort._graph.tensor import Tensor, constant
from skort._pieces import links


class BaseRegressor(RegressorMixin, BaseORTEstimator):
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        y = self._predict(self._checked(X), *self._link())
        return y.ravel() if y.shape[1] == 1 else y

    def _link(self) -> tuple[links.Link, Sequence[np.ndarray]]:
        """Return the map from raw predictions to targets, and its statistics."""
        return links.identity, ()

    def _learn_targets(
        self, y: np.ndarray, classes: Any, resume: bool, incremental: bool
    ) -> None:
        pass

    def _encode(self, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind not in "biuf":
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        return y.reshape(len(y), -1)

    def _count_outputs(self, y: np.ndarray) -> int:
        return y.shape[1]

    def _outputs(self, raw: Tensor) -> dict[str, Tensor]:
        link, statistics = self._link()
        names = ("target_scale", "target_mean")
        constants = [constant(x, raw.dtype, name) for x, name in zip(statistics, names)]
        return {"variable": link(raw, *constants)}


def validation_r2(
    y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
) -> float:
    if not np.isfinite(predicted).all():
        return np.nan
    # r2_score's checks take longer than a small epoch, so it gets only the edge cases.
    y = y.astype(np.float64, copy=False)
    mean = np.average(y, axis=0, weights=weight)
    error, spread = (np.average((y - x) ** 2, 0, weight) for x in (predicted, mean))
    if len(y) < 2 or not spread.all():
        return float(r2_score(y, predicted, sample_weight=weight))
    return float(np.mean(1 - error / spread))
