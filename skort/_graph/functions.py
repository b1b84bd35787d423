"""The bodies with which ONNX defines some operators by others."""

from __future__ import annotations

from typing import Any

import onnx
import onnx.inliner
from onnx import helper

from skort._graph.inline import inline
from skort._graph.tensor import Node, Tensor, type_to_proto

#: The inliner expands only calls of a model's own functions.
_LOCAL = "skort.local"


def expand_function(node: Node) -> list[Tensor] | None:
    """Return a standard node's outputs as its function body computes them, if any."""
    # onnx's type stubs leave out a schema's functions.
    schema: Any = onnx.defs.get_schema(node.op_type, node.opset)
    if not schema.has_function and not schema.has_context_dependent_function:
        return None
    inputs = {f"x{i}": x for i, x in enumerate(node.inputs) if x is not None}
    call = helper.make_node(
        node.op_type,
        ["" if x is None else f"x{i}" for i, x in enumerate(node.inputs)],
        [f"{node.name}:{i}" for i in range(len(node.outputs))],
        **node.attrs,
    )
    if (function := _body(schema, call, node)) is None:
        return None
    call.domain = function.domain = _LOCAL
    call.attribute.extend(
        attribute.default_value
        for name, attribute in schema.attributes.items()
        if name not in node.attrs and attribute.default_value.name
    )
    # onnx writes a new body for each opset in which the former one would be invalid.
    opsets = [helper.make_opsetid("", node.opset), helper.make_opsetid(_LOCAL, 1)]
    function.ClearField("opset_import")
    function.opset_import.append(opsets[0])
    graph = onnx.GraphProto(
        node=[call],
        input=[onnx.ValueInfoProto(name=name) for name in inputs],
        output=[onnx.ValueInfoProto(name=name) for name in call.output],
    )
    model = helper.make_model(graph, opset_imports=opsets, functions=[function])
    return list(inline(onnx.inliner.inline_local_functions(model), inputs).values())


def _body(schema: Any, call: onnx.NodeProto, node: Node) -> onnx.FunctionProto | None:
    fixed = schema.function_opset_versions
    fitted = schema.context_dependent_function_opset_versions
    version = max((v for v in (*fixed, *fitted) if v <= node.opset), default=None)
    if version is None:
        return None
    if version in fixed:
        data = schema.get_function_with_opset_version(version)
    else:
        types = [
            b"" if x is None else type_to_proto(x).SerializeToString()
            for x in node.inputs
        ]
        data = schema.get_context_dependent_function_with_opset_version(
            version, call.SerializeToString(), types
        )
    function = onnx.FunctionProto.FromString(data)
    return function if function.node else None
