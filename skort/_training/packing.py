"""Joining small weights into one row, so that one update serves them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from skort._graph.network import Weight
from skort._graph.tensor import Tensor, apply, op

#: Above this size, copying a weight in and out costs more than its own nodes.
_MAX_JOINED = 1 << 14
WEIGHT = "weight"

Arrays = dict[str, np.ndarray]


class Group:
    """Weights that share one tensor of state. A lone weight keeps its shape."""

    def __init__(self, weights: Sequence[Weight], members: Sequence[int]) -> None:
        self.members = members
        self._weights = [weights[i] for i in members]
        self._joined = len(members) > 1
        self._sizes = [prod(weight.shape) for weight in self._weights]
        self._slices = [
            slice(*ends) for ends in pairwise(accumulate(self._sizes, initial=0))
        ]
        self.name = "joined" if self._joined else self._weights[0].name
        self.shape = (1, sum(self._sizes)) if self._joined else self._weights[0].shape

    @property
    def penalised(self) -> np.ndarray:
        """A mask that broadcasts to the group's shape."""
        flags = [weight.penalised for weight in self._weights]
        return np.repeat(flags, self._sizes) if self._joined else np.array(flags[0])

    def key(self, slot: str) -> str:
        return f"{self.name}/{slot}"

    def split(self, x: Tensor) -> list[Tensor]:
        if not self._joined:
            return [x]
        parts = apply(
            "Split", [x, self._sizes], {"axis": 1}, n_outputs=len(self._sizes)
        )
        return [_reshape(part, w.shape) for part, w in zip(parts, self._weights)]

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        if not self._joined:
            return parts[0]
        flat = [_reshape(part, (1, size)) for part, size in zip(parts, self._sizes)]
        return op("Concat", *flat, axis=1)

    def pack(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=None)[None] if self._joined else arrays[0]

    def unpack(self, array: np.ndarray) -> list[np.ndarray]:
        if not self._joined:
            return [array]
        return [
            array[0, s].reshape(w.shape) for s, w in zip(self._slices, self._weights)
        ]


class Packing:
    """Converts between the engine's state and one dict of slots for each weight."""

    def __init__(self, weights: Sequence[Weight], join: bool) -> None:
        small = [
            i for i, w in enumerate(weights) if join and prod(w.shape) <= _MAX_JOINED
        ]
        members = [[i] for i in range(len(weights)) if i not in small]
        self.groups = [Group(weights, group) for group in [small, *members] if group]
        self._n_weights = len(weights)

    def split(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Return each weight's part of one tensor per group."""
        parts: dict[int, Tensor] = {}
        for group, x in zip(self.groups, tensors):
            parts.update(zip(group.members, group.split(x)))
        return [parts[i] for i in range(self._n_weights)]

    def join(self, parts: Sequence[Tensor]) -> list[Tensor]:
        return [group.join([parts[i] for i in group.members]) for group in self.groups]

    def pack(self, slots: Sequence[Mapping[str, np.ndarray]]) -> Arrays:
        return {
            group.key(slot): group.pack([slots[i][slot] for i in group.members])
            for group in self.groups
            for slot in slots[group.members[0]]
        }

    def unpack(self, state: Arrays, names: Sequence[Sequence[str]]) -> list[Arrays]:
        """Undo `pack`, for the slots that `names` lists for each group."""
        slots: list[Arrays] = [{} for _ in range(self._n_weights)]
        for group, group_names in zip(self.groups, names):
            for name in group_names:
                for i, array in zip(
                    group.members, group.unpack(state[group.key(name)])
                ):
                    slots[i][name] = array
        return slots


def _reshape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x if x.known_shape == shape else op("Reshape", x, list(shape))
