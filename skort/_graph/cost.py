"""Estimating from shapes what a network costs to run."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from skort._graph.caches import cached
from skort._graph.network import Network
from skort._graph.tensor import ROWS, Node, Tensor, placeholder
from skort._graph.walk import downstream, nodes_of

#: Work is counted in multiply-adds of a matrix product. One entry of any other operator
#: takes about this many.
ENTRY_WORK = 10


class Cost(NamedTuple):
    """The forward pass: work per row, values made per row, and size."""

    work: int
    values: int
    n_nodes: int
    n_parameters: int


@cached
def cost_of(network: Network) -> Cost:
    X = placeholder("X", network.input_dtype, (ROWS, network.n_features))
    weights = [placeholder(w.name, network.dtype, w.shape) for w in network.weights]
    nodes = nodes_of([network.forward(X, weights)])
    by_row = downstream([X], nodes)
    sizes = {
        node: _size(node.outputs[0]) for node in nodes if node.outputs[0] in by_row
    }
    work = sum(size * (ENTRY_WORK + _depth(node)) for node, size in sizes.items())
    return Cost(
        max(work, 1), max(sum(sizes.values()), 1), len(nodes), network.n_parameters
    )


def _size(x: Tensor | None, axes: slice = slice(None)) -> int:
    shape = () if x is None else x.known_shape or ()
    return prod(size for size in shape[axes] if isinstance(size, int))


def _depth(node: Node) -> int:
    """Return how many products each entry of the output adds up."""
    if node.op_type in ("MatMul", "Gemm"):
        return _size(node.inputs[0], slice(-1, None))
    if node.op_type == "Conv":
        return _size(node.inputs[1], slice(1, None))
    return 0
