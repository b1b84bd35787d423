"""Small queries and in-place edits of a ModelProto."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx
import onnx.version_converter
from onnx import helper

from skort._graph.inline import names_read, subgraphs
from skort._graph.serialize import to_model
from skort._graph.tensor import OPSET, Tensor

#: From this IR version on, an initializer need not be an input.
_MIN_IR = 4


def standard_opset(model: onnx.ModelProto) -> int:
    return max(
        (entry.version for entry in model.opset_import if not entry.domain), default=0
    )


def set_ir_version(model: onnx.ModelProto) -> None:
    """Declare no newer an IR version than the opsets need, as runtimes lag behind."""
    needed = helper.find_min_ir_version_for(
        list(model.opset_import), ignore_unknown=True
    )
    model.ir_version = max(needed, _MIN_IR)


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model in an opset that skort's own nodes can join."""
    version = standard_opset(model)
    if version >= OPSET:
        return model
    if any(not node.domain for node in model.graph.node):
        try:
            model = onnx.version_converter.convert_version(model, OPSET)
        except (
            RuntimeError,
            onnx.version_converter.ConvertError,
            onnx.shape_inference.InferenceError,
        ) as error:
            raise ValueError(
                f"The model can't be converted from opset {version} to {OPSET}. Export "
                f"it with a newer opset. The converter said: {error}"
            ) from None
    others = [(e.domain, e.version) for e in model.opset_import if e.domain]
    result = onnx.ModelProto()
    result.CopyFrom(model)
    result.ClearField("opset_import")
    result.opset_import.extend(helper.make_opsetid(*e) for e in [("", OPSET), *others])
    set_ir_version(result)
    return result


def data_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs that have no initializer to fall back on."""
    initialized = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in initialized]


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield a graph and all that are nested in it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs_in(inner)


def tensors_in(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    """Yield the initializers and the tensor attributes, at any depth."""
    for each in graphs_in(graph):
        yield from each.initializer
        yield from (a.t for n in each.node for a in n.attribute if a.HasField("t"))


def remove_named(field: Any, names: Container[str]) -> None:
    """Remove the initializers or the declarations that have these names."""
    for index in reversed(range(len(field))):
        if field[index].name in names:
            del field[index]


def names_in(graph: onnx.GraphProto) -> set[str]:
    names = {value.name for value in (*graph.input, *graph.initializer)}
    for node in graph.node:
        names.update([node.name, *node.output], *map(names_in, subgraphs(node)))
    return names


def fresh_name(graph: onnx.GraphProto, stem: str) -> str:
    """Return a name that starts no name in the graph, and so can be a prefix too."""
    names = names_in(graph)
    while any(name.startswith(stem) for name in names):
        stem = f"_{stem}"
    return stem


def refuse_names_in_use(graph: onnx.GraphProto, names: Iterable[str]) -> None:
    values = {value.name for value in (*graph.input, *graph.initializer)}
    values.update(name for node in graph.node for name in node.output)
    if clashes := values.intersection(names):
        raise ValueError(f"The name {min(clashes)!r} is already in use in the model.")


def as_nodes(
    inputs: Sequence[Tensor], outputs: Mapping[str, Tensor], prefix: str
) -> list[onnx.NodeProto]:
    """Return nodes to add to a graph in which the placeholders' names have values.

    Constants become nodes too, so that they are never taken for weights.
    """
    graph = to_model(inputs, outputs).graph
    nodes = [
        helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer
    ]
    nodes += graph.node
    kept = {"", *outputs, *(x.name for x in inputs)}
    for node in nodes:
        node.name = node.name and prefix + node.name
        for names in (node.input, node.output):
            names[:] = [name if name in kept else prefix + name for name in names]
    return nodes


def set_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    replacement = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(replacement.node)


def drop_if_unread(graph: onnx.GraphProto, name: str) -> None:
    """Remove the initializer or the node that gives `name`, unless it is needed."""
    needed = {x for node in graph.node for x in names_read(node)}
    if name in needed.union(output.name for output in graph.output):
        return
    set_nodes(graph, [node for node in graph.node if list(node.output) != [name]])
    for field in (graph.initializer, graph.input, graph.value_info):
        remove_named(field, [name])
