"""Moving a linear model's fitted state to and from scikit-learn.

scikit-learn keeps the iterate behind an averaged model in private attributes. Only this
module knows them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from skort._conversion.sklearn_common import copy_attributes, make_counterpart

_ATTRIBUTES = ("coef_", "intercept_")


def dense_coef(model: Any) -> np.ndarray:
    coef = model.coef_
    return coef.toarray() if sp.issparse(coef) else np.asarray(coef)


def sgd_from_sklearn(model: Any, estimator: Any) -> None:
    copy_attributes(model, estimator, _ATTRIBUTES)
    coef = dense_coef(model)
    estimator.intercept_ = np.array(model.intercept_, coef.dtype)
    estimator.loss_curve_, estimator.validation_scores_ = [], None
    if model.average and getattr(model, "_standard_coef", None) is not None:
        estimator._averaging = {
            "coef": np.array(model._standard_coef).reshape(coef.shape),
            "intercept": np.array(model._standard_intercept, coef.dtype),
            "average_coef": coef.copy(),
            "average_intercept": estimator.intercept_.copy(),
        }


def sgd_to_sklearn(estimator: Any, cls: type) -> Any:
    model = make_counterpart(
        estimator, cls, [] if isinstance(estimator.loss, str) else ["loss"]
    )
    copy_attributes(estimator, model, _ATTRIBUTES)
    if model.average:
        mean = {"coef": dense_coef(estimator), "intercept": estimator.intercept_}
        iterate = estimator._averaging or mean
        started = model.average <= model.t_ - 1
        for name, value in mean.items():
            setattr(model, f"_standard_{name}", np.array(iterate[name]))
            setattr(model, f"_average_{name}", np.array(value) * started)
    return model
