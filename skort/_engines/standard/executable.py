"""Running a program's standard model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from skort._engines.program import Batches, Program
from skort._engines.standard.model import standard_model
from skort._engines.standard.sparse import entries_of
from skort._graph.shapes import is_static
from skort._runtime.devices import CPU, Device
from skort._runtime.session import Session

#: A loop ends by flushing tiny numbers, so it takes no more steps than this.
MAX_STEPS = 256


class StandardExecutable:
    engine = "standard"

    def __init__(self, program: Program, device: Device) -> None:
        model = standard_model(program)
        self._names = [value.name for value in model.graph.input]
        self._device = device
        is_fixed = all(is_static(x.shape[1:]) for x in program.tables)
        repeats = is_fixed and program.sparse is None
        self._session = cache(
            partial(Session, model, device=device, plan_memory=repeats)
        )

    def run(
        self,
        batches: Batches,
        hyperparameters: Sequence[float],
        inputs: Sequence[Any],
        state: Sequence[Any],
        n_threads: int,
    ) -> list[Any]:
        """On a GPU the new state stays there, as OrtValues."""
        session = self._session(n_threads)
        if hyperparameters:
            inputs = [np.array(hyperparameters, np.float64), *inputs]
        if not state:
            if _is_one_batch(batches):
                return session.run(dict(zip(self._names, [*batches.tables, *inputs])))
            parts = [
                session.run(dict(zip(self._names, [*data, *inputs])))
                for data in each_batch(batches)
            ]
            return (
                parts[0]
                if len(parts) == 1
                else [np.concatenate(x) for x in zip(*parts)]
            )
        run = session.run if self._device == CPU else session.run_on_device
        for data in _each_loop(batches):
            state = run(dict(zip(self._names, [*data, *inputs, *state])))
        return list(state)


def _is_one_batch(batches: Batches) -> bool:
    """Return whether there is one dense table, all of which is one batch."""
    (X, *others), order, n_rows, size, streams, _, _ = batches
    is_whole = type(X) is np.ndarray and order is None and len(X) == n_rows <= size
    return is_whole and not (others or streams)


def each_batch(batches: Batches) -> Iterator[list[Any]]:
    tables, order, n_rows, size, streams, *_ = batches
    for start in range(0, n_rows, size):
        part, data = slice(start, min(start + size, n_rows)), list[Any]()
        for table in tables:
            rows = table[part if order is None else order[part]]
            if isinstance(rows, np.ndarray):
                data.append(rows)
            else:
                data += [*entries_of(rows, size), np.array(rows.shape[0], np.int64)]
        yield [*data, *(stream[part] for stream in streams)]


def _each_loop(batches: Batches) -> Iterator[list[Any]]:
    tables, order, n_rows, size, streams, *_ = batches
    order = np.arange(n_rows, dtype=np.int64) if order is None else order
    start = 0
    while start < n_rows:
        size = min(size, n_rows - start)
        part = slice(start, start + size * min((n_rows - start) // size, MAX_STEPS))
        data = [order[part].reshape(-1, size)]
        for table in tables:
            if not hasattr(table, "indptr"):
                data.append(table)
                continue
            block = table[order[part]]
            ends = block.indptr[::size].astype(np.int64)
            data += [
                *entries_of(block, size),
                np.stack([ends[:-1], ends[1:]], 1)[..., None],
            ]
        yield [*data, *(x[part].reshape(-1, size, x.shape[1]) for x in streams)]
        start = part.stop
