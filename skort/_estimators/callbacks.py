"""Reporting a fit's epochs to scikit-learn's callbacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sklearn.callback import with_callbacks

from skort._fitting.call import FitCall, Monitor, State

if TYPE_CHECKING:
    from skort._estimators.base import BaseORTEstimator


def run_fit(
    estimator: BaseORTEstimator,
    draft: BaseORTEstimator,
    call: FitCall,
    data: tuple[Any, Any, Any],
    fit: Callable[[Monitor[State]], State],
    attributes: Callable[[State], dict[str, Any]],
) -> None:
    """Run `fit` and publish its state. With callbacks, do so after every epoch."""
    if not call.is_watched:
        return estimator._publish(draft, attributes(fit(Monitor())))
    before = vars(estimator)
    estimator.__dict__ = before.copy()
    try:
        _watched_fit(estimator, draft, call, data, fit, attributes)
    except BaseException:
        estimator.__dict__ = before
        raise


@with_callbacks
def _watched_fit(
    estimator: BaseORTEstimator,
    draft: BaseORTEstimator,
    call: FitCall,
    data: tuple[Any, Any, Any],
    fit: Callable[[Monitor[State]], State],
    attributes: Callable[[State], dict[str, Any]],
) -> None:
    def publish(state: State) -> None:
        # The callbacks' own attributes, and any parameter that one has set, stay.
        kept = {name: x for name, x in vars(estimator).items() if name in not_fitted}
        estimator._publish(draft, kept | attributes(state))

    not_fitted = {"_callback_fit_ctx", "_skl_callbacks_to_teardown"}
    not_fitted.update(estimator._get_param_names())
    context = estimator._init_callback_context(
        task_name="partial_fit" if call.incremental else "fit",
        max_subtasks=draft._n_epochs(call),
    )
    X, y, weight = data
    metadata = None if weight is None else {"sample_weight": weight}
    arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
    context.call_on_fit_task_begin(**arguments)
    publish(fit(_CallbackMonitor(context, arguments, publish)))
    context.call_on_fit_task_end(**arguments, reconstruction_attributes={})


class _CallbackMonitor(Monitor[State]):
    def __init__(
        self, context: Any, arguments: dict[str, Any], publish: Callable[[State], None]
    ) -> None:
        self._fit, self._publish = context, publish
        self._arguments = arguments | {"reconstruction_attributes": {}}
        self._epoch: Any = None

    def begin_epoch(self, state: Callable[[], State]) -> None:
        if self._epoch is None:
            self._publish(state())
        self._epoch = self._fit.subcontext(task_name="epoch")
        self._epoch.call_on_fit_task_begin(**self._arguments)

    def end_epoch(self, state: Callable[[], State]) -> bool:
        self._publish(state())
        return self._epoch.call_on_fit_task_end(**self._arguments)
