"""Feeding a program the large constants that it reads, which no session then copies."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from skort._engines.program import Batches, Executable, Program
from skort._graph import caches
from skort._graph.store import fetch, stored_in
from skort._runtime.devices import CPU, Device


def with_stored_inputs(
    program: Program, compile: Callable[[Program], Executable], device: Device
) -> Executable:
    stored = stored_in([*program.state.values(), *program.outputs.values()])
    if not stored:
        return compile(program)
    program = copy.copy(program)
    program.inputs = [*program.inputs, *stored]
    return _Feeder(compile(program), [x.key for x in stored], device)


class _Feeder:
    def __init__(self, inner: Executable, keys: Sequence[str], device: Device) -> None:
        self.engine, self._inner, self._keys = inner.engine, inner, keys
        self._on_device = []
        if device != CPU:
            caches.charge(sum(fetch(key).nbytes for key in keys))
            self._on_device = [device.put(fetch(key)) for key in keys]

    def run(
        self,
        batches: Batches,
        hyperparameters: Sequence[float],
        inputs: Sequence[Any],
        state: Sequence[Any],
        n_threads: int,
    ) -> list[Any]:
        inputs = [*inputs, *(self._on_device or map(fetch, self._keys))]
        return self._inner.run(batches, hyperparameters, inputs, state, n_threads)
