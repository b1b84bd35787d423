"""Giving each stored value a slot of memory.

A value that only its own job reads needs room for one tile, and takes over the slot of
one that is dead. The state is updated in place. Ensures that each part of the state is
back in its own slot when a step ends, and that an update starts from its base.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skort._engines.fused.fuse import Kernel
from skort._engines.fused.lower import Lowered
from skort._engines.fused.schedule import Job, Stage, is_read_by_row, readers_of
from skort._engines.fused.values import UPDATES, Size, Value


@dataclass(eq=False)
class Slot:
    dtype: np.dtype
    size: Size
    #: If not 0, each thread has the slot to itself, for a tile of that many rows.
    tile_rows: int = 0
    #: Whether each chunk has a copy. The first is their sum once the stage is over.
    is_per_chunk: bool = False


def replaced_by(step: Lowered) -> dict[Value, Value]:
    """Return, for values on the way to the new state, the part that they replace."""
    replaced = {new: old for old, new in step.state.items()}
    for old, new in step.state.items():
        while new.op in UPDATES:
            new = new.inputs[0]
            if new in replaced or new.size != old.size:
                break
            if not new.varies or not new.inputs:
                break
            replaced[new] = old
    return replaced


class Memory:
    """Places the values of the stages, and adds the copies that this takes to them."""

    def __init__(
        self, step: Lowered, once: Sequence[Stage], stages: list[Stage]
    ) -> None:
        #: An input or a table that has no slot is read where it lies.
        self.slots = {x: Slot(x.dtype, x.size) for x in step.state}
        self._holders = {slot: x for x, slot in self.slots.items()}
        self._state_slots = set(self._holders)
        self._replaced, self._final = replaced_by(step), set(step.state.values())
        jobs = [(i, job) for i, stage in enumerate([*once, *stages]) for job in stage]
        #: Each kernel's stage, job, and turn in the job.
        self._places = {
            kernel: (i, job, turn)
            for i, job in jobs
            for turn, kernel in enumerate(job.kernels)
        }
        self._readers = readers_of(list(self._places))
        for _, job in jobs:
            self._place(job)
        copies = [
            self._copy(new, self.slots[old])
            for old, new in step.state.items()
            if self.slots[new] is not self.slots[old]
        ]
        if copies and len(stages[-1]) == 1 and stages[-1][0].rows is None:
            stages[-1][0].kernels.extend(copies)
        elif copies:
            stages.append([Job(copies)])

    def _place(self, job: Job) -> None:
        free: dict[Any, list[Slot]] = defaultdict(list)
        chunk_sums, tile_rows = set(job.chunk_sums), job.rows and job.tile_rows
        placed: list[Kernel] = []
        for kernel in job.kernels:
            dead = [
                self.slots[x]
                for x in kernel.inputs
                if x in self.slots
                and self.slots[x].tile_rows
                and all(
                    self._is_done(y, x, kernel)
                    for y, _ in self._readers[x]
                    if y is not kernel
                )
            ]
            # A map reads an entry of each input before it writes that of an output.
            while kernel.is_map and dead:
                free[dead[-1].dtype, dead[-1].size].append(dead.pop())
            for x in kernel.outputs:
                if x in chunk_sums:
                    self.slots[x] = Slot(x.dtype, x.size, is_per_chunk=True)
                elif self._stays_in(job, x):
                    spare = free[x.dtype, x.size]
                    self.slots[x] = (
                        spare.pop() if spare else Slot(x.dtype, x.size, tile_rows)
                    )
                elif x.op != "write":
                    self.slots[x] = slot = self._shared_slot(kernel, x)
                    self._holders[slot] = x
            for slot in dead:
                free[slot.dtype, slot.size].append(slot)
            base, last = kernel.base, kernel.last
            if base is not None and self.slots.get(base) is not self.slots[last]:
                placed.append(self._copy(base, self.slots[last]))
            placed.append(kernel)
        job.kernels[:] = placed

    def _stays_in(self, job: Job, x: Value) -> bool:
        if job.rows is None or x.op == "write" or x in self._replaced:
            return False
        return all(self._places[y][1] is job for y, _ in self._readers[x])

    def _shared_slot(self, kernel: Kernel, x: Value) -> Slot:
        """Take the slot of its base or of the state that it replaces, if free.

        No other state's slot will do: the step's last copies may overwrite that.
        """
        base, state = kernel.base, self._replaced.get(x)
        own = None if state is None else self.slots[state]
        inherited = self.slots.get(base) if base is not None and base.varies else None
        for slot in (None if inherited in self._state_slots else inherited, own):
            if slot in self._holders and self._is_free(self._holders[slot], kernel, x):
                return slot
        return Slot(x.dtype, x.size)

    def _is_free(self, holder: Value, kernel: Kernel, x: Value) -> bool:
        """Return whether every read of `holder` comes before `x` would overwrite it."""
        if (holder.dtype, holder.size) != (x.dtype, x.size):
            return False
        if holder in self._final or holder in kernel.outputs:
            return False
        for reader, seen_as in self._readers[holder]:
            if reader is not kernel:
                is_done = self._is_done(reader, seen_as, kernel)
            elif kernel.base is None:
                is_done = kernel.is_map and seen_as is holder and x.op != "reduce"
            else:
                is_done = seen_as is kernel.base and (
                    kernel.is_map or seen_as not in x.inputs[1:]
                )
            if not is_done:
                return False
        return True

    def _is_done(self, reader: Kernel, x: Value, writer: Kernel) -> bool:
        """Return whether `reader` has read its part of `x` before `writer` runs."""
        stage, job, turn = self._places[reader]
        now, own_job, own_turn = self._places[writer]
        if job is not own_job:
            return stage < now
        return turn < own_turn and (
            job.rows is None or is_read_by_row(x, reader, job.rows)
        )

    def _copy(self, source: Value, slot: Slot) -> Kernel:
        copy = Value("same", (source,), slot.dtype, slot.size, None, "update", True)
        self.slots[copy] = slot
        return Kernel([copy], [copy])
