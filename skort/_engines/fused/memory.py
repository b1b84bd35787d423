"""Giving each stored value a slot of the arena.

A value takes over a slot once all that read its last holder are done, which keeps the
step in the cache and updates the state in place. Ensures that each part of the state
is back in its own slot when a step ends, and that an update starts from its base.
"""

from __future__ import annotations

from collections.abc import Sequence

from skort._engines.fused.fuse import Kernel
from skort._engines.fused.lower import Lowered
from skort._engines.fused.schedule import Job, Stage, follows_in_job, readers_of
from skort._engines.fused.values import UPDATES, Value


def homes_of(step: Lowered) -> dict[Value, Value]:
    """Return, for values on the way to the new state, the part that they replace."""
    homes: dict[Value, Value] = {}
    for old, new in step.state.items():
        homes[new] = old
    for old, new in step.state.items():
        while new.op in UPDATES:
            new = new.inputs[0]
            if new in homes or new.size != old.size or not new.varies or not new.inputs:
                break
            homes[new] = old
    return homes


class Arena:
    """Places the values of `stages`, and adds the copies that this takes to them."""

    def __init__(
        self, step: Lowered, fixed: Sequence[Value], stages: list[Stage]
    ) -> None:
        #: Each stored value's slot. Those of the state and of `fixed` are not lent.
        self.slots = {x: i for i, x in enumerate([*step.state, *fixed])}
        self._holders = list(self.slots)
        self._n_reserved = len(self._holders)
        self._homes, self._final = homes_of(step), set(step.state.values())
        self._places = {
            kernel: (i, j)
            for i, stage in enumerate(stages)
            for job in stage
            for j, kernel in enumerate(job.kernels)
        }
        self._readers = readers_of(list(self._places))
        for stage in stages:
            for job in stage:
                job.kernels[:] = [
                    k for kernel in job.kernels for k in self._place(kernel)
                ]
        copies = [
            self._copy(new, self.slots[old], old)
            for old, new in step.state.items()
            if self.slots[new] != self.slots[old]
        ]
        if copies:
            stages.append([Job(copies, 0)])

    def _place(self, kernel: Kernel) -> list[Kernel]:
        for x in kernel.outputs:
            if x.op != "write":
                self.slots[x] = slot = self._choose(kernel, x)
                self._holders[slot : slot + 1] = [x]
        return self.started(kernel)

    def started(self, kernel: Kernel) -> list[Kernel]:
        """Return a placed kernel, after a copy of its base if it is not in place."""
        base, last = kernel.base, kernel.last
        if base is None or (
            base.size == last.size and self.slots[base.root] == self.slots[last]
        ):
            return [kernel]
        return [self._copy(base, self.slots[last], last), kernel]

    def _choose(self, kernel: Kernel, x: Value) -> int:
        own = [self.slots[self._homes[x]]] if x in self._homes else []
        lent = range(len(self._holders) - 1, self._n_reserved - 1, -1)
        inputs = [self.slots.get(y, -1) for y in kernel.inputs]
        if kernel.base is not None and self.slots.get(kernel.base, -1) in lent:
            own.insert(0, self.slots[kernel.base])
        for slot in [*own, *(i for i in inputs if i in lent), *lent]:
            if self._is_free(self._holders[slot], kernel, x):
                return slot
        return len(self._holders)

    def _is_free(self, holder: Value, kernel: Kernel, x: Value) -> bool:
        if (holder.dtype, holder.size) != (x.dtype, x.size):
            return False
        if holder in self._final or holder in kernel.outputs:
            return False
        stage, turn = self._places[kernel]
        for reader, seen_as in self._readers[holder]:
            if reader is kernel:
                if kernel.base is None:
                    is_done = kernel.is_map and seen_as is holder
                else:
                    is_done = seen_as is kernel.base and (
                        kernel.is_map or seen_as not in x.inputs[1:]
                    )
            else:
                at, its_turn = self._places[reader]
                is_done = at < stage or (
                    (at == stage and its_turn < turn)
                    and follows_in_job(reader, kernel, reader, seen_as)
                )
            if not is_done:
                return False
        return True

    def _copy(self, source: Value, slot: int, like: Value) -> Kernel:
        copy = Value("same", (source,), like.dtype, like.size, None, like.part, True)
        self.slots[copy] = slot
        return Kernel([copy], [copy])
