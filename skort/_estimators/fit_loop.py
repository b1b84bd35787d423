"""The loop over epochs that every estimator shares, and its callbacks."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

#: An adaptive rate is lowered no further than this.
MIN_ADAPTIVE_RATE = 1e-6


class Samples(NamedTuple):
    """Validated data. `y` is (n, outputs), or a vector of class numbers.

    If there are `rows`, only those of `X` count, and `y` and `weight` hold only them.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    rows: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> Samples:
        weight = None if self.weight is None else self.weight[rows]
        return Samples(self.X, self.y[rows], weight, rows)


class FitCall(NamedTuple):
    """What one call of `fit` or `partial_fit` trains on, and how."""

    data: Samples
    validation: Samples | None
    dtype: np.dtype
    n_outputs: int
    random_state: np.random.RandomState
    incremental: bool
    #: Whether the estimator goes on from its own fitted weights.
    resume: bool

    def map_samples(self, function: Callable[[Samples], Samples]) -> FitCall:
        validation = None if self.validation is None else function(self.validation)
        return self._replace(data=function(self.data), validation=validation)


class Progress:
    """Reports a fit's epochs to scikit-learn's callbacks. This one has none."""

    def begin_epoch(self) -> None:
        pass

    def end_epoch(self) -> bool:
        """Return whether a callback asks to stop."""
        return False


class Run(ABC):
    """One call's training. It keeps the estimator's history up to date as it goes."""

    def __init__(self, estimator: Any, call: FitCall) -> None:
        self.estimator = estimator
        self.call = call
        self.max_iter = 1 if call.incremental else int(estimator.max_iter)

    def train(self, progress: Progress) -> None:
        try:
            self.iterate(progress)
        except KeyboardInterrupt:
            if self.call.incremental:  # it is meant for the caller's loop
                raise
            warnings.warn("Training interrupted by user.", stacklevel=2)
        self.finish()

    @abstractmethod
    def iterate(self, progress: Progress) -> None: ...

    @abstractmethod
    def publish(self) -> None:
        """Write the weights reached to the estimator."""

    @abstractmethod
    def finish(self) -> None:
        """Write the final weights to the estimator, or raise if they are unusable."""


class EpochRun(Run):
    def iterate(self, progress: Progress) -> None:
        self.estimator.n_iter_ = 0
        for _ in range(self.max_iter):
            progress.begin_epoch()
            converged = self.epoch()
            if progress.end_epoch():
                return
            if converged:
                break
        if not self.call.incremental:
            self.warn_unless(converged)

    @abstractmethod
    def epoch(self) -> bool:
        """Train for an epoch, and return whether the stopping rule is met."""

    @abstractmethod
    def warn_unless(self, converged: bool) -> None: ...


class CallbackProgress(Progress):
    def __init__(self, run: Run, X: Any, y: Any, sample_weight: Any) -> None:
        self._run = run
        self._fit = run.estimator._init_callback_context(
            task_name="partial_fit" if run.call.incremental else "fit",
            max_subtasks=run.max_iter,
        )
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self._arguments = {
            "estimator": run.estimator,
            "X": X,
            "y": y,
            "metadata": metadata,
        }

    def train(self) -> None:
        self._fit.call_on_fit_task_begin(**self._arguments)
        self._run.train(self)
        self._fit.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})

    def begin_epoch(self) -> None:
        self._epoch = self._fit.subcontext(task_name="epoch")
        self._epoch.call_on_fit_task_begin(
            **self._arguments, reconstruction_attributes=self._snapshot
        )

    def end_epoch(self) -> bool:
        return self._epoch.call_on_fit_task_end(
            **self._arguments, reconstruction_attributes=self._snapshot
        )

    def _snapshot(self) -> dict[str, Any]:
        """Ready the estimator for the shallow copy that a callback is about to get."""
        self._run.publish()
        attributes = vars(self._run.estimator)
        return {k: copy.copy(x) for k, x in attributes.items() if type(x) is list}


_spare_generators: list[np.random.RandomState] = []


@contextmanager
def seeded(random_state: Any) -> Iterator[np.random.RandomState]:
    """Lend what `check_random_state` gives. Reseeding is cheaper than making one."""
    if not isinstance(random_state, Integral):
        own = isinstance(random_state, np.random.RandomState)
        before = random_state.get_state(legacy=False) if own else None
        try:
            yield check_random_state(random_state)
        except BaseException:
            if own:  # it is a parameter, and a failed call changes nothing
                random_state.set_state(before)
            raise
        return
    try:
        generator = _spare_generators.pop()
    except IndexError:
        generator = np.random.RandomState()
    generator.seed(int(random_state))
    yield generator
    _spare_generators.append(generator)


def check_validation_weight(weight: np.ndarray | None) -> None:
    if weight is not None and not weight.any():
        raise ValueError(
            "The sample weights for validation set are all zero, consider using a "
            "different random state."
        )
