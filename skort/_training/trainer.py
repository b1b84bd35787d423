"""Running a step over a data set. Every estimator's training comes here."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from skort._engines import sizing
from skort._engines.choice import Compute, compile_program
from skort._engines.program import Executable, Program
from skort._engines.tables import CHUNK_BYTES
from skort._graph.caches import cached
from skort._graph.cost import cost_of
from skort._graph.network import Network
from skort._runtime.devices import CPU, Device, to_numpy
from skort._runtime.threads import choose_threads
from skort._training.data import Form, TrainingSet
from skort._training.dropout import MaskBits

#: About how many nodes a step has for each of its forward pass, and besides.
_NODES_PER_NODE, _OTHER_NODES = 10, 40


class TrainingStep(Hashable, Protocol):
    """The structure of a step. Hyperparameters are no part of it: they are fed."""

    @property
    def network(self) -> Network: ...

    def program(self, form: Form) -> Program: ...


@cached
def compiled(step: TrainingStep, form: Form, engine: str, device: Device) -> Executable:
    return compile_program(step.program(form), engine, device)


class Trainer:
    """Advances a state by calls that are short, since one can't be interrupted."""

    def __init__(
        self,
        step: TrainingStep,
        data: TrainingSet,
        batch_size: int,
        compute: Compute,
        state: Sequence[np.ndarray] = (),
        *,
        masks: MaskBits | None = None,
        steps_done: int = 0,
    ) -> None:
        self._executable = compiled(step, data.form, compute.engine, compute.device)
        data.move_to_device()
        self.engine = engine = self._executable.engine
        #: The state after the last call that ended. On a GPU it stays there.
        self.state: list[Any] = list(state)
        self.steps_done, self.rows_done = steps_done, 0
        self._data, self._batch_size, self._masks = data, batch_size, masks
        self._is_on_cpu = compute.device == CPU

        work = sizing.step_work(step.network, data, batch_size, engine)
        start_per_step = sizing.START_WORK * batch_size / data.n_rows
        shares = work / max(sizing.THREAD_WORK[engine], start_per_step)
        self._n_threads = choose_threads(compute.n_threads, shares)
        n_nodes = _NODES_PER_NODE * cost_of(step.network).n_nodes + _OTHER_NODES
        work += sizing.NODE_WORK[engine] * n_nodes
        max_rows = data.max_rows
        if masks is not None:
            max_rows = min(max_rows, CHUNK_BYTES // (2 * sum(masks.widths) + 1))
        n_steps = min(int(sizing.CALL_WORK / work), max_rows // batch_size)
        self._rows_per_call = batch_size * max(1, n_steps)

    def read(self) -> list[np.ndarray]:
        """Return the state as arrays that no later step changes."""
        if not self._is_on_cpu:
            return [to_numpy(x) for x in self.state]
        self.state = list(map(np.asarray, self.state))  # no longer `Unshared`
        return self.state

    def run(
        self,
        order: np.ndarray | range,
        hyperparameters: Sequence[float],
        inputs: Sequence[np.ndarray] = (),
    ) -> Iterator[None]:
        """Take a step for each batch of the rows in `order`. Yield after each call."""
        for start in range(0, len(order), self._rows_per_call):
            rows = order[start : start + self._rows_per_call]
            self._call(rows, hyperparameters, inputs)
            yield

    def weighty(self, order: np.ndarray) -> np.ndarray:
        """Return `order` without the batches whose weights sum to zero."""
        weight, size = self._data.weight, self._batch_size
        if weight is None:
            return order
        is_kept = np.add.reduceat(weight[order], range(0, len(order), size)) != 0
        return order if is_kept.all() else order[is_kept.repeat(size)[: len(order)]]

    def _call(
        self, rows: Any, hyperparameters: Sequence[float], inputs: Sequence[np.ndarray]
    ) -> None:
        size, masks = self._batch_size, self._masks
        streams = () if masks is None else masks.draw(self.steps_done, len(rows), size)
        batches = self._data.batches(rows, size, streams)
        run, n_steps = self._executable.run, -(-len(rows) // size)
        state = run(batches, hyperparameters, inputs, self.state, self._n_threads)
        self.state, self.steps_done = state, self.steps_done + n_steps
        self.rows_done += len(rows)
