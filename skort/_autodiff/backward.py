"""The backward pass."""

from __future__ import annotations

from collections.abc import Sequence

from skort._autodiff import rules  # noqa: F401  (fills the table)
from skort._autodiff.table import RULES
from skort._graph.tensor import Tensor, scope
from skort._graph.walk import downstream, nodes_of

SOURCES = ("auto", "builtin", "onnxruntime-training")


def backward(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    wrt: Sequence[Tensor],
    gradients: str = "builtin",
) -> list[Tensor | None]:
    """Return the gradient of ``sum(seed * output)`` for each tensor in `wrt`.

    A seed has its output's shape. None stands for a gradient that is always zero.
    """
    nodes = nodes_of(outputs)
    active = downstream(wrt, nodes)
    grads: dict[Tensor, Tensor] = {}

    def accumulate(x: Tensor | None, g: Tensor | None) -> None:
        if x is not None and g is not None and x in active and x.dtype.kind == "f":
            grads[x] = grads[x] + g if x in grads else g

    for output, seed in zip(outputs, seeds):
        accumulate(output, seed)
    for node in reversed(nodes):
        incoming = tuple(grads.get(x) for x in node.outputs)
        if all(g is None for g in incoming) or active.isdisjoint(node.inputs):
            continue
        with scope(f"gradient/{node.name}"):
            g, out = incoming[0], node.outputs[0]
            for x, dx in zip(
                node.inputs, RULES[node.op_type](g, out, *node.inputs, **node.attrs)
            ):
                accumulate(x, dx)
    return [grads.get(x) for x in wrt]
