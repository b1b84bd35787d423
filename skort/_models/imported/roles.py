"""What a model does with each of its initializers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import onnx

from skort._graph.inline import names_read
from skort._models.imported.editing import drop_if_unread, fresh_name

#: The positions of inputs that are settings or statistics, and not weights.
_FIXED = {
    "BatchNormalization": (3, 4),
    "CastLike": (1,),
    "Clip": (1, 2),
    "Dropout": (1,),
    "NegativeLogLikelihoodLoss": (2,),
    "Pad": (2,),
    "Pow": (1,),
    "Resize": (1, 2),
    "RotaryEmbedding": (1, 2),
    "SoftmaxCrossEntropyLoss": (2,),
}


class Use(NamedTuple):
    node: onnx.NodeProto
    position: int

    @property
    def is_fixed(self) -> bool:
        return self.position in _FIXED.get(self.node.op_type, ())

    @property
    def is_normalization(self) -> bool:
        return self.node.op_type.endswith("Normalization") and self.position in (1, 2)


def uses_of_initializers(
    graph: onnx.GraphProto, names: Sequence[str] = ()
) -> dict[str, list[Use]]:
    """Return who reads each initializer, or each of `names`, also through Identity.

    PyTorch's older exporter writes such a node for each tensor that it has merged.
    """
    names = names or [tensor.name for tensor in graph.initializer]
    uses: dict[str, list[Use]] = {name: [] for name in names}
    origins = {name: name for name in uses}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in origins:
            origins[node.output[0]] = origins[node.input[0]]
            continue
        in_subgraphs = sorted(set(names_read(node)).difference(node.input))
        for position, name in enumerate([*node.input, *in_subgraphs]):
            if name in origins:
                uses[origins[name]].append(Use(node, position))
    return uses


def split_shared_roles(graph: onnx.GraphProto) -> None:
    """Give the fixed uses of an initializer a copy, if it has other uses too."""
    uses = uses_of_initializers(graph)
    replaced = set()
    for tensor in list(graph.initializer):
        fixed = [use for use in uses[tensor.name] if use.is_fixed]
        if 0 < len(fixed) < len(uses[tensor.name]):
            name = fresh_name(graph, f"{tensor.name}_fixed")
            graph.initializer.append(tensor)
            graph.initializer[-1].name = name
            for node, position in fixed:
                replaced.add(node.input[position])
                node.input[position] = name
    for name in replaced:
        drop_if_unread(graph, name)
