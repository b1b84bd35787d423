"""Keeping a run from one small `partial_fit` to the next.

Setting a run up takes longer than a small step, and gives the same run again for as
long as every attribute of the estimator is the object that the last call left. Such a
call skips what `_fit` derives from the estimator, and does what depends on the data.
"""

from __future__ import annotations

from operator import is_
from typing import Any

from skort._estimators.fit_loop import FitCall, seeded
from skort._estimators.inputs import are_plain
from skort._estimators.network import BaseNetworkEstimator
from skort._estimators.network_run import NetworkRun
from skort._estimators.rollback import RestoredOnError

_KEPT_RUN = "_kept_run"


class StreamingNetworkEstimator(BaseNetworkEstimator):
    _transient = (*BaseNetworkEstimator._transient, _KEPT_RUN)
    _fitted_state = (*BaseNetworkEstimator._fitted_state, _KEPT_RUN)

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> None:
        # It is taken out, because a failure would spoil it.
        run, seen = self.__dict__.pop(_KEPT_RUN, (None, None))
        is_simple = sample_weight is None and are_plain(self, X, y)
        if is_simple and run is not None and self._is_as(seen):
            self._go_on(run, X, y, classes)
        else:
            run = self._fit(X, y, sample_weight, incremental=True, classes=classes)
        if is_simple and run.pause():
            setattr(self, _KEPT_RUN, (run, self._parts()))

    def _go_on(self, run: NetworkRun, X: Any, y: Any, classes: Any) -> None:
        with RestoredOnError(self), seeded(self.random_state) as generator:
            self._learn_targets(y, classes, resume=True, incremental=True)
            data, width = self._samples(X, y, None), self.n_outputs_
            self._check_outputs(data.y, width)
            call = FitCall(
                data, None, run.dtype, width, generator, incremental=True, resume=True
            )
            run.go_on(self, self._prepare(call))

    def _is_as(self, seen: list[Any]) -> bool:
        parts = self._parts() if self.__sklearn_is_fitted__() else []
        return len(parts) == len(seen) and all(map(is_, parts, seen))

    def _parts(self) -> list[Any]:
        # Edits in place need no check: the weights are views of the run's own state.
        return [*vars(self).values(), *self._weights()]
