"""From values to kernels: entrywise values of one size share a pass over memory.

Each value is computed as late as it can be, so it joins the kernel that uses it. A
reduction joins a kernel that already passes over its terms. Only the values that
another kernel reads are stored. Ensures that the kernels form no cycle.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from skort._engines.fused.lower import Lowered
from skort._engines.fused.values import (
    ENTRYWISE,
    SCALAR,
    UPDATES,
    Size,
    Value,
    values_of,
)
from skort._graph.tensor import ROWS

#: These need no kernel.
_AT_HAND = ("view", "state", "sparse", "number", "count")


@dataclass(eq=False)
class Kernel:
    #: What it computes, in order, and what of that it stores.
    values: list[Value]
    outputs: list[Value]

    def __post_init__(self) -> None:
        self.last = self.values[-1]
        self.reductions = [x for x in self.values if x.op == "reduce"]
        self.is_map = self.last.op in ENTRYWISE or self.last.op in ("when", "reduce")
        #: That of the matrix that it goes through.
        self.size = _loop_size(self.last) if self.is_map else self.last.size
        read = {x: None for value in self.values for x in value.inputs}
        inner = set(self.values)
        self.inputs = [x for x in read if x not in inner and x.op != "sparse"]
        #: The input that its output starts as.
        self.base = self.last.inputs[0] if self.last.op in UPDATES else None
        #: Whether its totals are those of columns, or it is a product that has them.
        self.sums_rows = any(_axis(x) == 0 for x in self.reductions) or (
            self.last.op == "product" and self.last.option
        )

    @property
    def name(self) -> str:
        parts = "+".join(dict.fromkeys(value.part for value in self.values))
        if not self.is_map or self.reductions == self.outputs:
            return f"{parts}: {self.last.op}"
        return f"{parts}: {'formula' if self.size == SCALAR else 'map'}"


def fuse(step: Lowered, sums_by_chunk: bool) -> list[Kernel]:
    """With `sums_by_chunk`, a sum over the batch may be taken along with its rows."""
    values = values_of(step.results)
    readers: dict[Value, list[Value]] = defaultdict(list)
    for value in values:
        for x in value.inputs:
            readers[x].append(value)
    results = set(step.results)
    grouping = _Grouping(values, readers, results)
    for total in values:
        if total.op == "reduce" and (
            _axis(total) == 1 or (sums_by_chunk and _loop_size(total)[0] == ROWS)
        ):
            grouping.move_up(total)

    groups: dict[Hashable, list[Value]] = defaultdict(list)
    for x in values:
        if x.op in ENTRYWISE and x.size == SCALAR:
            groups[grouping.depth[x], x.varies].append(x)
        elif x.op not in _AT_HAND:
            groups[grouping.leader(x)].append(x)
    kernels = []
    for group in groups.values():
        inner = set(group)
        stored = [x for x in group if x in results or not inner.issuperset(readers[x])]
        kernels.append(Kernel(group, stored))
    return kernels


class _Grouping:
    """Sets of values that share a kernel, each known by one of them, its leader."""

    def __init__(
        self,
        values: list[Value],
        readers: dict[Value, list[Value]],
        results: set[Value],
    ) -> None:
        #: The longest chain of kernels from a leader to the end of the step.
        self.depth: dict[Value, int] = {}
        self._parents: dict[Value, Value] = {}
        self._readers = readers
        #: For a reduction or a conditional update: the values that only it needs.
        self._private: dict[Value, list[Value]] = defaultdict(list)
        #: For a leader: the axis that its kernel reduces.
        self._axes: dict[Value, int] = {}
        #: The leaders that a reduction has moved to.
        self._hosts: set[Value] = set()
        for x in reversed(values):
            owner = None if x in results else self._sole_user(x)
            if owner is None:
                self._join_readers(x)
            else:
                self._parents[x] = owner
                self._private[owner].append(x)
            if x.op == "reduce":
                self._axes[x] = _axis(x)

    def leader(self, x: Value) -> Value:
        while (parent := self._parents[x]) is not x:
            self._parents[x] = self._parents[parent]
            x = parent
        return x

    def move_up(self, total: Value) -> None:
        """Put a reduction in an earlier kernel that makes or reads its terms."""
        if total in self._hosts:  # its guests' inputs may not be ready any earlier
            return
        own = [total, *self._private[total]]
        inputs = [x for y in own for x in y.inputs if x not in own]
        terms = [x for x in inputs if x.size == total.inputs[0].size]
        terms += [y for x in terms for y in self._readers[x] if y.op == "view"]
        for host in (self.leader(y) for x in terms for y in (x, *self._readers[x])):
            if host is not total and self._can_host(host, total, inputs):
                self._parents[total], self._axes[host] = host, _axis(total)
                self._hosts.add(host)
                return

    def _can_host(self, host: Value, total: Value, inputs: list[Value]) -> bool:
        """Each input must come from the host's own loop, or from a deeper kernel.

        Then depth still falls along every edge between kernels, so there is no cycle. A
        value that is made of nothing in the step can't close one either.
        """

        def is_ready(x: Value) -> bool:
            if not x.root.inputs or x.varies != host.varies:
                return True
            if self.leader(x) is host:
                return x.op != "reduce"
            return self.depth[self.leader(x.root)] > self.depth[host]

        return (
            (host.op in ENTRYWISE or host.op == "reduce")
            and (_loop_size(host), host.varies) == (_loop_size(total), total.varies)
            and self._axes.get(host, _axis(total)) == _axis(total)
            and self.depth[host] >= self.depth[total]
            and all(map(is_ready, inputs))
        )

    def _sole_user(self, x: Value) -> Value | None:
        owner, *others = {self.leader(y) for y in self._readers[x]}
        if others or x.op not in ENTRYWISE or owner.op not in ("when", "reduce"):
            return None
        if owner.op == "when" and x is owner.inputs[0]:
            return None
        return (
            owner
            if (_loop_size(x), x.varies) == (_loop_size(owner), owner.varies)
            else None
        )

    def _join_readers(self, x: Value) -> None:
        def can_join(y: Value) -> bool:
            both = x.op in ENTRYWISE and y.op in ENTRYWISE
            return both and (x.size, x.varies) == (y.size, y.varies)

        leaders = {self.leader(y): None for y in self._readers[x]}
        depths = (self.depth[y] + (not can_join(y)) for y in leaders)
        self.depth[x], self._parents[x] = max(depths, default=0), x
        for y in leaders:
            if self.depth[y] == self.depth[x]:
                self._parents[y] = x


def _loop_size(x: Value) -> Size:
    """Return the size of the loop that makes `x`. A fixed column lies as a row does."""
    rows, columns = x.inputs[0].size if x.op == "reduce" else x.size
    return (1, rows) if columns == 1 and isinstance(rows, int) else (rows, columns)


def _axis(total: Value) -> int:
    return 1 if _loop_size(total)[0] == 1 else total.option.axis
