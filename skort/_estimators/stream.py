"""Keeping a run from one small `partial_fit` to the next.

Setting a run up takes longer than a small step, and gives the same run again for as
long as every attribute of the estimator is the object that the last call left.
"""

from __future__ import annotations

from operator import is_
from typing import Any

from skort._estimators.network_run import NetworkRun

#: The estimator's attribute. It is never pickled.
KEPT_RUN = "_kept_run"


def keep_run(estimator: Any, run: NetworkRun) -> None:
    if run.pause():
        setattr(estimator, KEPT_RUN, (run, _parts(estimator)))


def take_run(estimator: Any) -> NetworkRun | None:
    """Remove the kept run, which a failure would spoil; return it if it is current."""
    run, seen = vars(estimator).pop(KEPT_RUN, (None, None))
    if run is None:
        return None
    parts = _parts(estimator)
    return run if len(parts) == len(seen) and all(map(is_, parts, seen)) else None


def _parts(estimator: Any) -> list[Any]:
    # Edits in place need no check: the weights are views of the run's own state.
    return [*vars(estimator).values(), *estimator._weights()]
