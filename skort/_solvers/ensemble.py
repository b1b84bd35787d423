"""Training the members of the tabular ensemble, side by side.

An epoch encodes the rows a block at a time, and every member trains on each block. What
a member sees depends on seeds alone, and never on the thread or the job that it is in.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import gen_even_slices
from sklearn.utils.parallel import Parallel, delayed

from skort._engines.sizing import START_WORK
from skort._formulas.links import identity
from skort._graph.network import Network
from skort._models.tabular.encoder import Encoder
from skort._runtime.threads import choose_threads
from skort._solvers.finite import are_finite
from skort._solvers.loop import EpochSolver, FitCall, combined
from skort._solvers.run import Patience, Run
from skort._solvers.validation import Validator
from skort._steps.data import COPY_BYTES, Form, Samples, TrainingSet
from skort._steps.member_step import MemberHyperparameters, MemberStep
from skort._steps.trainer import Epoch, State, Trainer, compiled
from skort._steps.updates import state_layout

#: The most of a table that is held encoded.
BLOCK_BYTES = COPY_BYTES
#: Member `j` holds out fold ``j % N_FOLDS``, which has at most this many rows.
N_FOLDS, _MAX_FOLD_ROWS = 10, 5_000
_NO_FOLD, _EVERY_FOLD = -1, -2
#: A series is dealt to the folds in this many stretches of time.
_N_STRETCHES = 3 * N_FOLDS
#: Another cycle follows one that has lowered the validation loss by this share.
_MIN_GAIN = 0.02


class Schedule(NamedTuple):
    #: The epochs of the rate's first four cycles.
    n_epochs: int
    #: Training ends at the last of these epochs, or at an earlier one if the validation
    #: loss has not fallen since the one before.
    checkpoints: Sequence[int]


class EnsembleSettings(NamedTuple):
    step: MemberStep
    encoder: Encoder
    batch_size: int
    rate: float
    weight_decay: float
    loss_parameter: float
    schedule: Schedule
    n_jobs: int | None
    #: The rows' dates, if the table is a series.
    dates: np.ndarray | None


class Choice(NamedTuple):
    """What a fit with validation rows leaves for one that trains on all rows."""

    schedule: Schedule
    #: Each member's.
    epochs: list[int]
    validation_losses: list[float]
    held_out: Samples | None


class EnsembleState(NamedTuple):
    #: Each member's weights after its best epoch, or else its latest.
    weights: list[Sequence[np.ndarray]]
    #: The members' means, by epoch.
    losses: list[float]
    validation_losses: list[float] | None


class MemberRun(Run):
    keeps_epochs = keeps_best = True
    last_epoch = math.inf

    def __init__(
        self,
        network: Network,
        weights: Sequence[np.ndarray],
        seed: int,
        fold: int,
        n_rows: int,
        hyperparameters: MemberHyperparameters,
    ) -> None:
        self._network, self._seed, self._fold, self._n_rows = (
            network,
            seed,
            fold,
            n_rows,
        )
        state = state_layout(network, "adam").start(weights) | {"seen": np.zeros(())}
        super().__init__(state, hyperparameters, Patience())

    def weights(self, state: State) -> list[np.ndarray]:
        return state_layout(self._network, "adam").weights(state)

    def begin_epochs(self, limit: int) -> None:
        super().begin_epochs(limit)
        epochs = range(first := len(self.losses) + 1, first + self._n_epochs)
        self._generators = [np.random.default_rng([self._seed, i]) for i in epochs]

    def _epochs_ahead(self) -> float:
        return self.last_epoch - len(self.losses)

    def _orders(self, trainer: Trainer, n_epochs: int) -> list[np.ndarray]:
        rows = np.flatnonzero(trainer.data.samples.folds != self._fold)
        return [generator.permutation(rows) for generator in self._generators]

    def validation_rows(self, samples: Samples) -> np.ndarray:
        folds = samples.folds
        return np.flatnonzero((folds == self._fold) | (folds == _EVERY_FOLD))

    def _mean_loss(self, epoch: Epoch) -> float:
        return epoch.loss / self._n_rows

    def end_epochs(self) -> None:
        super().end_epochs()
        self.has_converged = len(self.losses) >= self.last_epoch
        if np.isnan(self.validation_losses).any() or not are_finite(
            [np.array(self.losses), *self.weights(self.state)]
        ):
            raise ValueError(
                "Training diverged: the loss or the weights are not finite. Lower "
                "learning_rate_init, or check that the loss is always defined."
            )


class _Blocks:
    """Some rows of a table, encoded once if they fit in a block, and else as needed."""

    def __init__(
        self, settings: EnsembleSettings, samples: Samples, rows: np.ndarray
    ) -> None:
        self._settings, self._samples, self._rows = settings, samples, rows
        self.count = math.ceil(4 * settings.encoder.width * len(rows) / BLOCK_BYTES)
        self._whole: TrainingSet | None = None

    def __call__(self, seed: Sequence[int] | None = None) -> Iterator[TrainingSet]:
        """Yield the rows, which a `seed` deals to the blocks at random."""
        if self.count == 1:
            self._whole = self._whole or self._encoded(self._rows)
            yield self._whole
        elif self.count:
            rows = self._rows
            if seed is not None:
                rows = np.random.default_rng(seed).permutation(rows)
            for part in np.array_split(rows, self.count):
                yield self._encoded(np.sort(part))

    def _encoded(self, rows: np.ndarray) -> TrainingSet:
        samples, (step, encoder) = self._samples, self._settings[:2]
        assert samples.folds is not None
        block = samples.targets_of(rows)._replace(
            X=encoder(samples.X, rows), folds=samples.folds[rows]
        )
        return TrainingSet(block, step.network)


class EnsembleSolver(EpochSolver[MemberRun]):
    """The call's samples have `Rows` for their `X`, and only rows that have weight."""

    def __init__(
        self,
        settings: EnsembleSettings,
        members: Sequence[tuple[Sequence[np.ndarray], int]],
        call: FitCall,
        choice: Choice | None = None,
    ) -> None:
        """`members` has each one's first weights, and the seed of its shuffles."""
        self.settings, self.call, step = settings, call, settings.step
        self.network, self._seed = step.network, call.random_state.randint(2**31 - 1)
        self._choice, rows = choice, np.arange(len(call.data.y))
        folds = np.full(len(rows), _NO_FOLD, np.int8)
        data = call.data._replace(folds=folds)
        self._validation = self._training = _Blocks(settings, data, rows)
        if (given := call.validation) is not None:
            given = given._replace(folds=np.full(len(given.y), _EVERY_FOLD, np.int8))
            self._validation = _Blocks(settings, given, np.arange(len(given.y)))
        elif len(rows) >= N_FOLDS and choice is None:
            held_out, dealt = _deal_folds(data.y, settings.dates, self._seed)
            folds[held_out] = dealt
            if len(held_out) < len(rows):
                self._validation = _Blocks(settings, data, np.sort(held_out))

        self._compute = call.compute._replace(n_threads=1)
        form = Form(coded=data.y.ndim == 1, weighted=data.weight is not None)
        self.engine = compiled(step, form, *call.compute[:2])[0].engine
        sizes = len(rows) - np.bincount(folds[folds >= 0], minlength=N_FOLDS)
        self.runs = []
        for number, (weights, seed) in enumerate(members):
            n_rows = int(sizes[fold := number % N_FOLDS])
            h = MemberHyperparameters(
                settings.rate,
                settings.weight_decay,
                settings.loss_parameter,
                settings.batch_size,
                settings.schedule.n_epochs * n_rows,
            )
            self.runs.append(MemberRun(step.network, weights, seed, fold, n_rows, h))
        for run, epochs in zip(self.runs, choice.epochs if choice else ()):
            run.last_epoch = epochs

    def choose_epochs(self) -> Choice:
        """Train, and choose each member's best epoch, or else its last."""
        self._iterate(None)
        state, curves = self.state(), [run.validation_losses for run in self.runs]
        epochs = [1 + int(np.argmin(x)) if x else len(state.losses) for x in curves]
        schedule = self.settings.schedule._replace(checkpoints=[max(epochs)])
        return Choice(schedule, epochs, state.validation_losses or [], self.held_out())

    def _advance(self, until: int) -> None:
        for since, end in pairwise(self.settings.schedule.checkpoints[:-1]):
            if len(self.runs[0].losses) < end <= until:
                self._train_members(end)
                if not self._still_improves(since):
                    for run in self.runs:
                        run.has_converged = True
                    return
        if any(len(run.losses) < until for run in self.runs):
            self._train_members(until)

    def _still_improves(self, since: int) -> bool:
        """Tell whether the epochs after `since` have lowered the validation loss."""
        curves = np.array([run.validation_losses for run in self.runs])
        if not curves.size:
            return len(self.runs[0].losses) < self.settings.schedule.n_epochs
        # The members' own least losses would go on falling by mere luck.
        before, now = (x.mean(axis=0).min() for x in (curves[:, :since], curves))
        return before - now > _MIN_GAIN * abs(before)

    def _train_members(self, until: int) -> None:
        n_jobs = min(effective_n_jobs(self.settings.n_jobs), len(self.runs))
        if n_jobs == 1:
            self._train_group(self.runs, until)
            return
        groups = Parallel(n_jobs)(
            delayed(self._train_group)(self.runs[group], until)
            for group in gen_even_slices(len(self.runs), n_jobs)
        )
        self.runs = [run for group in groups for run in group]

    def _train_group(self, runs: list[MemberRun], until: int) -> list[MemberRun]:
        work = 3 * len(self.call.data.y) * self.network.n_parameters
        shares = len(runs) * min(work / START_WORK, 1)
        self.train(runs, until, choose_threads(self.call.compute.n_threads, shares))
        return runs

    def _trainers(self, epoch: int) -> Iterator[Trainer]:
        step, _, batch_size = self.settings[:3]
        for data in self._training([self._seed, epoch]):
            yield Trainer(step, data, batch_size, self._compute)

    def _validators(self) -> Iterator[Validator]:
        network, loss, _ = self.settings.step
        for data in self._validation():
            yield Validator(network, loss, identity, data, self._compute)

    def _epochs_per_call(self) -> int:
        return next(self._trainers(0)).max_epochs if self._training.count == 1 else 1

    def _has_model(self) -> bool:
        return all(run.losses for run in self.runs)

    def state(self) -> EnsembleState:
        losses = combined([run.losses for run in self.runs], fmean)
        validation = combined([run.validation_losses for run in self.runs], fmean)
        if self._choice is not None:
            validation = self._choice.validation_losses[: len(losses)]
        weights = [run.best or run.weights(run.read()) for run in self.runs]
        return EnsembleState(weights, losses, validation or None)

    def held_out(self) -> Samples | None:
        """Return the members' validation rows, with their raw predictions for `X`."""
        if self._choice is not None:
            return self._choice.held_out
        members = list(zip(self.runs, self.state().weights))
        parts = [
            validator.evaluate([weights], rows, run.hyperparameters)
            for validator in self._validators()
            for run, weights in members
            if len(rows := run.validation_rows(validator.data.samples))
        ]
        if not parts:
            return None
        arrays = zip(*((x.predicted[0], x.samples.y, x.weight) for x in parts))
        return Samples(*map(np.concatenate, arrays))

    def _report(self) -> None:
        _, losses, validation = self.state()
        more = f", validation loss = {validation[-1]:.8f}" if validation else ""
        print(f"Iteration {len(losses)}, loss = {losses[-1]:.8f}{more}")


def _deal_folds(
    y: np.ndarray, dates: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to hold out, and their folds.

    They are dealt in the order of their targets, so that the folds are alike. A series
    is dealt in stretches: a day held out between two training days would reward a
    member for learning passing spells, which it would then repeat in later years.
    """
    rows = np.random.default_rng(seed).permutation(len(y))[: N_FOLDS * _MAX_FOLD_ROWS]
    key, turns = y.reshape(len(y), -1)[:, 0], np.arange(len(rows))
    if dates is not None:
        key, turns = dates, turns * min(_N_STRETCHES, len(rows)) // len(rows)
    return rows[np.argsort(key[rows], kind="stable")], turns % N_FOLDS
