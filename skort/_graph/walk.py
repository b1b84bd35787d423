"""Visiting and rebuilding the nodes behind a set of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from skort._graph.tensor import Node, Tensor, apply

#: Given a node, returns the tensors that replace its outputs, or None to keep it.
Rewrite = Callable[[Node], Sequence[Tensor] | None]


def nodes_of(outputs: Iterable[Tensor]) -> list[Node]:
    """Return the nodes that `outputs` need, each after those that it reads."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(x.node, False) for x in reversed(list(outputs))]
    while stack:
        node, ready = stack.pop()
        if node is None:
            continue
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((x.node, False) for x in node.inputs[::-1] if x is not None)
    return order


def downstream(sources: Iterable[Tensor], nodes: Iterable[Node]) -> set[Tensor]:
    """Return `sources` and every output of `nodes` that depends on them."""
    reached = set(sources)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached


def transform(
    outputs: Sequence[Tensor],
    rewrite: Rewrite | None = None,
    replace: Mapping[Tensor, Tensor] | None = None,
) -> list[Tensor]:
    """Return `outputs` with tensors substituted and nodes rewritten, inputs first.

    The original graph is left as it is. A replacement must keep type and shape.
    """
    new = dict(replace or {})
    for old in nodes_of(outputs):
        node = old
        if not new.keys().isdisjoint(old.inputs):
            node = _copy(old, [x if x is None else new.get(x, x) for x in old.inputs])
        results = (rewrite(node) if rewrite else None) or node.outputs
        for before, after in zip(old.outputs, results):
            if after is not before:
                new.setdefault(before, after)
    return [new.get(x, x) for x in outputs]


def _copy(node: Node, inputs: Sequence[Tensor | None]) -> Node:
    outputs = apply(
        node.op_type,
        inputs,
        node.attrs,
        types=[(x.dtype, x.known_shape) for x in node.outputs],
        domain=node.domain,
        opset=node.opset,
        name=node.name,
    )
    for before, after in zip(node.outputs, outputs):
        after.name = before.name
    assert outputs[0].node is not None
    return outputs[0].node
