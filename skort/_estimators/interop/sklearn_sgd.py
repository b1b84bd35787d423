"""Moving a linear model's fitted state to and from scikit-learn.

scikit-learn keeps the iterate behind an averaged model in private attributes. Only this
module and the switch know them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from skort._estimators.interop.sklearn_common import copy_attributes, make_counterpart

if TYPE_CHECKING:
    from skort._estimators.sgd import BaseSGD

_ATTRIBUTES = ("coef_", "intercept_")


def sgd_from_sklearn(model: Any, estimator: BaseSGD) -> None:
    copy_attributes(model, estimator, _ATTRIBUTES)
    dtype = estimator._model_dtype()
    _cast_weights(estimator, dtype)
    estimator.loss_curve_, estimator.validation_scores_ = [], None
    if model.average and getattr(model, "_standard_coef", None) is not None:
        coef = dense_coef(estimator)
        estimator._averaging = {
            "coef": np.array(model._standard_coef, dtype).reshape(coef.shape),
            "intercept": np.array(model._standard_intercept, dtype),
            "average_coef": coef.copy(),
            "average_intercept": estimator.intercept_.copy(),
        }


def sgd_to_sklearn(estimator: BaseSGD) -> Any:
    cls = estimator._counterpart
    model = make_counterpart(
        estimator, cls, [] if isinstance(estimator.loss, str) else ["loss"]
    )
    copy_attributes(estimator, model, _ATTRIBUTES)
    dtype = estimator._model_dtype()
    _cast_weights(model, dtype)
    if model.average:
        mean = {"coef": dense_coef(model), "intercept": model.intercept_}
        iterate = latest_iterate(estimator._averaging, **mean)
        started = bool(model.average <= getattr(model, "t_", 1) - 1)
        for name, value in mean.items():
            setattr(model, f"_standard_{name}", np.array(iterate[name], dtype))
            setattr(model, f"_average_{name}", value * started)
    return model


def _cast_weights(model: Any, dtype: np.dtype) -> None:
    coef = np.array(dense_coef(model), dtype)
    sparse = sp.issparse(model.coef_)
    model.coef_ = type(model.coef_)(np.atleast_2d(coef)) if sparse else coef
    model.intercept_ = np.array(model.intercept_, dtype, ndmin=1)


def dense_coef(model: Any) -> np.ndarray:
    coef = model.coef_
    return coef.toarray() if hasattr(coef, "toarray") else np.asarray(coef)


def latest_iterate(
    averaging: dict[str, np.ndarray] | None, coef: np.ndarray, intercept: np.ndarray
) -> dict[str, np.ndarray]:
    """Return where training goes on: behind the mean, unless that was edited."""
    mean = {"coef": coef, "intercept": intercept}
    if averaging is not None and all(
        np.array_equal(averaging[f"average_{name}"].ravel(), value.ravel())
        for name, value in mean.items()
    ):
        return averaging
    return mean
