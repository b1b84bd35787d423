"""Reading an ONNX model into symbolic tensors."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from skort._graph.shape_fixes import reconcile
from skort._graph.shapes import slice_type
from skort._graph.sizes import SizeTracker
from skort._graph.tensor import (
    OPSET,
    Subgraph,
    Tensor,
    TensorType,
    apply,
    constant,
    placeholder,
    scope,
    type_from_proto,
    type_to_proto,
)


def inline(model: onnx.ModelProto, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Apply a model to tensors. `inputs` may also stand in for initializers.

    The model's standard operators must mean the same in opset `OPSET` or a later one.
    """
    outputs = _Reader(model).graph(model.graph, inputs, {})
    return dict(zip((output.name for output in model.graph.output), outputs))


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [a.g for a in node.attribute if a.type == onnx.AttributeProto.GRAPH]


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """Yield the names that a node reads, and those that its subgraphs read."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        for inner in graph.node:
            yield from names_read(inner)
        yield from (output.name for output in graph.output)


class _Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._opsets[""] = max(OPSET, self._opsets.get("", 0))
        self._declared = {
            value.name: type_from_proto(value.type)
            for value in (*model.graph.value_info, *model.graph.output)
            if value.type.tensor_type.elem_type
        }
        self._sizes = SizeTracker()

    def graph(
        self,
        graph: onnx.GraphProto,
        inputs: Mapping[str, Tensor],
        outer: Mapping[str, Tensor],
    ) -> list[Tensor]:
        own = {
            tensor.name: constant(numpy_helper.to_array(tensor), name=tensor.name)
            for tensor in graph.initializer
            if tensor.name not in inputs
        }
        values = ChainMap({**own, **inputs}, dict(outer))
        for node in graph.node:
            # An error can then point to a node that has no name by what it makes.
            with scope(next(filter(None, node.output), "")):
                values.update(zip(node.output, self._node(node, values)))
        return [values[output.name] for output in graph.output]

    def _node(
        self, node: onnx.NodeProto, values: Mapping[str, Tensor]
    ) -> Sequence[Tensor]:
        inputs = [values[name] if name else None for name in node.input]
        # An empty list has no type to write it back with, and means what no list does.
        given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        attrs = {key: value for key, value in given.items() if value != []}
        if node.op_type == "Constant":
            return [constant(_constant_value(*given.popitem()), name=node.output[0])]
        if node.op_type == "If":
            condition = values[node.input[0]].value
            if condition is not None:
                branch = "then_branch" if condition.item() else "else_branch"
                return self.graph(attrs[branch], {}, values)
        if not node.domain:
            inputs = reconcile(node.op_type, inputs, attrs)

        options: dict[str, Any] = {
            "n_outputs": max(i + 1 for i, name in enumerate(node.output) if name),
            "domain": node.domain,
            "opset": self._opsets.get(node.domain, 1),
            "name": node.name,
        }
        if not onnx.defs.has(node.op_type, node.domain):
            options["types"] = self._declared_types(node)
        elif subgraphs(node):
            options["types"] = self._control_flow_types(node, values)
            inputs += self._close_subgraphs(node, attrs, values)
        try:
            outputs = apply(node.op_type, inputs, attrs, **options)
        except KeyError:  # the operator has no type inference, or gives no tensor
            types = self._declared_types(node)
            outputs = apply(node.op_type, inputs, attrs, **options, types=types)
        except ValueError as error:
            raise ValueError(f"At the model's {_label(node)}: {error}") from None
        return self._sizes.refine(outputs, node.output)

    def _declared_types(self, node: onnx.NodeProto) -> list[TensorType]:
        if not all(name in self._declared for name in node.output if name):
            raise ValueError(
                f"The model's {_label(node)} gives a value that is not a tensor, or "
                "whose type can't be inferred and is not declared in the model's "
                "value_info."
            )
        omitted = np.dtype(np.float32), None
        return [_without_symbols(self._declared.get(x, omitted)) for x in node.output]

    def _control_flow_types(
        self, node: onnx.NodeProto, values: Mapping[str, Tensor]
    ) -> list[TensorType]:
        opsets = self._opsets
        try:
            inferred = onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain),
                node,
                {name: type_to_proto(x) for name, x in values.items() if name},
                opset_imports=[helper.make_opsetid(*item) for item in opsets.items()],
            )
            types = [type_from_proto(inferred[name]) for name in node.output]
        except KeyError:  # an output is no tensor
            return self._declared_types(node)
        except onnx.shape_inference.InferenceError as error:
            raise ValueError(
                f"The body of the model's {_label(node)} does not fit its inputs: "
                f"{error}"
            ) from None
        if node.op_type == "Loop":  # onnx gives no shape to the values that it carries
            results = subgraphs(node)[0].output[1:]
            for i, (name, result) in enumerate(zip(node.input[2:], results)):
                first, last = values[name].known_shape, result.type.tensor_type
                if first is None or not last.HasField("shape"):
                    continue
                if len(first) == len(last.shape.dim):
                    types[i] = types[i][0], (None,) * len(first)
        return [
            _without_symbols(self._declared.get(name, t) if t[1] is None else t)
            for name, t in zip(node.output, types)
        ]

    def _close_subgraphs(
        self, node: onnx.NodeProto, attrs: dict[str, Any], values: Mapping[str, Tensor]
    ) -> list[Tensor]:
        """Turn the graphs in `attrs` into Subgraphs, and return what they capture."""
        outer = {name: values[name] for name in names_read(node) if name in values}
        captures = {
            name: placeholder(name, x.dtype, x.known_shape)
            for name, x in outer.items()
            if x.value is None or x.dtype.kind == "f"  # axes and shapes stay constant
        }
        for key, graph in attrs.items():
            if isinstance(graph, onnx.GraphProto):
                types = _body_types(node, graph, values)
                inputs = {
                    x.name: placeholder(x.name, *t) for x, t in zip(graph.input, types)
                }
                outputs = self.graph(graph, inputs, {**outer, **captures})
                attrs[key] = Subgraph([*inputs.values()], outputs, [*captures.values()])
        return [outer[name] for name in captures]


def _body_types(
    node: onnx.NodeProto, body: onnx.GraphProto, values: Mapping[str, Tensor]
) -> list[TensorType]:
    """Return the types of a subgraph's inputs, which it need not declare."""
    if node.op_type == "Scan":
        attrs = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        count = attrs["num_scan_inputs"]
        axes = [None] * (len(node.input) - count)
        axes += attrs.get("scan_input_axes", [0] * count)
        given = [slice_type(values[name], axis) for name, axis in zip(node.input, axes)]
    elif node.op_type == "Loop":  # what it carries may change its shape
        given = [(np.dtype(np.int64), ()), (np.dtype(bool), ())]
        given += [(values[name].dtype, None) for name in node.input[2:]]
    else:
        given = [(values[name].dtype, None) for name in node.input[: len(body.input)]]
    return [
        type_from_proto(x.type)
        if x.type.tensor_type.elem_type and (node.op_type != "Scan" or t[1] is None)
        else t
        for x, t in zip(body.input, given)
    ]


def _label(node: onnx.NodeProto) -> str:
    return f"{node.op_type} node {node.name or next(filter(None, node.output))!r}"


def _constant_value(attribute: str, value: Any) -> np.ndarray:
    if attribute == "value":
        return numpy_helper.to_array(value)
    if attribute == "sparse_value":
        raise ValueError("The model has a sparse Constant, which is not supported.")
    kind = attribute.removeprefix("value_").removesuffix("s")
    return np.array(
        value, {"float": np.float32, "int": np.int64, "string": object}[kind]
    )


def _without_symbols(declared: TensorType) -> TensorType:
    """Forget a model's own symbols, which need not be those of the caller's tensors."""
    dtype, shape = declared
    return dtype, shape and tuple(n if isinstance(n, int) else None for n in shape)
