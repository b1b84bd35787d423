"""From kernels to stages of independent jobs.

Kernels that go through the same rows share a job, which takes a tile of rows through
all of them while it is in the cache. A thread takes a chunk of several tiles. A sum
over the rows is either left to a later stage, or each chunk has its own, and the chunks
then depend on shapes alone. So the bits do not depend on the number of threads.

Ensures that a kernel comes after those that it reads, and if possible after all that
read what it is to overwrite.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

from skort._engines.fused.fuse import Kernel
from skort._engines.fused.lower import Lowered
from skort._engines.fused.values import Value, values_of
from skort._graph.tensor import ROWS

#: Rows are cut at multiples of this, so that no vector of a column crosses a cut.
ROW_MULTIPLE = 16
#: The most chunks that have sums of their own.
MAX_CHUNKS = 8
#: A tile's own rows should stay in the cache, unless it streams a larger matrix.
_SMALL_TILE, _LARGE_TILE, _LARGE_BYTES = 48, 192, 1 << 17
#: Larger gradients than this, in all, would push the tile out of the cache.
_CHUNK_SUM_BYTES = 48 << 10
#: The multiply-adds that pay for handing a chunk to a thread.
_CHUNK_WORK = 250_000
#: As many multiply-adds as an operation on one entry takes.
_OPERATION_WORK = {"divide": 10, "sqrt": 12, "exp": 20, "log": 30, "tanh": 30}
_BY_ROW = ("rows", "write", "columns", "product", "sparse_product", "transpose")

#: Who reads each value's memory, and as which value.
Readers = dict[Value, list[tuple[Kernel, Value]]]


class Job(NamedTuple):
    kernels: list[Kernel]
    #: The rows by which it is split, or None if it is not.
    rows: Any = None

    @property
    def chunk_sums(self) -> list[Value]:
        """Return the sums of which each chunk has its own."""
        summing = [k for k in self.kernels if k.sums_rows and self.rows == ROWS]
        return [x for kernel in summing for x in kernel.reductions or kernel.outputs]

    @property
    def tile_rows(self) -> int:
        streamed = [k.last.inputs[1] for k in self.kernels if k.last.op == "product"]
        is_narrow = max(k.size[1] for k in self.kernels) == 1
        if not self.chunk_sums and sum(map(_bytes, streamed)) > _LARGE_BYTES:
            return _LARGE_TILE
        return _LARGE_TILE if is_narrow else _SMALL_TILE

    @property
    def min_chunk_rows(self) -> int:
        work = sum(_row_work(kernel, self.rows) for kernel in self.kernels)
        return max(
            ceil(_CHUNK_WORK / work), _SMALL_TILE if self.chunk_sums else ROW_MULTIPLE
        )


Stage = list[Job]


def sums_by_chunk(step: Lowered) -> bool:
    """Return whether the step's gradients are small enough to add up tile by tile."""
    products = (x for x in values_of(step.results) if x.op == "product" and x.option)
    return sum(map(_bytes, products)) <= _CHUNK_SUM_BYTES


def readers_of(kernels: Sequence[Kernel]) -> Readers:
    readers = defaultdict(list)
    for kernel in kernels:
        for x in kernel.inputs:
            readers[x.root].append((kernel, x))
    return readers


def is_read_by_row(x: Value, reader: Kernel, rows: Any) -> bool:
    """Return whether a kernel that is split by `rows` reads just its tile of `x`."""
    last = reader.last
    if last.op == "product":
        is_whole = rows != ROWS if last.option else x is last.inputs[1]
    else:
        is_whole = last.op in ("transpose", "sparse_product")
    return x.size[0] == rows and x is x.root and not is_whole


def in_order(kernels: Sequence[Kernel], replaced: dict[Value, Value]) -> list[Kernel]:
    """Sort the kernels. `replaced` has the part of the state that a value replaces."""
    maker = {x: i for i, kernel in enumerate(kernels) for x in kernel.outputs}
    number, readers = {k: i for i, k in enumerate(kernels)}, readers_of(kernels)
    needs = [{maker[x.root] for x in k.inputs if x.root in maker} for k in kernels]
    # Where these wishes form a cycle, one is ignored, and that costs a copy.
    wishes = [
        {number[y] for x in _overwritten(k, replaced) for y, _ in readers[x]} - {i}
        for i, k in enumerate(kernels)
    ]
    waiting = defaultdict(list)
    for i in range(len(kernels)):
        for earlier in needs[i] | wishes[i]:
            waiting[earlier].append(i)
    ready = sorted((bool(wishes[i]), i) for i in range(len(kernels)) if not needs[i])
    order: dict[int, Kernel] = {}
    while ready:
        _, done = heapq.heappop(ready)
        order.setdefault(done, kernels[done])
        for i in waiting.pop(done, ()):
            needs[i].discard(done)
            wishes[i].discard(done)
            if not needs[i]:
                heapq.heappush(ready, (bool(wishes[i]), i))
    assert len(order) == len(kernels), "the kernels form a cycle"
    return list(order.values())


def schedule(
    kernels: Sequence[Kernel], replaced: dict[Value, Value], split: dict[Kernel, Any]
) -> list[Stage]:
    """Put each of the sorted kernels in the first stage that it can be in."""
    maker = {x: kernel for kernel in kernels for x in kernel.outputs}
    readers = readers_of(kernels)
    place: dict[Kernel, int] = {}
    stages: dict[int, dict[Any, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for k in kernels:
        rows = split[k]
        waits = [(maker[x.root], k, x) for x in k.inputs if x.root in maker]
        for old in _overwritten(k, replaced):
            waits += [(y, y, x) for y, x in readers[old] if y in place]
        # The batch starts late, so that what is made of the weights alone is ready.
        place[k] = int(rows == ROWS)
        for earlier, reader, x in waits:
            shares_job = split[earlier] == rows and (
                rows is None or is_read_by_row(x, reader, rows)
            )
            place[k] = max(place[k], place[earlier] + (not shares_job))
        stages[place[k]][rows].append(k)
    return [[Job(job, rows) for rows, job in stages[i].items()] for i in sorted(stages)]


def split_rows(kernel: Kernel, by_chunk: bool) -> Any:
    """Return the rows by which a kernel is split, or None if it is not."""
    last, (rows, columns) = kernel.last, kernel.size
    if kernel.base is not None or not (kernel.is_map or last.op in _BY_ROW):
        return None
    if kernel.sums_rows:
        if by_chunk and (rows if kernel.is_map else last.inputs[0].size[0]) == ROWS:
            return ROWS
        if kernel.is_map:
            return None
    is_tall = isinstance(rows, int) and rows > ROW_MULTIPLE and columns > 1
    return rows if rows == ROWS or is_tall else None


def _overwritten(kernel: Kernel, replaced: dict[Value, Value]) -> list[Value]:
    if kernel.base is not None:
        return [kernel.base.root]
    return [replaced[x] for x in kernel.outputs if x in replaced]


def _length(n: Any) -> int:
    """Take a batch to have a usual number of rows."""
    return n if isinstance(n, int) else 256


def _bytes(x: Value) -> int:
    return _length(x.size[0]) * x.size[1] * x.dtype.itemsize


def _row_work(kernel: Kernel, rows: Any) -> int:
    last = kernel.last
    if last.op == "product":
        depth = _length(last.inputs[1].size[0])
        return last.size[1] * (last.size[0] if last.option and rows == ROWS else depth)
    if last.op == "sparse_product":
        return 100 * last.size[1]
    return kernel.size[1] * sum(_OPERATION_WORK.get(x.op, 2) for x in kernel.values)
