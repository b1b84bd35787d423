"""Making a step the body of an ONNX Loop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skort._graph.tensor import Subgraph, Tensor, apply, placeholder
from skort._graph.walk import downstream, nodes_of, transform


def loop(
    iteration: Tensor, n_steps: Tensor, old: Sequence[Tensor], new: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Return the state after `n_steps`, each of which makes `new` of `old`.

    A step may read any tensor. What is the same in every step is computed once, before
    the loop.
    """
    go_on = placeholder("go_on", np.bool_, ())
    carried = {x: placeholder(f"step/{x.name}", x.dtype, x.shape) for x in old}
    inputs = [iteration, go_on, *carried.values()]
    body, captured = _close(inputs, [go_on, *transform(new, replace=carried)])
    types = [(x.dtype, x.shape) for x in old]
    return apply("Loop", [n_steps, None, *old, *captured], {"body": body}, types=types)


def _close(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> tuple[Subgraph, list[Tensor]]:
    """Cut what depends on `inputs` from the rest, which stays outside the loop."""
    nodes = nodes_of(outputs)
    varying = downstream(inputs, nodes)
    read = [x for node in nodes if node.outputs[0] in varying for x in node.inputs]
    outside = {
        x: placeholder(x.name, x.dtype, x.known_shape)
        for x in [*read, *outputs]
        if x is not None and x not in varying and x.value is None
    }
    results = transform(outputs, replace=outside)
    return Subgraph(inputs, results, list(outside.values())), list(outside)
