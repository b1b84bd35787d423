"""Turning a model's raw output into predictions, inside the model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from skort._formulas.links import Link
from skort._graph.inline import subgraphs
from skort._graph.tensor import constant, op, placeholder
from skort._models.imported.columns import reshape_rows
from skort._models.imported.editing import as_nodes, fresh_name
from skort._models.imported.graph_network import GraphNetwork


def append_link(
    model: onnx.ModelProto,
    network: GraphNetwork,
    link: Link,
    statistics: Sequence[np.ndarray],
) -> None:
    """Apply `link` to the network's output, which keeps its name, type and shape."""
    graph, name = model.graph, network.output
    prefix = fresh_name(graph, "link/")
    dtype = network.model_output(*network.placeholders()).dtype
    raw = placeholder(f"{prefix}raw", dtype, None)
    _rename(graph, name, raw.name)
    rows = reshape_rows(raw, (network.width,))
    linked = link(rows, *(constant(x, dtype) for x in statistics))
    result = op("Reshape", linked, op("Shape", raw))
    graph.node.extend(as_nodes([raw], {name: result}, prefix))


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
        for inner in subgraphs(node):
            _rename(inner, old, new)
