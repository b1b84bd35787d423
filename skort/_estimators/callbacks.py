"""Reporting a fit's epochs to scikit-learn's callbacks."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from skort._solvers.loop import Solver

if TYPE_CHECKING:
    from skort._estimators.base import BaseORTEstimator

try:
    from sklearn.callback import CallbackSupportMixin
except ModuleNotFoundError:  # scikit-learn 1.8 has no callbacks
    CallbackSupportMixin = ABC

_HOOKS = "on_fit_task_begin", "on_fit_task_end"
_METADATA = "sample_weight", "X_val", "y_val", "sample_weight_val"


def solve_with_callbacks(
    estimator: BaseORTEstimator,
    solver: Solver,
    publish: Callable[[], None],
    data: tuple[Any, ...],
) -> None:
    """Publish the model after every epoch, and put the old one back on a failure."""
    from sklearn.callback import with_callbacks

    before = estimator.__dict__
    estimator.__dict__ = before.copy()
    try:
        with_callbacks(_watched_fit)(estimator, solver, publish, data)
    except BaseException:
        estimator.__dict__ = before
        raise


def _watched_fit(
    estimator: BaseORTEstimator,
    solver: Solver,
    publish: Callable[[], None],
    data: tuple[Any, ...],
) -> None:
    method = "partial_fit" if solver.call.incremental else "fit"
    begin, end = _hook_arguments(estimator, method, *data)
    context = estimator._init_callback_context(
        task_name=method, max_subtasks=solver.call.max_iter
    )
    # There is no fitted model yet.
    context.call_on_fit_task_begin(**begin | {"reconstruction_attributes": None})
    solver.solve(_CallbackMonitor(context, begin, end, publish))
    publish()
    context.call_on_fit_task_end(**end)


def _hook_arguments(
    estimator: BaseORTEstimator, method: str, X: Any, y: Any, *others: Any
) -> list[dict[str, Any]]:
    """Return the arguments for each of `_HOOKS`. `others` are as in `_METADATA`."""
    given = {name: x for name, x in zip(_METADATA, others) if x is not None}
    can_route = hasattr(estimator, "_add_callback_routing")  # from scikit-learn 1.10
    if can_route and get_config()["enable_metadata_routing"]:
        metadata = process_routing(estimator, method, **given).callback
    else:
        weights = {name: x for name, x in given.items() if name == "sample_weight"}
        metadata = dict.fromkeys(_HOOKS, weights or None)
    arguments = {"estimator": estimator, "X": X, "y": y}
    arguments["reconstruction_attributes"] = {}  # each epoch's model is published
    return [arguments | {"metadata": metadata[hook]} for hook in _HOOKS]


class _CallbackMonitor:
    def __init__(
        self,
        context: Any,
        begin: dict[str, Any],
        end: dict[str, Any],
        publish: Callable[[], None],
    ) -> None:
        self._fit, self._begin, self._end, self._publish = context, begin, end, publish
        self._epoch: Any = None

    def begin_epoch(self) -> None:
        if self._epoch is None:
            self._publish()
        self._epoch = self._fit.subcontext(task_name="epoch")
        self._epoch.call_on_fit_task_begin(**self._begin)

    def end_epoch(self) -> bool:
        self._publish()
        return self._epoch.call_on_fit_task_end(**self._end)
