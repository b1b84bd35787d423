"""Training the members of the tabular ensemble, side by side.

An epoch encodes the rows a block at a time, and every member trains on each block. What
a member sees depends on seeds alone, and never on the thread or the job that it is in.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import gen_even_slices
from sklearn.utils.parallel import Parallel, delayed

from skort._engines.choice import Compute
from skort._engines.sizing import START_WORK
from skort._fitting.call import FitCall, Monitor, absorb_interrupt, are_finite
from skort._formulas import links
from skort._inference.predict import predict
from skort._inference.row_losses import row_losses
from skort._models.tabular.encoder import Encoder, Rows
from skort._runtime.threads import choose_threads, side_by_side
from skort._training.data import COPY_BYTES, Samples, TrainingSet
from skort._training.member_step import MemberHyperparameters, MemberStep
from skort._training.trainer import Trainer

#: The most of a table that is held encoded.
BLOCK_BYTES = COPY_BYTES
#: Member `j` holds out fold ``j % N_FOLDS``, which has at most this many rows.
N_FOLDS, _MAX_FOLD_ROWS = 10, 5_000
_NO_FOLD = -1
_MIN_BATCH, _MAX_BATCH, _MIN_STEPS = 4, 256, 16


class EnsembleSettings(NamedTuple):
    step: MemberStep
    encoder: Encoder
    rate: float
    weight_decay: float
    loss_parameter: float
    n_epochs: int
    compute: Compute
    n_jobs: int | None
    verbose: int


class MemberState(NamedTuple):
    number: int
    seed: int
    #: That of the step.
    arrays: Sequence[np.ndarray]
    #: The weights after the epoch with the least validation loss, or else the latest.
    best: Sequence[np.ndarray]
    losses: tuple[float, ...] = ()
    #: Empty for a member with no rows to validate on.
    validation_losses: tuple[float, ...] = ()
    engine: str | None = None


Members = Sequence[MemberState]


def curves(members: Members) -> tuple[list[float], list[float] | None]:
    """Return the members' mean training loss and validation loss, by epoch."""
    validated = [m.validation_losses for m in members if m.validation_losses]
    return (
        np.mean([member.losses for member in members], axis=0).tolist(),
        np.mean(validated, axis=0).tolist() if validated else None,
    )


def _report(members: Members, first: int) -> None:
    losses, validation = curves(members)
    for i in range(first, len(losses)):
        more = f", validation loss = {validation[i]:.8f}" if validation else ""
        print(f"Iteration {i + 1}, loss = {losses[i]:.8f}{more}")


def _in_jobs(fit: EnsembleFit, members: Members, epochs: range, n_jobs: int) -> Members:
    if n_jobs == 1:
        return fit.train(members, epochs)
    groups = Parallel(n_jobs)(
        delayed(fit.train)(members[group], epochs)
        for group in gen_even_slices(len(members), n_jobs)
    )
    return [member for group in groups for member in group]


class _Block(NamedTuple):
    samples: Samples
    folds: np.ndarray


class _Source:
    """Some rows of a table, encoded once if they fit in a block, and else as needed."""

    def __init__(
        self, encoder: Encoder, samples: Samples, rows: np.ndarray, folds: np.ndarray
    ) -> None:
        self._encoder, self._samples, self._folds = encoder, samples, folds
        self.rows = rows
        self._n_blocks = math.ceil(4 * encoder.width * len(rows) / BLOCK_BYTES)
        self._whole: _Block | None = None

    def blocks(self, seed: Sequence[int] | None = None) -> Iterator[_Block]:
        """Yield the rows, which a `seed` deals to the blocks at random."""
        if self._n_blocks == 1:
            self._whole = self._whole or self._encoded(self.rows)
            yield self._whole
        elif self._n_blocks:
            rows = self.rows
            rows = (
                rows if seed is None else np.random.default_rng(seed).permutation(rows)
            )
            for part in np.array_split(rows, self._n_blocks):
                yield self._encoded(np.sort(part))

    def _encoded(self, rows: np.ndarray) -> _Block:
        table: Rows = self._samples.X
        samples = self._samples.subset(rows)
        encoded = samples._replace(X=self._encoder(table, rows), rows=None)
        return _Block(encoded, self._folds[rows])


class EnsembleFit:
    """The call's samples have `Rows` for their `X`, and only rows that have weight."""

    def __init__(self, settings: EnsembleSettings, call: FitCall) -> None:
        self._settings, self._call, encoder = settings, call, settings.encoder
        self._seed = call.random_state.randint(2**31 - 1)
        data, rows = call.data, np.arange(len(call.data.y))
        folds = np.full(len(data.y), _NO_FOLD, np.int8)
        self._validation = self._training = _Source(encoder, data, rows, folds)
        self._shares_validation = call.validation is not None
        if call.validation is not None:
            given, all_rows = call.validation, np.arange(len(call.validation.y))
            no_folds = np.full(len(given.y), _NO_FOLD, np.int8)
            self._validation = _Source(encoder, given, all_rows, no_folds)
        elif len(rows) >= N_FOLDS:
            held_out = _dealing_order(data.y, rows, self._seed)
            folds[held_out] = np.arange(len(held_out)) % N_FOLDS
            if len(held_out) < len(rows):
                self._validation = _Source(encoder, data, np.sort(held_out), folds)
        self._n_rows = len(rows) - np.bincount(folds[folds >= 0], minlength=N_FOLDS)
        self._batch_size = int(np.clip(len(rows) // _MIN_STEPS, _MIN_BATCH, _MAX_BATCH))
        self._compute = settings.compute._replace(n_threads=1)

    def run(self, members: Members, monitor: Monitor[Members]) -> Members:
        """Return the trained members."""
        settings, call = self._settings, self._call
        n_jobs = min(effective_n_jobs(settings.n_jobs), len(members))
        # Jobs take the data once, unless someone is to see every epoch.
        stride = 1 if n_jobs == 1 or call.is_watched else settings.n_epochs

        def state() -> Members:
            return members

        try:
            for first in range(0, settings.n_epochs, stride):
                monitor.begin_epoch(state)
                members = _in_jobs(self, members, range(first, first + stride), n_jobs)
                if settings.verbose:
                    _report(members, first)
                if monitor.end_epoch(state):
                    break
        except KeyboardInterrupt:
            if not members[0].losses:
                raise
            absorb_interrupt(call)
        return members

    def held_out(self, members: Members) -> Samples | None:
        """Return the members' validation rows, with their raw predictions for `X`."""
        parts = [
            part
            for block in self._validation.blocks()
            for member in members
            if (part := self._predicted(member, member.best, block))
        ]
        if not parts:
            return None
        raw, y, weight = (np.concatenate([x[k] for x in parts]) for k in range(3))
        return Samples(raw, y, weight)

    def train(self, members: Members, epochs: range) -> Members:
        settings = self._settings
        work = 3 * len(self._training.rows) * settings.step.network.n_parameters
        shares = len(members) * min(work / START_WORK, 1)
        n_threads = choose_threads(settings.compute.n_threads, shares)
        for epoch in epochs:
            runs = [_MemberEpoch(member, epoch) for member in members]
            for block in self._training.blocks([self._seed, epoch]):
                network, device = settings.step.network, settings.compute.device
                data = TrainingSet(block.samples, network, device)
                tasks = [self._train(run, data, block.folds) for run in runs]
                side_by_side(tasks, n_threads)
            for block in self._validation.blocks():
                side_by_side([self._validate(run, block) for run in runs], n_threads)
            members = [self._finished(run) for run in runs]
        return members

    def _train(
        self, run: _MemberEpoch, data: TrainingSet, folds: np.ndarray
    ) -> Iterator[None]:
        settings, size = self._settings, self._batch_size
        n_rows = settings.n_epochs * self._n_rows[run.fold]
        h = MemberHyperparameters(
            settings.rate, settings.weight_decay, settings.loss_parameter, size, n_rows
        )
        order = run.generator.permutation(np.flatnonzero(folds != run.fold))
        trainer = Trainer(settings.step, data, size, self._compute, run.arrays)
        yield from trainer.run(order, h)
        run.arrays, run.engine = trainer.read(), trainer.engine

    def _validate(self, run: _MemberEpoch, block: _Block) -> Iterator[None]:
        step, parameter = self._settings.step, self._settings.loss_parameter
        if found := self._predicted(run.member, step.weights_in(run.arrays), block):
            raw, y, weight = found
            losses = row_losses(step.loss, parameter, y, raw).astype(np.float64)
            run.validation += (losses * weight).sum(), weight.sum()
        yield

    def _predicted(
        self, member: MemberState, weights: Sequence[np.ndarray], block: _Block
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Return the raw predictions, targets and weights of its validation rows."""
        is_own = block.folds == member.number % N_FOLDS
        if not len(rows := np.flatnonzero(is_own | self._shares_validation)):
            return None
        X, y, weight, _ = block.samples.subset(rows)
        network = self._settings.step.network
        raw = predict(network, weights, X, links.identity, (), self._compute, rows)
        return raw, y, np.ones(len(rows)) if weight is None else weight

    def _finished(self, run: _MemberEpoch) -> MemberState:
        member, weights = run.member, self._settings.step.weights_in(run.arrays)
        loss = float(run.arrays[0] / self._n_rows[run.fold])
        (total, weight), history = run.validation.tolist(), member.validation_losses
        if math.isnan(total) or not (math.isfinite(loss) and are_finite(weights)):
            raise ValueError(
                "Training diverged: the loss or the weights are not finite. Lower "
                "learning_rate_init, or check that the loss is always defined."
            )
        history += (total / weight,) if weight else ()
        is_best = not history or history[-1] <= min(history)
        return member._replace(
            arrays=run.arrays,
            best=weights if is_best else member.best,
            losses=(*member.losses, loss),
            validation_losses=history,
            engine=run.engine,
        )


class _MemberEpoch:
    """What a member gathers in the course of one epoch."""

    def __init__(self, member: MemberState, epoch: int) -> None:
        self.member, self.fold = member, member.number % N_FOLDS
        self.generator = np.random.default_rng([member.seed, epoch + 1])
        self.arrays, self.engine = [np.zeros(()), *member.arrays[1:]], member.engine
        #: The validation rows' weighted loss, and their weight.
        self.validation = np.zeros(2)


def _dealing_order(y: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Return the rows to hold out, by target, so that folds dealt in turn are alike."""
    rows = np.random.default_rng(seed).permutation(rows)[: N_FOLDS * _MAX_FOLD_ROWS]
    return rows[np.argsort(y.reshape(len(y), -1)[rows, 0], kind="stable")]
