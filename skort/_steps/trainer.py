"""Taking a step for each batch of some epochs, in calls of a bounded length."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from skort._engines import sizing
from skort._engines.choice import Compute, compile_program
from skort._engines.program import STEPS, Executable, Program
from skort._engines.tables import CHUNK_BYTES
from skort._graph.caches import cached
from skort._graph.cost import cost_of
from skort._graph.network import Network
from skort._runtime.devices import Device, to_numpy
from skort._runtime.threads import choose_threads
from skort._steps.data import Form, TrainingSet
from skort._steps.dropout import MaskBits

#: The values of a step's variables, by name. On a GPU they stay there.
State = dict[str, Any]
#: The sums over an epoch's rows that a step may declare, as an epoch starts them.
ZERO_TOTALS: State = dict.fromkeys(["loss", "penalty"], np.zeros(1))

#: About how many nodes a step has for each of its forward pass, and besides.
_NODES_PER_NODE, _OTHER_NODES = 10, 40
#: The rows of a call of several epochs. Their numbers should stay in the cache.
_JOINED_ROWS = 1 << 16


class TrainingStep(Hashable, Protocol):
    """The structure of a step. Hyperparameters are no part of it: they are fed."""

    @property
    def network(self) -> Network: ...

    def program(self, form: Form) -> Program: ...


class Epoch(NamedTuple):
    n_rows: int
    loss: float
    penalty: float
    #: The state after its call. With a `place`, that has a row for each epoch.
    variables: State
    place: int | None

    def state(self) -> State:
        if self.place is None:
            return self.variables
        return {name: x[self.place, ...].copy() for name, x in self.variables.items()}


@cached
def compiled(
    step: TrainingStep, form: Form, engine: str, device: Device
) -> tuple[Executable, list[str], int]:
    """Return the step's executable, its variables' names, and about its nodes."""
    program = step.program(form)
    n_nodes = _NODES_PER_NODE * cost_of(step.network).n_nodes + _OTHER_NODES
    names = [str(variable.name) for variable in program.state]
    return compile_program(program, engine, device), names, n_nodes


def as_arrays(state: State) -> State:
    """Return the state as numpy arrays that no call overwrites."""
    return {
        name: x if type(x) is np.ndarray else np.asarray(to_numpy(x))
        for name, x in state.items()
    }


class Trainer:
    """A step on a data set. Its calls are short, since one can't be interrupted."""

    def __init__(
        self,
        step: TrainingStep,
        data: TrainingSet,
        batch_size: int,
        compute: Compute,
        masks: MaskBits | None = None,
    ) -> None:
        engine, device, n_threads = compute
        if data.is_sparse:
            data = data.for_engine(compiled(step, data.form, engine, device)[0].engine)
        self._executable, self._names, n_nodes = compiled(
            step, data.form, engine, device
        )
        self.engine = engine = self._executable.engine
        self.data = data = data.on_device(device)
        self._batch_size, self._masks = batch_size, masks

        work = sizing.step_work(step.network, data, batch_size, engine)
        start_per_step = sizing.START_WORK * batch_size / data.n_rows
        shares = work / max(sizing.THREAD_WORK[engine], start_per_step)
        self._n_threads = choose_threads(n_threads, shares)
        work += sizing.NODE_WORK[engine] * n_nodes
        max_rows = data.max_rows
        if masks is not None:
            max_rows = min(max_rows, CHUNK_BYTES // (2 * sum(masks.widths) + 1))
        n_steps = min(int(sizing.CALL_WORK / work), max_rows // batch_size)
        self._rows_per_call = batch_size * (n_steps or 1)

    @property
    def max_epochs(self) -> int:
        """How many epochs one call can take."""
        return min(self._rows_per_call, _JOINED_ROWS) // self.data.n_rows or 1

    @cached_property
    def _n_weightless(self) -> float:
        """The most rows whose weights can sum to zero."""
        weight: Any = self.data.weight
        return np.inf if weight.min() < 0 else int((weight == 0).sum())

    def drop_zero_weight_batches(self, order: np.ndarray) -> np.ndarray:
        weight, size = self.data.weight, self._batch_size
        if weight is None or self._n_weightless < (len(order) % size or size):
            return order
        is_kept = np.add.reduceat(weight[order], np.arange(0, len(order), size)) != 0
        if is_kept.all():
            return order
        if not is_kept.any():
            raise ValueError(
                "The weights of the training rows sum to zero in every batch."
            )
        return order[is_kept.repeat(size)[: len(order)]]

    def run(
        self,
        state: State,
        orders: Sequence[Any],
        hyperparameters: Sequence[float],
        inputs: Sequence[np.ndarray] = (),
        keeps_epochs: bool = False,
    ) -> Iterator[tuple[State, list[Epoch]]]:
        """Take an epoch for each order of rows, of which there are up to `max_epochs`.

        After each call, yield the new state and the epochs that have ended. The first
        epoch adds to the totals in `state`.
        """
        for n_rows, group in groupby(orders, len):
            rows, *more = group
            n_epochs, size = 1 + len(more), self._rows_per_call
            rows = np.concatenate([rows, *more]) if more else rows
            is_stacked = keeps_epochs and n_epochs > 1
            for start in range(0, len(rows), size):
                if start:
                    yield state, []
                part = rows[start : start + size]
                state = self._call(
                    state, part, n_epochs, is_stacked, hyperparameters, inputs
                )
            state = as_arrays(state) if keeps_epochs else state
            losses = state["loss"].tolist()
            penalties = state["penalty"].tolist() if "penalty" in state else repeat(0)
            ended = [
                Epoch(n_rows, loss, penalty, state, i if is_stacked else None)
                for i, (loss, penalty) in enumerate(zip(losses, penalties))
            ]
            state = ended[-1].state()
            yield state, ended
            state = state | ZERO_TOTALS

    def _call(
        self,
        state: State,
        rows: Any,
        n_epochs: int,
        keeps_epochs: bool,
        hyperparameters: Sequence[float],
        inputs: Sequence[np.ndarray],
    ) -> State:
        size, names, streams = self._batch_size, self._names, []
        if self._masks is not None:
            step = int(to_numpy(state[STEPS]))
            streams = self._masks.draw(step, n_epochs, len(rows) // n_epochs, size)
        batches = self.data.batches(rows, size, streams, n_epochs, keeps_epochs)
        old = [state[name] for name in names]
        run = self._executable.run
        return dict(
            zip(names, run(batches, hyperparameters, inputs, old, self._n_threads))
        )
