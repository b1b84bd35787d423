"""From values to kernels: entrywise values of one size share a pass over memory.

Each value is computed as late as it can be, so it joins the kernel that uses it. Only
those that another kernel reads are stored. Ensures that the kernels form no cycle.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from skort._engines.fused.lower import Lowered
from skort._engines.fused.values import ENTRYWISE, SCALAR, UPDATES, Value, values_of

#: These need no instruction in a step.
_AT_HAND = ("view", "state", "sparse")


@dataclass(eq=False)
class Kernel:
    #: What it computes, in order, and what of that it stores.
    values: list[Value]
    outputs: list[Value]

    def __post_init__(self) -> None:
        self.last = self.values[-1]
        self.is_map = self.last.op in ENTRYWISE or self.last.op == "when"
        self.is_formula = self.is_map and self.last.size == SCALAR
        read = {x: None for value in self.values for x in value.inputs}
        inner = set(self.values)
        self.inputs = [x for x in read if x not in inner and x.op != "sparse"]
        #: The input that its output starts as.
        self.base = self.last.inputs[0] if self.last.op in UPDATES else None

    @property
    def name(self) -> str:
        parts = "+".join(dict.fromkeys(value.part for value in self.values))
        kind = "formula" if self.is_formula else "map" if self.is_map else self.last.op
        return f"{parts}: {kind}"


def fuse(step: Lowered) -> list[Kernel]:
    values = values_of(step.results)
    readers: dict[Value, list[Value]] = defaultdict(list)
    for value in values:
        for x in value.inputs:
            readers[x].append(value)
    results = set(step.results)

    # A value's depth is the longest chain of kernels from it to the end of the step.
    depth: dict[Value, int] = {}
    leader: dict[Value, Value] = {}
    for x in reversed(values):
        owner = None if x in results else _condition_of(x, readers[x], leader)
        if owner is not None:
            depth[x], leader[x] = depth[owner], owner
            continue
        joins = [y for y in readers[x] if _can_join(x, y) and leader[y].op != "when"]
        depth[x] = max((depth[y] + (y not in joins) for y in readers[x]), default=0)
        leader[x] = x
        for y in joins:
            if depth[y] == depth[x]:
                leader[_find(leader, y)] = x

    groups: dict[Hashable, list[Value]] = defaultdict(list)
    for x in values:
        if x.op in ENTRYWISE and x.size == SCALAR:
            groups[depth[x], x.varies].append(x)
        elif x.op not in _AT_HAND:
            groups[_find(leader, x)].append(x)
    return [
        Kernel(
            group, [x for x in group if x in results or set(readers[x]) - set(group)]
        )
        for group in groups.values()
    ]


def _can_join(x: Value, reader: Value) -> bool:
    both = x.op in ENTRYWISE and reader.op in ENTRYWISE
    return both and (x.size, x.varies) == (reader.size, reader.varies)


def _condition_of(
    x: Value, readers: list[Value], leader: dict[Value, Value]
) -> Value | None:
    """Return the conditional update that alone needs `x`, and so can skip it."""
    owner, *others = {leader[y] for y in readers}
    if others or owner.op != "when" or x is owner.inputs[0] or x.op not in ENTRYWISE:
        return None
    return owner if (x.size, x.varies) == (owner.size, owner.varies) else None


def _find(leader: dict[Value, Value], x: Value) -> Value:
    while leader[x] is not x:
        x = leader[x]
    return x
