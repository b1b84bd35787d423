"""Turning scikit-learn's estimators into skort's."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

import skort
from skort._estimators.interop.sklearn_common import copy_metadata_requests
from skort._estimators.interop.sklearn_mlp import mlp_from_sklearn
from skort._estimators.interop.sklearn_sgd import sgd_from_sklearn

_COPY_STATE: dict[type, Callable[[Any, Any], None]] = {
    MLPRegressor: mlp_from_sklearn,
    MLPClassifier: mlp_from_sklearn,
    SGDRegressor: sgd_from_sklearn,
    SGDClassifier: sgd_from_sklearn,
}


def from_sklearn(model: Any, **params: Any) -> Any:
    """Return the skort equivalent of a scikit-learn model.

    A fitted model predicts the same at once, and `partial_fit` goes on from its
    weights, step count and optimizer state. The original is left as it is.

    Parameters
    ----------
    model : estimator
        An `MLPRegressor`, `MLPClassifier`, `SGDRegressor` or `SGDClassifier`, fitted or
        not, or a `Pipeline` that ends in one.

    **params : dict
        Parameters to set on the new estimator.

    Returns
    -------
    estimator : estimator
        The skort estimator, or a copy of the pipeline that ends in it.

    Raises
    ------
    TypeError
        For any other model, including a subclass of those above.

    Examples
    --------
    >>> from sklearn.neural_network import MLPRegressor
    >>> import skort
    >>> skort.from_sklearn(MLPRegressor(alpha=0.1), dtype="float32")
    ORTMLPRegressor(alpha=0.1, dtype='float32')
    """
    if isinstance(model, Pipeline) and model.steps:
        *transformers, (name, last) = model.steps
        converted = from_sklearn(last, **params)
        pipeline = copy.copy(model)
        pipeline.steps = [*copy.deepcopy(transformers), (name, converted)]
        return pipeline
    if type(model) not in _COPY_STATE:
        found = model if isinstance(model, type) else f"a {type(model).__name__}"
        supported = ", ".join(cls.__name__ for cls in _COPY_STATE)
        raise TypeError(
            f"from_sklearn cannot convert {found}. It takes an instance of one of "
            f"{supported}, or a Pipeline that ends in one."
        )
    cls = getattr(skort, f"ORT{type(model).__name__}")
    estimator = cls(**copy.deepcopy(model.get_params(deep=False))).set_params(**params)
    copy_metadata_requests(model, estimator)
    if getattr(model, estimator._weights_attribute, None) is not None:
        estimator._validate_params()  # it may predict before it next trains
        _COPY_STATE[type(model)](model, estimator)
        estimator._adopt_attributes()
    return estimator
