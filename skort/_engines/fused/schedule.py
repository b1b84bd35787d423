"""From kernels to stages of independent jobs.

Kernels that go through the same rows share a job, which takes a tile of rows through
all of them while it is in the cache. Threads take whole tiles, and no sum crosses one,
so the bits do not depend on the number of threads. Ensures that a kernel comes after
those that it reads, and if possible after all that read what it is to overwrite.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from skort._engines.fused.fuse import Kernel
from skort._engines.fused.values import Value
from skort._graph.tensor import ROWS

_BY_ROW = (
    *("rows", "write", "columns"),
    *("product", "sparse_product", "transpose", "across"),
)
#: A tile's own rows should stay in the cache, unless it streams a larger matrix.
_SMALL_TILE, _LARGE_TILE, _LARGE_BYTES = 48, 192, 1 << 17


class Job(NamedTuple):
    kernels: list[Kernel]
    #: About how many rows it takes at a time, or 0 if it is not split.
    tile: int


Stage = list[Job]


def rows_of(kernel: Kernel) -> Any:
    """Return the rows by which a kernel is split, or None if it is not."""
    last = kernel.last
    if kernel.base is not None or not (kernel.is_map or last.op in _BY_ROW):
        return None
    rows, columns = last.size
    is_vector = columns == 1 and last.op != "across"
    is_tall = isinstance(rows, int) and rows > 16 and not is_vector
    return rows if rows == ROWS or is_tall else None


def follows_in_job(first: Kernel, second: Kernel, reader: Kernel, x: Value) -> bool:
    """Return whether one job can order two kernels, of which `reader` reads `x`."""
    rows = rows_of(first)
    if rows != rows_of(second):
        return False
    last = reader.last
    read_whole = (
        last.inputs if last.op in ("product", "transpose", "sparse_product") else ()
    )
    if last.op == "product" and not last.option:
        read_whole = read_whole[1:]
    return rows is None or (x.size[0] == rows and x is x.root and x not in read_whole)


def readers_of(kernels: Sequence[Kernel]) -> dict[Value, list[tuple[Kernel, Value]]]:
    """Return who reads each value's memory, and as which value."""
    readers = defaultdict(list)
    for kernel in kernels:
        for x in kernel.inputs:
            readers[x.root].append((kernel, x))
    return readers


def in_order(kernels: Sequence[Kernel], homes: dict[Value, Value]) -> list[Kernel]:
    """Sort the kernels. `homes` has the part of the state that a value replaces."""
    maker = {x: kernel for kernel in kernels for x in kernel.outputs}
    readers = readers_of(kernels)
    before = {k: [maker[x.root] for x in k.inputs if x.root in maker] for k in kernels}
    for kernel in kernels:
        for x in _overwritten(kernel, homes):
            for reader, _ in readers[x]:
                if kernel not in _walk([reader], before):
                    before[kernel].append(reader)
    return _walk(kernels, before)


def schedule(kernels: Sequence[Kernel], homes: dict[Value, Value]) -> list[Stage]:
    """Put each of the sorted kernels in the first stage that it can be in."""
    maker = {x: kernel for kernel in kernels for x in kernel.outputs}
    readers = readers_of(kernels)
    place: dict[Kernel, int] = {}
    stages: dict[int, dict[Any, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for k in kernels:
        waits = [(maker[x.root], k, x) for x in k.inputs if x.root in maker]
        for old in _overwritten(k, homes):
            waits += [
                (reader, reader, x) for reader, x in readers[old] if reader in place
            ]
        # The batch starts late, so that what is made of the weights alone is ready.
        place[k] = max(
            [int(rows_of(k) == ROWS)]
            + [
                place[y] + (not follows_in_job(y, k, reader, x))
                for y, reader, x in waits
            ]
        )
        stages[place[k]][rows_of(k)].append(k)
    return [
        [
            Job(job, 0 if rows is None else _tile(job))
            for rows, job in sorted(stages[i].items(), key=lambda x: x[0] is not None)
        ]
        for i in sorted(stages)
    ]


def _overwritten(kernel: Kernel, homes: dict[Value, Value]) -> list[Value]:
    if kernel.base is not None:
        return [kernel.base.root]
    return [homes[x] for x in kernel.outputs if x in homes]


def _walk(starts: Sequence[Kernel], before: dict[Kernel, list[Kernel]]) -> list[Kernel]:
    order: dict[Kernel, None] = {}
    stack = list(starts)[::-1]
    while stack:
        if missing := [k for k in before[stack[-1]] if k not in order]:
            stack += missing[::-1]
        else:
            order[stack.pop()] = None
    return list(order)


def _tile(job: Sequence[Kernel]) -> int:
    streamed = [k.last.inputs[1] for k in job if k.last.op == "product"]
    sizes = [
        (256 if x.size[0] == ROWS else x.size[0]) * x.size[1] * x.dtype.itemsize
        for x in streamed
    ]
    if max(k.last.size[1] for k in job) == 1 and not streamed:
        return _LARGE_TILE
    return _LARGE_TILE if sum(sizes) > _LARGE_BYTES else _SMALL_TILE
