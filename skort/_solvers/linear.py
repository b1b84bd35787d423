"""A linear model's fit: a run for each class, on scikit-learn's split and seeds."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skort._engines.sizing import START_WORK, step_work
from skort._engines.tables import is_memory_map
from skort._formulas.links import identity
from skort._models.dense import linear_network
from skort._runtime import profiler
from skort._runtime.threads import choose_threads
from skort._runtime.warning import warn
from skort._solvers.linear_run import (
    SCALING_ADVICE,
    LinearRun,
    LinearSettings,
    LinearState,
    Norms,
    RowOrder,
    Weights,
    all_norms,
    check_finite,
    n_averaged,
)
from skort._solvers.loop import EpochSolver, FitCall, combined
from skort._solvers.seeds import (
    MAX_SEED,
    class_permutation,
    index_type,
    sgd_permutation,
)
from skort._solvers.split import validation_split
from skort._solvers.used_columns import Narrowing, used_columns
from skort._solvers.validation import Validator
from skort._steps.data import COPY_BYTES, TrainingSet
from skort._steps.trainer import Trainer

#: Each run in training holds two numbers for each row. Beyond this, some wait.
_ORDER_BYTES = 64 << 20
#: A call, and a step, take as long as reading this many entries of `X`.
_CALL_ENTRIES, _STEP_ENTRIES = 200_000, 32


class LinearSolver(EpochSolver[LinearRun]):
    #: Whether a fit without a mean may, once it has succeeded, write its result into
    #: the `coef` that it started from.
    overwrites_start = False
    in_lockstep = False
    _narrowing: Narrowing | None = None
    _final: LinearState | None = None

    def __init__(
        self,
        settings: LinearSettings,
        start: LinearState,
        call: FitCall,
        starts_from_zero: bool,
    ) -> None:
        self._started = time.perf_counter()
        step, h = settings.step, settings.hyperparameters
        norms: Norms = all_norms
        if not isinstance(X := call.data.X, np.ndarray):
            # The intercept is in every row and a sparse feature in few: it takes less.
            h = h._replace(intercept_rate=0.01 * h.intercept_rate)
            if (columns := used_columns(call)) is not None:
                self._narrowing = narrow = Narrowing(
                    columns, start, call, starts_from_zero, step.average
                )
                call, start, norms = narrow.call, narrow.start, narrow.norms
                shape = narrow.width, step.network.n_outputs
                step = step._replace(network=linear_network(shape, call.dtype))
            settings = settings._replace(step=step, hyperparameters=h)
        self._settings, self._start, self.call = settings, start, call
        self.network = step.network

        # Shuffled rows of a data frame are slow to read, so it is copied to row order.
        is_strided = isinstance(X, np.ndarray) and not X.flags.c_contiguous
        limit = np.inf if is_strided and not is_memory_map(X) else COPY_BYTES
        data, compute = TrainingSet(call.data, step.network, limit), call.compute
        width = step.network.n_outputs
        n_runs = call.n_outputs // width
        if n_runs > 1 and profiler.current() is None:
            work = data.n_rows * n_runs * step_work(step.network, data, 1, "fused")
            # A thread lasts the whole fit, which has at least this many epochs.
            work *= min(call.max_iter, settings.n_iter_no_change)
            shares = min(n_runs, work / START_WORK)
            self.n_threads = choose_threads(compute.n_threads, shares)
            compute = compute._replace(n_threads=1)
            row_bytes = 2 * index_type(data.n_rows).itemsize
            n_fitting = _ORDER_BYTES // (row_bytes * data.n_rows)
            self.max_active = max(n_fitting, self.n_threads)
        self.trainer = Trainer(step, data, settings.batch_size, compute)
        self.engine = self.trainer.engine

        call_epochs = 0.0
        if self.engine == "fused" and not data.is_sparse:
            entries = data.n_rows * (data.row_entries + _STEP_ENTRIES)
            call_epochs = _CALL_ENTRIES / entries
        orders, held_out = _draw_rows(settings, call, n_runs)
        self.runs = [
            LinearRun(settings, start, call, slice(i, i + width), x, norms, call_epochs)
            for i, x in zip(range(0, call.n_outputs, width), orders)
        ]
        if held_out is not None:
            if call.validation is not None:
                data = TrainingSet(call.validation, step.network)
            self.validator = Validator(step.network, step.loss, identity, data, compute)
            for run in self.runs:
                run.held_out = held_out

    def state(self) -> LinearState:
        return self._final or self._widened(self._trained_state())

    def _trained_state(self) -> LinearState:
        runs = self.runs
        weights = latest = _joined([run.weights(run.read()) for run in runs])
        if self._settings.step.average:
            latest = _joined([run.latest(run.state) for run in runs])
        losses = combined([run.losses for run in runs], sum)
        scores = combined([run.scores for run in runs], fmean) if self.validator else []
        t = self._start.t + len(losses) * len(self.call.data.y)
        return LinearState(weights, latest, t, losses, scores)

    def _widened(self, state: LinearState, in_place: bool = False) -> LinearState:
        if self._narrowing is None:
            return state
        before = n_averaged(self._settings, self._start.t)
        old_shares = [
            before and before / n_averaged(self._settings, float(run.state["t"]))
            for run in self.runs
            for _ in range(self.network.n_outputs)
        ]
        return self._narrowing.widen(state, old_shares, in_place)

    def _finish(self, is_stopped: bool) -> None:
        state = self._trained_state()
        check_finite(state.weights, n_epochs := len(state.loss_curve))
        self._final = self._widened(state, self.overwrites_start)
        # Far worse than predicting zero. Sound fits of margins can reach large losses.
        worst = max([run.last_loss for run in self.runs])
        if not worst <= 1e3 and not worst <= 1e3 * self._expected_loss():
            warn(
                f"Training diverged: the mean loss is {worst:.3g}. {SCALING_ADVICE} So "
                "might a lower learning rate.",
                ConvergenceWarning,
            )
        is_exhausted = n_epochs == self.call.max_iter and not is_stopped
        if is_exhausted and self._settings.tol is not None:
            warn(
                "Maximum number of iteration reached before convergence. Consider "
                "increasing max_iter to improve the fit.",
                ConvergenceWarning,
            )

    def _expected_loss(self) -> float:
        if self._settings.is_classifier:
            return 1e3
        return 1 + np.square(self.call.data.y, dtype=float).mean()

    def _report(self) -> None:
        state, seconds = self.state(), time.perf_counter() - self._started
        (coef, intercept), n_epochs = state.latest, len(state.loss_curve)
        n_rows = max(float(run.state["t"]) for run in self.runs) - self._start.t
        score = [f", Validation score: {x:f}" for x in state.validation_scores[-1:]]
        print(
            f"-- Epoch {n_epochs}\n"
            f"Norm: {np.linalg.norm(coef):.2f}, NNZs: {np.count_nonzero(coef)}, "
            f"Bias: {intercept.mean():.6f}, T: {n_rows:.0f}, "
            f"Avg. loss: {sum(run.last_loss for run in self.runs):f}, "
            f"Objective: {state.loss_curve[-1]:f}{''.join(score)}\n"
            f"Total training time: {seconds:.2f} seconds."
        )
        if all(run.has_converged for run in self.runs):
            print(f"Convergence after {n_epochs} epochs took {seconds:.2f} seconds")


def _draw_rows(
    settings: LinearSettings, call: FitCall, n_runs: int
) -> tuple[list[RowOrder], np.ndarray | range | None]:
    """Return each run's rows, and those of the validation set.

    For one row a step, the draws are scikit-learn's, in its order. Besides the seed of
    each run's shuffle it draws one for its data set, which nothing uses.
    """
    generator, n_rows = call.random_state, len(call.data.y)
    is_exact = settings.step.one_row
    is_binary = settings.is_classifier and call.n_outputs == 1
    if is_exact and is_binary:
        generator.randint(1, MAX_SEED)
    held_out = is_held_out = None
    if call.early_stopping:
        strata = call.data.y.ravel() if settings.is_classifier else None
        own = check_random_state(settings.random_state)
        _, held_out = validation_split(call, strata, settings.validation_fraction, own)
        if call.validation is None:
            is_held_out = np.zeros(n_rows, bool)
            is_held_out[held_out] = True
            held_out = np.flatnonzero(is_held_out)
    order = np.arange(n_rows, dtype=index_type(n_rows))
    permutations: Sequence[Callable[[], np.ndarray]]
    if not is_exact:
        if is_held_out is not None:
            order, is_held_out = order[~is_held_out], None
        shared = order
        if settings.shuffle:
            shared = generator.permutation(len(order)).astype(order.dtype)
        permutations = [lambda: shared] * n_runs
    elif call.n_outputs > 1:
        seeds = generator.randint(MAX_SEED, size=call.n_outputs).tolist()
        permutations = [partial(class_permutation, seed, n_rows) for seed in seeds]
    else:
        permutations = [partial(sgd_permutation, generator.randint(MAX_SEED), n_rows)]
        if not is_binary:
            generator.randint(1, MAX_SEED)
    return [
        RowOrder(order, x if settings.shuffle else None, is_held_out)
        for x in permutations
    ], held_out


def _joined(parts: Sequence[Sequence[np.ndarray]]) -> Weights:
    coefs, intercepts = zip(*parts)
    if len(parts) == 1:
        return Weights(coefs[0].T, intercepts[0])
    return Weights(np.concatenate([x.T for x in coefs]), np.concatenate(intercepts))
