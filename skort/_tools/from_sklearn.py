"""Turning scikit-learn's estimators into skort's."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

from skort._estimators.base import BaseORTEstimator
from skort._estimators.interop.sklearn_common import copy_metadata_requests
from skort._estimators.interop.sklearn_mlp import mlp_from_sklearn
from skort._estimators.interop.sklearn_sgd import sgd_from_sklearn
from skort._estimators.mlp import BaseMLP
from skort._estimators.public.mlp import ORTMLPClassifier, ORTMLPRegressor
from skort._estimators.public.sgd import ORTSGDClassifier, ORTSGDRegressor
from skort._tools.nested import Nested, at_step

#: Those for which scikit-learn has the same model.
WITH_COUNTERPARTS = ORTMLPRegressor, ORTMLPClassifier, ORTSGDRegressor, ORTSGDClassifier

_OURS = {cls._counterpart: cls for cls in WITH_COUNTERPARTS}
_NAMES = ", ".join(cls.__name__ for cls in _OURS)


def from_sklearn(model: Any, **params: Any) -> Any:
    """Return a copy of a model, with skort's estimators in place of scikit-learn's.

    A fitted one predicts the same at once, and `partial_fit` goes on from its weights,
    step count and optimizer state. Steps keep their names, so grids keep working. The
    original is left as it is.

    Parameters
    ----------
    model : estimator
        An `MLPRegressor`, `MLPClassifier`, `SGDRegressor` or `SGDClassifier`, or any
        model that holds some, such as a pipeline, a search or an ensemble. It may be
        fitted or not.

    **params : dict
        Parameters to set on each new estimator.

    Returns
    -------
    model : estimator
        The converted copy.

    Raises
    ------
    TypeError
        If the model holds none of those estimators, or a subclass of one.

    See Also
    --------
    to_sklearn : The other way.

    Examples
    --------
    >>> from sklearn.neural_network import MLPRegressor
    >>> import skort
    >>> skort.from_sklearn(MLPRegressor(alpha=0.1), dtype="float32")
    ORTMLPRegressor(alpha=0.1, dtype='float32')
    """
    nested = Nested(model, opaque=(BaseORTEstimator, *_OURS))
    if not (found := nested.instances(tuple(_OURS))):
        what = model if isinstance(model, type) else f"a {type(model).__name__}"
        raise TypeError(
            f"from_sklearn cannot convert {what}. It takes an instance of one of "
            f"{_NAMES}, or a model that holds some."
        )
    return nested.copy(
        {id(x): at_step(path, partial(_convert, x, params)) for path, x in found}
    )


def _convert(model: Any, params: dict[str, Any]) -> Any:
    if (cls := _OURS.get(type(model))) is None:
        raise TypeError(
            f"from_sklearn cannot convert a {type(model).__name__}: it would lose what "
            f"that subclass adds. It takes {_NAMES}."
        )
    estimator = cls(**copy.deepcopy(model.get_params(deep=False))).set_params(**params)
    copy_metadata_requests(model, estimator)
    if getattr(model, estimator._weights_attribute, None) is not None:
        estimator._validate_params()  # it may predict before it next trains
        if isinstance(estimator, BaseMLP):
            mlp_from_sklearn(model, estimator)
        else:
            sgd_from_sklearn(model, estimator)
        estimator._adopt_attributes()
    return estimator
