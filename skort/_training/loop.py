"""Making a step the body of an ONNX Loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from skort._graph.tensor import Subgraph, Tensor, apply, placeholder
from skort._graph.walk import downstream, nodes_of, transform
from skort._training import rewrites

STEPS = "steps"

State = dict[str, Tensor]
#: Maps the iteration and the state to the next state and the values to stack.
Body = Callable[[Tensor, State], tuple[State, Sequence[Tensor]]]


def loop(
    body: Body, state: Mapping[str, Tensor], n_steps: Tensor, n_rows: Tensor
) -> tuple[State, list[Tensor]]:
    """Return the state after `n_steps` batches of `n_rows`, and the stacked values.

    The body may read any tensor. What is the same in every step is computed once,
    before the loop.
    """
    iteration = placeholder("iteration", np.int64, ())
    go_on = placeholder("go_on", np.bool_, ())
    carried = {k: placeholder(f"step/{k}", x.dtype, x.shape) for k, x in state.items()}
    updated, stacked = body(iteration, dict(carried))

    outputs = [go_on, *(updated[name] for name in state), *stacked]
    for rewrite in (
        rewrites.resolve_shapes(n_rows),
        rewrites.sum_rows_by_product(n_rows),
        rewrites.mask_in_one_node,
        rewrites.square_by_product,
        rewrites.sigmoid_by_exp,
        rewrites.column_as_row,
        rewrites.merge_reshapes,
        rewrites.product_and_bias_in_one_node,
        rewrites.scale_and_add_in_one_node,
        rewrites.match_ranks,
        rewrites.tabulate_scalars(iteration, set(carried.values())),
    ):
        outputs = transform(outputs, rewrite)
    subgraph, captured = _close([iteration, go_on, *carried.values()], outputs)

    types = [(x.dtype, x.shape) for x in state.values()]
    types += [(x.dtype, (STEPS, *x.shape)) for x in stacked]
    inputs = [n_steps, None, *state.values(), *captured]
    results = apply("Loop", inputs, {"body": subgraph}, types=types)
    return dict(zip(state, results)), list(results[len(state) :])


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
