"""Ending a model at one of its tensors."""

from __future__ import annotations

import onnx

from skort._graph.inline import names_read
from skort._models.imported.editing import remove_named, set_nodes
from skort._models.imported.names import suggestion


def cut(graph: onnx.GraphProto, output: str) -> None:
    """Make `output` the only output, and remove all that it does not need."""
    made = [name for node in graph.node for name in node.output if name]
    if output not in made:
        raise ValueError(
            f"The model computes no tensor {output!r}. Its outputs are "
            f"{[value.name for value in graph.output]}. {suggestion(output, made, {})}"
        )
    needed, nodes = {output}, []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(names_read(node))
            nodes.append(node)
    needed.update(name for node in nodes for name in node.output)
    set_nodes(graph, nodes[::-1])
    for field in (graph.initializer, graph.input, graph.value_info):
        remove_named(field, {value.name for value in field} - needed)
    declared = (x for x in (*graph.output, *graph.value_info) if x.name == output)
    result = next(declared, onnx.ValueInfoProto(name=output))
    del graph.output[:]
    graph.output.append(result)
