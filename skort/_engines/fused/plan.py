"""Planning a program: lower, fuse, schedule, place in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from skort._engines.fused.fuse import Kernel, fuse
from skort._engines.fused.lower import lower
from skort._engines.fused.memory import Memory, Slot, replaced_by
from skort._engines.fused.schedule import (
    Job,
    Readers,
    Stage,
    in_order,
    readers_of,
    schedule,
    split_rows,
    sums_by_chunk,
)
from skort._engines.fused.values import SCALAR, UnsupportedError, Value
from skort._engines.program import Program
from skort._graph.tensor import Tensor

#: The C library computes these an entry at a time, which tells on wide matrices.
_UNVECTORISED = ("erf", "sin", "floor", "power")
#: The instructions of a map that compile in about a second, and those of a function.
_MAX_INSTRUCTIONS = 3000
_INSTRUCTIONS = dict.fromkeys(("exp", "log", "tanh", *_UNVECTORISED), 30)
#: A larger right factor is read where it lies, and copied a panel at a time.
_COPIED_BYTES = 1 << 17


@dataclass
class Plan:
    program: Program
    state: list[Value]
    #: What runs once in a call, and what runs for each batch.
    before: list[Stage]
    step: list[Stage]
    #: An input or a table that has no slot is read where it lies.
    slots: dict[Value, Slot]

    @property
    def kernels(self) -> list[Kernel]:
        """Those of a step."""
        return [k for stage in self.step for job in stage for k in job.kernels]

    @property
    def is_slow(self) -> bool:
        """Whether the standard engine would be the faster."""
        values = (x for kernel in self.kernels for x in kernel.values)
        return any(x.op in _UNVECTORISED and x.size[1] > 16 for x in values)

    def __str__(self) -> str:
        numbers = {slot: i for i, slot in enumerate(dict.fromkeys(self.slots.values()))}
        names = {x: f"s{numbers[slot]}" for x, slot in self.slots.items()}
        lines = [f"{_name(x, names)} = {x.option.name}" for x in self.state]
        for title, stages in (("once", self.before), ("each step", self.step)):
            for i, stage in enumerate(stages):
                for job in stage:
                    tiles = f", in tiles of {job.tile_rows} rows" if job.rows else ""
                    lines.append(f"\n{title}, stage {i}{tiles}:")
                    lines += [f"  {x}" for k in job.kernels for x in _lines(k, names)]
        return "\n".join(lines) + "\n"


def make_plan(program: Program) -> Plan:
    """Raise `UnsupportedError` if the engine can't run the program."""
    step = lower(program)
    by_chunk, replaced = sums_by_chunk(step), replaced_by(step)
    kernels = in_order(fuse(step, by_chunk), replaced)
    for kernel in kernels:
        n_instructions = sum(_INSTRUCTIONS.get(x.op, 1) for x in kernel.values)
        if kernel.size != SCALAR and n_instructions > _MAX_INSTRUCTIONS:
            raise UnsupportedError("an entrywise formula of that length")
    readers = readers_of(kernels)
    kernels = [k for k in kernels if not _is_read_in_place(k.last, readers)]
    once = [kernel for kernel in kernels if not kernel.last.varies]
    each = [kernel for kernel in kernels if kernel.last.varies]
    split = {k: None if program.one_row else split_rows(k, by_chunk) for k in each}
    before, stages = [[Job(once)]], schedule(each, replaced, split)
    return Plan(
        program, list(step.state), before, stages, Memory(step, before, stages).slots
    )


def _is_read_in_place(x: Value, readers: Readers) -> bool:
    """Return whether `x` is an input or a table, of which no reader needs a copy."""

    def takes_rows(reader: Kernel) -> bool:
        """A map must go along the table's own rows, as it goes along its own."""
        is_column = x.size[1] == 1 and x.size != SCALAR
        is_by_row = reader.size[0] == x.size[0] and not reader.sums_rows
        return reader.is_map and is_by_row and not is_column

    def takes_input(reader: Kernel) -> bool:
        if reader.last.op == "product" and reader.last.inputs[0] is not x:
            return x.size[0] * x.size[1] * x.dtype.itemsize > _COPIED_BYTES
        return x.size == SCALAR or reader.last.op in ("sparse_product", "gather")

    if x.op == "rows":
        return all(
            takes_rows(k) and (y is x or x.size == k.size) for k, y in readers[x]
        )
    return x.op == "input" and all(takes_input(k) and y is x for k, y in readers[x])


def _lines(kernel: Kernel, names: dict[Value, str]) -> Iterator[str]:
    last = kernel.last
    results = ", ".join(_name(x, names) for x in kernel.outputs if x.op != "write")
    arguments = [_name(x, names) for x in kernel.inputs]
    if isinstance(last.option, Tensor):
        arguments.append(repr(last.option.name))
    elif last.option and not kernel.is_map:
        arguments.append("transposed" if last.op == "product" else repr(last.option))
    yield f"{results or 'output'} = {kernel.name}({', '.join(arguments)})"
    for i, x in enumerate(kernel.values if kernel.is_map else ()):
        names.setdefault(x, f"t{i}")
        operands = ", ".join(_name(y, names).partition(":")[0] for y in x.inputs)
        yield f"    {names[x]} = {x.option if x.op == 'reduce' else x.op} {operands}"


def _name(x: Value, names: dict[Value, str]) -> str:
    if x.op in ("number", "count"):
        return "rows" if x.option is None else repr(x.option)
    place = names.get(x.root) or repr(x.root.option.name)
    return f"{place}:f{8 * x.dtype.itemsize}[{x.size[0]},{x.size[1]}]"
