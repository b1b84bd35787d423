"""Planning a program: lower, fuse, schedule, place in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from skort._engines.fused.entrywise import Operation, operations_of
from skort._engines.fused.formula import arithmetic_of
from skort._engines.fused.fuse import Kernel, fuse
from skort._engines.fused.lower import lower
from skort._engines.fused.memory import Arena, homes_of
from skort._engines.fused.schedule import Job, Stage, in_order, readers_of, schedule
from skort._engines.fused.values import Value
from skort._engines.program import Program
from skort._graph.tensor import Tensor

#: The library computes these an entry at a time, which tells on wide matrices.
_UNVECTORISED = ("erf", "sin", "floor", "power")
_FLAGS = {"product": "transposed", "across": "maximum", "down": "maximum"}


@dataclass
class Plan:
    program: Program
    state: list[Value]
    #: What runs once in a call, and what runs for each batch.
    before: list[Stage]
    step: list[Stage]
    #: Each stored value's slot. An input that has none is read where it lies.
    slots: dict[Value, int]
    operations: dict[Kernel, list[Operation]]

    @property
    def is_slow(self) -> bool:
        """Whether the standard engine would be the faster."""
        values = (x for kernel in _kernels(self.step) for x in kernel.values)
        return any(x.op in _UNVECTORISED and x.size[1] > 16 for x in values)

    def __str__(self) -> str:
        lines = [f"{self._name(x)} = {x.option.name}" for x in self.state]
        for title, stages in (("once", self.before), ("each step", self.step)):
            for i, stage in enumerate(stages):
                for job in stage:
                    tiles = f", in tiles of {job.tile} rows" if job.tile else ""
                    lines.append(f"\n{title}, stage {i}{tiles}:")
                    lines += [
                        f"  {line}" for k in job.kernels for line in self._lines(k)
                    ]
        return "\n".join(lines) + "\n"

    def _lines(self, kernel: Kernel) -> Iterator[str]:
        last = kernel.last
        results = ", ".join(self._name(x) for x in kernel.outputs if x.op != "write")
        arguments = [self._name(x) for x in kernel.inputs]
        if isinstance(last.option, Tensor):
            arguments.append(repr(last.option.name))
        elif last.option is not None and last.option is not False:
            arguments.append(_FLAGS.get(last.op) or repr(last.option))
        yield f"{results or 'output'} = {kernel.name}({', '.join(arguments)})"
        for op, *operands in self.operations.get(kernel, ()):
            names = (
                self._name(x) if isinstance(x, Value) else f"t{x}" for x in operands
            )
            yield f"    {op} {', '.join(names)}".rstrip()

    def _name(self, x: Value) -> str:
        if x.op == "number" and x.dtype.itemsize == 8:
            return repr(x.option)
        place = (
            f"s{self.slots[x.root]}" if x.root in self.slots else repr(x.option.name)
        )
        return f"{place}:f{8 * x.dtype.itemsize}[{x.size[0]},{x.size[1]}]"


def make_plan(program: Program) -> Plan:
    """Raise `UnsupportedError` if the library can't run the program."""
    step = lower(program)
    homes = homes_of(step)
    kernels = in_order(fuse(step), homes)
    readers = readers_of(kernels)
    once = [
        kernel
        for kernel in kernels
        if not kernel.last.varies and not _stays_in_place(kernel.last, readers)
    ]
    stages = schedule([kernel for kernel in kernels if kernel.last.varies], homes)
    arena = Arena(step, [x for kernel in once for x in kernel.outputs], stages)
    started = [k for kernel in once for k in arena.started(kernel)]
    before = [[Job(started, 0)]] if started else []
    maps = [kernel for kernel in _kernels(before + stages) if kernel.is_map]
    operations = {
        k: (arithmetic_of if k.is_formula else operations_of)(k, arena.slots)
        for k in maps
    }
    return Plan(program, list(step.state), before, stages, arena.slots, operations)


def _kernels(stages: list[Stage]) -> list[Kernel]:
    return [kernel for stage in stages for job in stage for kernel in job.kernels]


def _stays_in_place(x: Value, readers: dict[Value, list[tuple[Kernel, Value]]]) -> bool:
    """Return whether `x` is an input whose readers need no padded copy of it."""
    return x.op == "input" and all(
        seen_as is x
        and (
            kernel.last.op in ("sparse_product", "gather")
            or (kernel.last.op == "product" and kernel.last.inputs[0] is not x)
        )
        for kernel, seen_as in readers[x]
    )
