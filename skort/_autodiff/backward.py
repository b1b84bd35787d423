"""The backward pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from skort._autodiff import rules  # noqa: F401  (fills the table)
from skort._autodiff.axes import with_shape
from skort._autodiff.table import FLAT, RULES, Gradients
from skort._graph.tensor import Node, Tensor, scope
from skort._graph.walk import nodes_of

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
    active = _varying(wrt, nodes)
    grads: dict[Tensor, Tensor] = {}

    def accumulate(x: Tensor | None, g: Tensor | None) -> None:
        if x is not None and g is not None and x in active:
            g = with_shape(g, x.known_shape)
            grads[x] = grads[x] + g if x in grads else g

    for output, seed in zip(outputs, seeds):
        accumulate(output, seed)
    for node in reversed(nodes):
        incoming = tuple(grads.get(x) for x in node.outputs)
        if all(g is None for g in incoming) or active.isdisjoint(node.inputs):
            continue
        with scope(f"gradient/{node.name}"):
            for x, dx in zip(node.inputs, _by_rule(node, incoming)):
                accumulate(x, dx)
    return [grads.get(x) for x in wrt]


def _varying(sources: Iterable[Tensor], nodes: Iterable[Node]) -> set[Tensor]:
    """Return `sources` and the tensors that a small change of them changes."""
    reached = set(sources)
    for node in nodes:
        if node.op_type not in FLAT and not reached.isdisjoint(node.inputs):
            reached.update(x for x in node.outputs if x.dtype.kind == "f")
    return reached


def _by_rule(node: Node, incoming: Gradients) -> Gradients:
    rule = RULES[node.op_type]
    if len(node.outputs) == 1:
        return rule(incoming[0], node.outputs[0], *node.inputs, **node.attrs)
    return rule(incoming, node.outputs, *node.inputs, **node.attrs)
