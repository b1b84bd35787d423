"""A user's function, recorded as a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from skort._graph.serialize import to_model
from skort._graph.tensor import Tensor
from skort._graph.walk import transform


class Traced:
    """Outputs as a function of placeholders. Equal graphs compare equal."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Mapping[str, Tensor]) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._key = to_model(inputs, outputs).SerializeToString()

    def __call__(self, *arguments: Tensor) -> dict[str, Tensor]:
        replace = dict(zip(self._inputs, arguments, strict=True))
        results = transform(list(self._outputs.values()), replace=replace)
        return dict(zip(self._outputs, results))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)
