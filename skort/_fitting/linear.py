"""A linear model's fit: scikit-learn's split and seeds, and classes side by side."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit
from sklearn.utils import check_random_state

from skort._engines.sizing import START_WORK, step_work
from skort._engines.tables import is_memory_map
from skort._fitting.call import (
    FitCall,
    Monitor,
    absorb_interrupt,
    check_validation_weight,
)
from skort._fitting.linear_problem import (
    SCALING_ADVICE,
    LinearSettings,
    LinearState,
    Problem,
    RowOrder,
    Weights,
)
from skort._fitting.seeds import seeded, sgd_permutation
from skort._fitting.split import stratified_split
from skort._runtime import profiler
from skort._runtime.threads import choose_threads, side_by_side
from skort._runtime.warning import warn
from skort._training.data import COPY_BYTES, Samples, TrainingSet

_MAX_SEED = 2**31 - 1
#: Each problem in training holds 8 bytes a row. Beyond this they train in turns.
_ORDER_BYTES = 64 << 20


class _Result(NamedTuple):
    """What a problem has reached."""

    weights: Weights
    latest: Weights
    objectives: Sequence[float] = ()
    scores: Sequence[float] = ()
    mean_loss: float = 0.0


def fit_linear(
    settings: LinearSettings,
    state: LinearState,
    call: FitCall,
    monitor: Monitor[LinearState],
) -> LinearState:
    """Return the state after training. Each problem stops on its own."""
    fit = _Problems(settings, state, call)
    n_problems, is_followed = len(fit.columns), call.is_watched or settings.verbose
    size = n_problems if is_followed else _ORDER_BYTES // (8 * len(call.data.y))
    size, is_stopped = max(size, fit.n_threads), False
    turns = [range(i, min(i + size, n_problems)) for i in range(0, n_problems, size)]
    try:
        while turns:
            fit.start(turns.pop(0))
            for epoch in range(settings.max_iter):
                monitor.begin_epoch(fit.state)
                has_converged = fit.epoch(epoch + 1)
                if (is_stopped := monitor.end_epoch(fit.state)) or has_converged:
                    break
    except KeyboardInterrupt:
        if turns:  # some classes have not trained at all
            raise
        absorb_interrupt(call)
        is_stopped = True
    state = fit.final_state()
    is_exhausted = len(state.loss_curve) == settings.max_iter and not is_stopped
    if is_exhausted and settings.tol is not None:
        warn(
            "Maximum number of iteration reached before convergence. Consider "
            "increasing max_iter to improve the fit.",
            ConvergenceWarning,
        )
    return state


class _Problems:
    def __init__(
        self, settings: LinearSettings, state: LinearState, call: FitCall
    ) -> None:
        self._start, self._call, self._started = state, call, time.perf_counter()
        X, network = call.data.X, settings.step.network
        # Shuffled rows of a data frame are slow to read, so it is copied to row order.
        is_strided = isinstance(X, np.ndarray) and not X.flags.c_contiguous
        limit = np.inf if is_strided and not is_memory_map(X) else COPY_BYTES
        self._data = TrainingSet(call.data, network, settings.compute.device, limit)
        width = network.n_outputs
        self.columns = [slice(i, i + width) for i in range(0, call.n_outputs, width)]
        self._rows, self._validation = _draw_rows(settings, call, len(self.columns))

        self.n_threads = 1
        if len(self.columns) > 1 and profiler.current() is None:
            n_steps = self._data.n_rows * call.n_outputs
            work = n_steps * step_work(network, self._data, 1, "fused")
            shares = min(len(self.columns), work / START_WORK)
            self.n_threads = choose_threads(settings.compute.n_threads, shares)
            settings = settings._replace(compute=settings.compute._replace(n_threads=1))
        self._settings, self._engine = settings, state.engine
        self._ended: dict[int, _Result] = {}
        self._training: dict[int, Problem] = {}

    def _end_turn(self) -> None:
        for number in list(self._training):
            self._ended[number] = result = self._result(number)
            self._training.pop(number).check_finite(result.weights)

    def start(self, numbers: range) -> None:
        """Train these problems from now on, in place of the last ones."""
        self._end_turn()
        for i in numbers:
            shared = self._data, self._validation, self._rows[i]
            self._training[i] = Problem(
                self._settings, self._start, self.columns[i], *shared
            )
            self._engine = self._training[i].trainer.engine

    def epoch(self, number: int) -> bool:
        """Train for an epoch, and return whether every problem has converged."""
        if self._settings.verbose:
            print(f"-- Epoch {number}")
        active = [problem for problem in self._training.values() if problem.is_active]
        side_by_side([problem.epoch() for problem in active], self.n_threads)
        has_converged = not any(problem.is_active for problem in active)
        if self._settings.verbose:
            self._print_epoch(number, has_converged)
        return has_converged

    def _result(self, number: int) -> _Result:
        if (problem := self._training.get(number)) is not None:
            weights = problem.weights()
            latest = problem.latest() if self._settings.step.average else weights
            return _Result(
                weights, latest, problem.objectives, problem.scores, problem.mean_loss
            )
        start, columns = self._start, self.columns[number]
        return self._ended.get(number) or _Result(
            start.weights.of(columns), start.latest.of(columns)
        )

    def state(self) -> LinearState:
        results = [self._result(i) for i in range(len(self.columns))]
        loss_curve = _summed([result.objectives for result in results])
        weights = latest = _joined([result.weights for result in results])
        if self._settings.step.average:
            latest = _joined([result.latest for result in results])
        return LinearState(
            weights,
            latest,
            self._start.t + len(loss_curve) * self._data.n_rows,
            loss_curve,
            [score / len(results) for score in _summed([x.scores for x in results])],
            self._engine,
        )

    def final_state(self) -> LinearState:
        self._end_turn()
        # Far worse than predicting zero. Sound fits of margins can reach large losses.
        worst = max((result.mean_loss for result in self._ended.values()), default=0)
        if not worst <= 1e3 and not worst <= 1e3 * self._expected_loss():
            warn(
                f"Training diverged: the mean loss is {worst:.3g}. {SCALING_ADVICE} So "
                "might a lower learning rate.",
                ConvergenceWarning,
            )
        return self.state()

    def _expected_loss(self) -> float:
        if self._settings.is_classifier:
            return 1e3
        return 1 + np.square(self._call.data.y, dtype=float).mean()

    def _print_epoch(self, number: int, has_converged: bool) -> None:
        state, problems = self.state(), self._training.values()
        (coef, intercept), seconds = state.latest, time.perf_counter() - self._started
        scores = state.validation_scores[-1:]
        print(
            f"Norm: {np.linalg.norm(coef):.2f}, NNZs: {np.count_nonzero(coef)}, "
            f"Bias: {intercept.mean():.6f}, "
            f"T: {max(problem.trainer.rows_done for problem in problems)}, "
            f"Avg. loss: {sum(problem.mean_loss for problem in problems):f}, "
            f"Objective: {state.loss_curve[-1]:f}"
            + "".join(f", Validation score: {score:f}" for score in scores)
            + f"\nTotal training time: {seconds:.2f} seconds."
        )
        if has_converged:
            print(f"Convergence after {number} epochs took {seconds:.2f} seconds")


def _draw_rows(
    settings: LinearSettings, call: FitCall, n_problems: int
) -> tuple[list[RowOrder], Samples | None]:
    """Return each problem's rows, and the validation set.

    For one row a step, the draws are scikit-learn's, in its order. Besides the seed of
    each problem's shuffle it draws one for its data set, which nothing uses.
    """
    generator, n_rows = call.random_state, len(call.data.y)
    is_exact = settings.step.one_row
    is_binary = settings.is_classifier and call.n_outputs == 1
    if is_exact and is_binary:
        generator.randint(1, _MAX_SEED)
    is_held_out, validation = _split(settings, call)
    order = np.arange(n_rows, dtype=np.int32)
    permutations: Sequence[Callable[[], np.ndarray]]
    if not is_exact:
        if is_held_out is not None:
            order, is_held_out = order[~is_held_out], None
        shared = order
        if settings.shuffle:
            shared = generator.permutation(len(order)).astype(np.int32)
        permutations = [lambda: shared] * n_problems
    elif call.n_outputs > 1:
        seeds = generator.randint(_MAX_SEED, size=call.n_outputs).tolist()
        permutations = [partial(_class_permutation, seed, n_rows) for seed in seeds]
    else:
        permutations = [partial(sgd_permutation, generator.randint(_MAX_SEED), n_rows)]
        if not is_binary:
            generator.randint(1, _MAX_SEED)
    rows = [
        RowOrder(order, x if settings.shuffle else None, is_held_out)
        for x in permutations
    ]
    return rows, validation


def _class_permutation(seed: int, n_rows: int) -> np.ndarray:
    with seeded(seed) as generator:
        generator.randint(1, _MAX_SEED)
        return sgd_permutation(generator.randint(_MAX_SEED), n_rows)


def _split(
    settings: LinearSettings, call: FitCall
) -> tuple[np.ndarray | None, Samples | None]:
    """Return which rows are held out, and the validation set."""
    if not settings.early_stopping or call.validation is not None:
        return None, call.validation
    y, fraction = call.data.y, settings.validation_fraction
    generator = check_random_state(settings.random_state)
    if settings.is_classifier:
        _, held_out = stratified_split(y.ravel(), fraction, generator)
    else:
        splitter = ShuffleSplit(test_size=fraction, random_state=generator)
        _, held_out = next(splitter.split(y))
    validation = call.data.subset(np.sort(held_out))
    check_validation_weight(validation.weight)
    is_held_out = np.zeros(len(y), bool)
    is_held_out[held_out] = True
    return is_held_out, validation


def _joined(parts: Sequence[Weights]) -> Weights:
    return parts[0] if len(parts) == 1 else Weights(*map(np.concatenate, zip(*parts)))


def _summed(curves: Sequence[Sequence[float]]) -> list[float]:
    """Add up the problems' curves. One that has stopped keeps its last value."""
    return [
        sum(curve[min(i, len(curve) - 1)] for curve in curves if curve)
        for i in range(max(map(len, curves)))
    ]
