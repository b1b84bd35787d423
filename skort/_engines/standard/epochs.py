"""Running several epochs on an executable that takes one at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._engines.program import Batches, Executable, Program
from skort._runtime.devices import to_numpy


class EpochByEpoch:
    def __init__(self, program: Program, inner: Executable) -> None:
        self.engine, self._inner, totals = inner.engine, inner, set(program.totals)
        self._totals = [i for i, x in enumerate(program.state) if x in totals]

    def run(
        self,
        batches: Batches,
        hyperparameters: Sequence[float],
        inputs: Sequence[Any],
        state: Sequence[Any],
        n_threads: int,
    ) -> list[Any]:
        state, n_rows, order = list(state), batches.n_rows, batches.order
        if order is None and batches.n_epochs > 1:
            order = np.arange(batches.n_epochs * n_rows)
        places = range(len(state)) if batches.keeps_epochs else self._totals
        kept: dict[int, list[np.ndarray]] = {i: [] for i in places}
        for epoch in range(batches.n_epochs):
            for i in self._totals:
                state[i] = np.zeros(()) if epoch else np.reshape(state[i], ())
            part = slice(epoch * n_rows, (epoch + 1) * n_rows)
            one = Batches(
                batches.tables,
                None if order is None else order[part],
                n_rows,
                batches.batch_size,
                [stream[part] for stream in batches.streams],
            )
            state = self._inner.run(one, hyperparameters, inputs, state, n_threads)
            for i, history in kept.items():
                history.append(np.array(to_numpy(state[i])))
        return [np.stack(kept[i]) if i in kept else x for i, x in enumerate(state)]
