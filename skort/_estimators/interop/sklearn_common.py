"""Moving parameters and attributes between an estimator and its counterpart."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable
from typing import Any

from sklearn import config_context

_DATA_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "classes_", "n_iter_", "t_")


def copy_attributes(source: Any, target: Any, names: Iterable[str]) -> None:
    """Copy the attributes that all estimators have, and `names`, where they exist."""
    for name in (*_DATA_ATTRIBUTES, *names):
        if hasattr(source, name):
            setattr(target, name, copy.deepcopy(getattr(source, name)))


def copy_metadata_requests(source: Any, target: Any) -> None:
    """Repeat on `target` the calls of `set_fit_request` and its like on `source`."""
    # From scikit-learn 1.10, `get_metadata_routing` gives a router to the callbacks.
    ours, theirs = source._get_metadata_request(), target._get_metadata_request()
    for method in ("fit", "partial_fit", "score"):
        accepted = getattr(theirs, method).requests
        requests = {
            name: alias
            for name, alias in getattr(ours, method).requests.items()
            if name in accepted and alias != accepted[name]
        }
        if requests:
            with config_context(enable_metadata_routing=True):
                getattr(target, f"set_{method}_request")(**requests)


def make_counterpart(estimator: Any, cls: type, unsupported: Iterable[str]) -> Any:
    """Return an unfitted `cls` with the parameters that it shares with `estimator`.

    Those named in `unsupported` keep their defaults, with a warning.
    """
    dropped = list(unsupported)
    if dropped:
        settings = ", ".join(f"{name}={getattr(estimator, name)!r}" for name in dropped)
        warnings.warn(
            f"{cls.__name__} cannot represent {settings}. The converted model predicts "
            "the same, but would train on without that.",
            stacklevel=4,
        )
    names = [name for name in cls().get_params() if name not in dropped]
    model = cls(**{name: copy.deepcopy(getattr(estimator, name)) for name in names})
    copy_metadata_requests(estimator, model)
    return model
