"""The methods of every regressor."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from skort._estimators.base import is_incremental
from skort._estimators.inputs import readable, refuse_times
from skort._estimators.plain import plain_r2
from skort._estimators.tasks import Regression
from skort._formulas.losses import LOG_LINKED
from skort._graph.tensor import Tensor, constant

if TYPE_CHECKING:
    from skort._estimators.base import BaseORTEstimator as _Estimator
else:
    _Estimator = object

_FAR, _FEW_OUTLIERS = 1000, 5


class Regressor(RegressorMixin, _Estimator):
    _quantiles: tuple[float, ...] = ()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions. With a list for `quantile`, a column for each.
        """
        model = self._snapshot()
        task = model._task
        y = model._predict_rows(X, task.link, task.statistics)
        return y.ravel() if y.shape[1] == 1 and not task.quantiles else y

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of the predictions, or for a list of quantiles their D².

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true targets.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        score : float
            `r2_score`, or with a list for `quantile` the mean of each column's
            `d2_pinball_score`. The best is 1, and the best constant scores 0.
        """
        predicted = self.predict(X)
        if sample_weight is None and (score := plain_r2(y, predicted)) is not None:
            return score
        refuse_times(y := readable(y, "y"), "y")
        if self._quantiles:
            return self._task.pinball_score(y, predicted, sample_weight)
        return r2_score(y, predicted, sample_weight=sample_weight)

    @available_if(is_incremental)
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on the given data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The updated estimator.
        """
        return self._fit(X, y, sample_weight, incremental=True)

    @property
    def _task(self) -> Regression:
        fitted = vars(self)
        scale = fitted.get("target_scale_")
        statistics = () if scale is None else (scale, self.target_mean_)
        link = fitted.get("out_activation_") or self._link_of_loss()
        return Regression(link, statistics, self._quantiles)

    def _link_of_loss(self) -> str:
        return "exp" if self.loss in LOG_LINKED else "identity"

    def _out_activations(self) -> tuple[str, ...]:
        return "identity", "exp"

    def _learn_task(
        self, y: np.ndarray, weight: Any, classes: Any, resume: bool, incremental: bool
    ) -> Regression:
        link = self._link_of_loss()
        task = Regression(link, (), self._checked_quantiles())
        scale_target = getattr(self, "scale_target", False)
        if link == "exp" and scale_target:
            raise ValueError(
                f"scale_target=True cannot be used with loss={self.loss!r}, whose "
                "targets must not be negative."
            )
        self._check_target(y)
        if resume:
            if link != getattr(self, "out_activation_", link):
                raise _change_of_units(
                    "loss cannot change to or from 'poisson', 'gamma' or 'tweedie'"
                )
            if scale_target != hasattr(self, "target_scale_"):
                raise _change_of_units("scale_target cannot change")
            if scale_target:
                _check_in_scale(self._task.training_target(task.encode(y)))
        elif scale_target or getattr(self, "_always_scales_target", False):
            mean, scale = _statistics(task.encode(y), weight)
            if incremental and not scale.all():
                raise ValueError(
                    "With scale_target=True, the first call to partial_fit fixes the "
                    "targets' scale, but it has one row or equal targets. Start with "
                    "more rows, or scale y yourself."
                )
            scale = np.where(scale > 0, scale, 1.0)
            if link == "exp":  # the targets keep their sign
                mean, scale = np.zeros_like(mean), np.where(mean > 0, mean, 1.0)
            self.target_mean_, self.target_scale_ = mean, scale
        if task.quantiles != self._quantiles:
            self._quantiles = task.quantiles
        return task._replace(statistics=self._task.statistics)

    def _check_target(self, y: np.ndarray) -> None:
        if self.loss in LOG_LINKED:
            least, takes_zero = Regression().encode(y).min(), self.loss != "gamma"
            if least < 0 or not (least or takes_zero):
                sign = "non-negative" if takes_zero else "positive"
                raise ValueError(f"loss={self.loss!r} requires {sign} y.")

    def _checked_quantiles(self) -> tuple[float, ...]:
        given: Any = getattr(self, "quantile", None)
        if self.loss != "quantile" or not np.iterable(given):
            return ()
        levels = [float(x) if isinstance(x, Real) else np.nan for x in given]
        if not (levels and all(0 < x < 1 for x in levels)):
            raise ValueError(
                "quantile must be a number or a list of numbers, each above 0 and "
                f"below 1. Got {given!r}."
            )
        return tuple(levels)

    def _outputs(self, raw: Tensor) -> dict[str, Tensor]:
        task, names = self._task, ("target_scale", "target_mean")
        constants = [
            constant(x, raw.dtype, name) for x, name in zip(task.statistics, names)
        ]
        return {"variable": task.link(raw, *constants)}


def _change_of_units(what: str) -> ValueError:
    return ValueError(
        f"{what} while a model trains on, because its weights are in the old units. "
        "Fit it afresh, with warm_start=False."
    )


def _check_in_scale(standardised: np.ndarray) -> None:
    """Refuse targets that a network could not reach. A few outliers may be."""
    n_far = np.count_nonzero(np.abs(standardised) > _FAR, axis=0).max()
    if n_far > max(len(standardised) / 2, _FEW_OUTLIERS):
        raise ValueError(
            f"Most of y is over {_FAR} times target_scale_ from target_mean_, which "
            "the first call fixed. Fit afresh, starting with rows that are typical of "
            "all, or scale y yourself."
        )


def _statistics(y: np.ndarray, weight: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and deviation, which is 0 if it is only rounding."""
    y = y.astype(np.float64, copy=False)
    # In units of a power of two, which is exact and keeps the squares in range.
    unit = np.ldexp(0.5, np.frexp(np.abs(y).max(axis=0))[1])
    y = y / unit
    mean = np.average(y, axis=0, weights=weight)
    scale = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weight))
    is_constant = scale <= 10 * np.finfo(np.float64).eps * np.abs(mean)
    return mean * unit, np.where(is_constant, 0.0, scale * unit)
