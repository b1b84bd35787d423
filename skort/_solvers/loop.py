"""The training loop.

A fit is independent runs on one data set: one for a network, one for each class of a
linear model, one for each member of an ensemble. A family of models gives the loop a
`Solver`, which makes the runs and reads the fitted state off them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from skort._engines.choice import Compute
from skort._engines.tables import CHUNK_BYTES
from skort._graph.network import Network
from skort._runtime.threads import run_tasks
from skort._runtime.warning import warn
from skort._solvers.run import Run
from skort._solvers.validation import Validator
from skort._steps.data import Samples
from skort._steps.trainer import Trainer

_Run = TypeVar("_Run", bound=Run)


class FitCall(NamedTuple):
    """The data of one call of `fit` or `partial_fit`, and how to go through it."""

    data: Samples
    validation: Samples | None
    dtype: np.dtype
    n_outputs: int
    random_state: np.random.RandomState
    #: Whether it is a `partial_fit`, and whether it goes on from fitted weights.
    incremental: bool
    resume: bool
    compute: Compute
    #: The parameters that all families have.
    max_iter: int
    early_stopping: bool
    verbose: int


class Monitor(Protocol):
    """Looks at the model around each epoch."""

    def begin_epoch(self) -> None: ...

    def end_epoch(self) -> bool:
        """Return whether to stop."""


class Solver(ABC):
    call: FitCall
    network: Network
    engine: str
    survives_interrupt = True

    def solve(self, monitor: Monitor | None) -> None:
        """Train. After Ctrl-C, `fit` keeps the weights reached if they make a model."""
        try:
            is_stopped = self._iterate(monitor)
        except KeyboardInterrupt:
            survives = self.survives_interrupt and not self.call.incremental
            if not (survives and self._has_model()):
                raise
            warn("Training interrupted by user.")
            is_stopped = True
        self._finish(is_stopped)

    @abstractmethod
    def state(self) -> Any:
        """Return what has been reached, as arrays that no later epoch changes."""

    @abstractmethod
    def _iterate(self, monitor: Monitor | None) -> bool:
        """Train to the end, and return whether the monitor stopped it sooner."""

    def _finish(self, is_stopped: bool) -> None:  # noqa: B027
        """Refuse a result that can't be used, and warn of a doubtful one."""

    def _has_model(self) -> bool:
        return True


class EpochSolver(Solver, Generic[_Run]):
    runs: list[_Run]
    trainer: Trainer
    validator: Validator | None = None
    #: Whether the runs wait for each other, so as to share each block of the rows.
    in_lockstep = True
    #: How many runs train at a time, on how many threads.
    max_active: int | None = None
    n_threads = 1

    def _iterate(self, monitor: Monitor | None) -> bool:
        if monitor is None and not self.call.verbose:
            self._advance(self.call.max_iter)
            return False
        for epoch in range(1, self.call.max_iter + 1):
            if monitor is not None:
                monitor.begin_epoch()
            self._advance(epoch)
            if self.call.verbose:
                self._report()
            if monitor is not None and monitor.end_epoch():
                return True
            if all(run.has_converged for run in self.runs):
                break
        return False

    def _advance(self, until: int) -> None:
        self.train(self.runs, until, self.n_threads)

    def train(self, runs: list[_Run], until: int, n_threads: int) -> None:
        """Train each run until it converges or has had `until` epochs."""
        max_epochs = self._max_epochs(runs) if until > 1 else 1
        groups = [runs] if self.in_lockstep else [[run] for run in runs]
        tasks = [self._epochs(group, until, max_epochs, n_threads) for group in groups]
        if (n := self.max_active) and n < len(tasks):
            tasks = [chain(*tasks[i::n]) for i in range(n)]
        run_tasks(tasks, n_threads)

    def _epochs(
        self, runs: list[_Run], until: int, max_epochs: int, n_threads: int
    ) -> Iterator[None]:
        """Train runs in lockstep. Yield where others may have their turn."""
        while runs := [
            x for x in runs if len(x.losses) < until and not x.has_converged
        ]:
            for run in runs:
                run.begin_epochs(min(until - len(run.losses), max_epochs))
            for trainer in self._trainers(len(runs[0].losses)):
                yield from _as_one([run.train(trainer) for run in runs], n_threads)
            for validator in self._validators():
                yield from _as_one([run.validate(validator) for run in runs], n_threads)
            for run in runs:
                run.end_epochs()
            yield

    def _trainers(self, epoch: int) -> Iterable[Trainer]:
        """Return a trainer for each block of the rows."""
        return [self.trainer]

    def _validators(self) -> Iterable[Validator]:
        return [] if self.validator is None else [self.validator]

    def _epochs_per_call(self) -> int:
        return self.trainer.max_epochs

    def _max_epochs(self, runs: list[_Run]) -> int:
        """Return how many epochs fit in a call, and in the memory for what it keeps."""
        run, n_epochs = runs[0], self._epochs_per_call()
        if n_epochs == 1 or not run.keeps_epochs:
            return n_epochs
        n_bytes = sum(x.nbytes for x in run.read().values())
        n_bytes *= len(runs[: self.max_active])
        n_validated = len((self.call.validation or self.call.data).y)
        n_bytes += 8 * n_validated * self.network.n_outputs
        return min(n_epochs, CHUNK_BYTES // n_bytes or 1)

    def _has_model(self) -> bool:
        return len(self.runs) == 1 or all(run.has_begun for run in self.runs)

    @abstractmethod
    def _report(self) -> None:
        """Print the last epoch."""


def _as_one(tasks: list[Iterator[None]], n_threads: int) -> Iterator[None]:
    if len(tasks) == 1:
        yield from tasks[0]
    else:
        run_tasks(tasks, n_threads)


def combined(
    curves: Iterable[list[float]], function: Callable[[Sequence[float]], float]
) -> list[float]:
    """Return `function` of each epoch's values. A run that stopped keeps its last."""
    if len(curves := [curve for curve in curves if curve]) == 1:
        return curves[0].copy()
    length = max(map(len, curves), default=0)
    padded = [curve + curve[-1:] * (length - len(curve)) for curve in curves]
    return list(map(function, zip(*padded)))
