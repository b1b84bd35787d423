"""Turning skort's estimators into scikit-learn's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator

from skort._estimators.base import BaseORTEstimator
from skort._estimators.interop.sklearn_common import make_counterpart
from skort._runtime.warning import warn
from skort._sklearn_private import validate_parameter_constraints
from skort._tools.from_sklearn import WITH_COUNTERPARTS
from skort._tools.nested import Nested, at_step

_NAMES = ", ".join(cls.__name__ for cls in WITH_COUNTERPARTS)
#: These say how a model is computed, not which model it is.
_EXECUTION = "dtype", "n_threads", "device", "engine", "gradients"


def to_sklearn(model: Any) -> Any:
    """Return a copy of a model, with scikit-learn's estimators in place of skort's.

    It needs no skort to unpickle. A fitted one predicts the same, and can train on.
    Steps keep their names, so grids keep working. The original is left as it is.

    A setting that scikit-learn lacks, such as `dropout`, is an error in a model that is
    not fitted. In a fitted one it is dropped with a warning, unless the predictions
    depend on it.

    Parameters
    ----------
    model : estimator
        One of skort's MLP or SGD estimators, or any model that holds some, such as a
        pipeline, a search or an ensemble. It may be fitted or not.

    Returns
    -------
    model : estimator
        The converted copy.

    Raises
    ------
    TypeError
        If the model holds none of those estimators, a subclass of one, or a tabular or
        graph estimator.

    ValueError
        For a setting that can't be dropped.

    See Also
    --------
    from_sklearn : The other way.

    Examples
    --------
    >>> from sklearn.ensemble import BaggingRegressor
    >>> import skort
    >>> skort.to_sklearn(BaggingRegressor(skort.ORTMLPRegressor(alpha=0.1)))
    BaggingRegressor(estimator=MLPRegressor(alpha=0.1))
    """
    nested = Nested(model, opaque=(BaseORTEstimator,))
    if not (found := nested.instances(BaseORTEstimator)):
        what = model if isinstance(model, type) else f"a {type(model).__name__}"
        raise TypeError(
            f"to_sklearn cannot convert {what}. It takes an instance of one of "
            f"{_NAMES}, or a model that holds some."
        )
    is_fitted = any(x.__sklearn_is_fitted__() for _, x in found)
    converted = {
        id(x): at_step(path, partial(_convert, x, is_fitted)) for path, x in found
    }
    for path, search in nested.instances(BaseEstimator):
        at_step(path, partial(_check_grids, search, is_fitted))
    return nested.copy(converted)


def _convert(estimator: Any, may_drop: bool) -> Any:
    name, cls = type(estimator).__name__, estimator._counterpart
    if cls is None:
        raise TypeError(
            f"scikit-learn has no counterpart of {name}. Use skort.to_onnx to deploy "
            "it without skort."
        )
    if type(estimator) not in WITH_COUNTERPARTS:
        raise TypeError(
            f"to_sklearn cannot convert a {name}: it would lose what that subclass "
            f"adds. It takes {_NAMES}."
        )
    if estimator.__sklearn_is_fitted__():
        return estimator.to_sklearn()
    defaults, shared = vars(type(estimator)()), cls._get_param_names()
    lacking = {
        key: value
        for key, value in estimator.get_params(deep=False).items()
        if key not in _EXECUTION
        and not _accepts(cls, key, value)
        and (key in shared or repr(value) != repr(defaults[key]))
    }
    if lacking and not may_drop:
        settings = ", ".join(f"{key}={value!r}" for key, value in lacking.items())
        raise ValueError(
            f"{cls.__name__} cannot represent {settings}, so it would train another "
            "model."
        )
    return make_counterpart(estimator, cls, lacking)


def _accepts(cls: Any, name: str, value: Any) -> bool:
    try:
        validate_parameter_constraints(cls._parameter_constraints, {name: value}, "")
    except ValueError:
        return False
    return name in cls._get_param_names()


def _check_grids(search: Any, is_fitted: bool) -> None:
    for key, cls in _unsupported_entries(search):
        message = f"{cls.__name__} cannot represent the grid's values of {key!r}"
        if not is_fitted:
            raise ValueError(f"{message}. Take them out of the grid.")
        warn(f"{message}. The converted search predicts the same, but can't refit.")


def _unsupported_entries(search: Any) -> Iterator[tuple[str, type]]:
    """Yield the keys of a search's grids that a counterpart would refuse, with it."""
    own = vars(search)
    grids = own.get("param_grid") or own.get("param_distributions")
    if not grids or "estimator" not in own:
        return
    steps = {"": search.estimator, **search.estimator.get_params()}
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        for key, values in grid.items():
            step, _, name = key.rpartition("__")
            owners = grid.get(step, [steps.get(step)])
            ours = [x for x in owners if isinstance(x, BaseORTEstimator)]
            for cls in {owner._counterpart for owner in ours}:
                listed = [] if hasattr(values, "rvs") else values
                is_valid = all(_accepts(cls, name, value) for value in listed)
                if not is_valid or name not in cls._get_param_names():
                    yield key, cls
