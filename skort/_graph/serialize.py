"""Writing tensors out as an ONNX model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import onnx
from onnx import helper, numpy_helper

from skort._graph.lowering import lower
from skort._graph.store import Stored, fetch
from skort._graph.tensor import OPSET, Node, Subgraph, Tensor, type_to_proto
from skort._graph.walk import nodes_of, transform
from skort._version import __version__


def to_model(
    inputs: Sequence[Tensor], outputs: Mapping[str, Tensor], name: str = "skort"
) -> onnx.ModelProto:
    """Return the model that computes `outputs`, by name, from the placeholders."""
    writer = _Writer({x.name for x in inputs} | set(outputs))
    graph = writer.graph(name, {x: x.name for x in inputs}, outputs, {})
    opsets = [helper.make_opsetid(*item) for item in writer.opsets.items()]
    return helper.make_model(
        graph,
        opset_imports=opsets,
        # onnx's default, its newest IR version, is too new for most runtimes.
        ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
        producer_name="skort",
        producer_version=__version__,
    )


class _Writer:
    """Gives values and nodes names that are unique in a model and its subgraphs."""

    def __init__(self, reserved: set[str]) -> None:
        self.opsets = {"": OPSET}
        self._taken = reserved
        self._counts: Counter[str] = Counter()

    def graph(
        self,
        name: str,
        inputs: Mapping[Tensor, str],
        outputs: Mapping[str, Tensor],
        outer: Mapping[Tensor, str],
    ) -> onnx.GraphProto:
        graph = onnx.GraphProto(name=name)
        results = dict(zip(outputs, transform(list(outputs.values()), lower)))
        names = {**outer, **inputs}
        names.update({x: key for key, x in results.items() if x.node is not None})

        def name_of(x: Tensor) -> str:
            if x not in names:
                value = fetch(x.key) if isinstance(x, Stored) else x.value
                if value is None:
                    raise ValueError(f"The graph reads {x.name!r}, which is no input.")
                names[x] = self._fresh(x.name or "constant")
                graph.initializer.append(numpy_helper.from_array(value, names[x]))
            return names[x]

        for node in nodes_of(results.values()):
            reads = ["" if x is None else name_of(x) for x in node.inputs]
            node_name = self._fresh(node.name)
            for x in node.outputs:
                if x not in names:
                    names[x] = self._fresh(x.name or f"{node_name}:out")
            writes = [names[x] for x in node.outputs]
            graph.node.append(self._node(node, node_name, reads, writes))
        for key, x in results.items():
            if name_of(x) != key:
                graph.node.append(
                    helper.make_node("Identity", [names[x]], [key], self._fresh(key))
                )
            graph.output.append(
                helper.make_value_info(key, type_to_proto(outputs[key]))
            )
        for x, key in inputs.items():
            graph.input.append(helper.make_value_info(key, type_to_proto(x)))
        return graph

    def _node(
        self, node: Node, name: str, reads: list[str], writes: list[str]
    ) -> onnx.NodeProto:
        self.opsets[node.domain] = max(node.opset, self.opsets.get(node.domain, 0))
        proto = onnx.NodeProto(
            op_type=node.op_type, domain=node.domain, name=name, output=writes
        )
        n_explicit = len(reads)
        for key, value in node.attrs.items():
            if isinstance(value, Subgraph):
                n_explicit = len(reads) - len(value.captures)
                value = self._subgraph(key, value, reads[n_explicit:])
            proto.attribute.append(helper.make_attribute(key, value))
        proto.input.extend(reads[:n_explicit])
        return proto

    def _subgraph(
        self, name: str, subgraph: Subgraph, captured: Sequence[str]
    ) -> onnx.GraphProto:
        inputs = {x: self._fresh(x.name) for x in subgraph.inputs}
        outputs: dict[str, Tensor] = {}
        for x in subgraph.outputs:  # an input that is handed on needs no node
            is_free = x in inputs and inputs[x] not in outputs
            outputs[inputs[x] if is_free else self._fresh(f"{name}/result")] = x
        return self.graph(name, inputs, outputs, dict(zip(subgraph.captures, captured)))

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
