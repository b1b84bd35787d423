"""Rows whose open sizes, such as a sequence length, differ from those of the fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from skort._engines.choice import Compute, compile_program
from skort._engines.program import Batches, Executable, Program
from skort._engines.sizing import CALL_WORK, START_WORK, in_pieces
from skort._engines.tables import CHUNK_BYTES, cast
from skort._formulas.links import Link
from skort._graph.caches import cached
from skort._graph.cost import cost_of
from skort._graph.shapes import is_static
from skort._graph.tensor import ROWS, placeholder
from skort._models.imported.arrays import Arrays
from skort._models.imported.columns import Feed
from skort._models.imported.graph_network import GraphNetwork
from skort._runtime.devices import Device
from skort._runtime.threads import choose_threads


def resized(network: GraphNetwork, X: Any) -> GraphNetwork:
    """Return the network that trains on `X`. A step is compiled for fixed sizes."""
    return network if network.takes(X) else _resized(network, X.feeds, X.shape[1])


@cached
def _resized(network: GraphNetwork, feeds: tuple[Feed, ...], size: int) -> GraphNetwork:
    result = replace(network, feeds=feeds, n_features=size)
    with _naming_sizes(network, feeds):
        shape: Any = result.model_output(*result.placeholders()).known_shape
    if shape and shape[0] == ROWS and is_static(shape[1:]):
        _check_width(prod(shape[1:]), network)
    return result


def predict_at_any_size(
    network: GraphNetwork,
    weights: Sequence[np.ndarray],
    X: Arrays,
    link: Link,
    statistics: Sequence[np.ndarray],
    compute: Compute,
) -> np.ndarray:
    """Predict in one session that leaves the model's open sizes open."""
    executable = _compiled(network, link, len(statistics), compute.device)
    work = cost_of(network).work * X.shape[1] / network.n_features
    n_threads = choose_threads(compute.n_threads, len(X) * work / START_WORK)
    size = max(1, min(int(CALL_WORK / work), CHUNK_BYTES // X.shape[1]))

    def run(piece: slice) -> list[np.ndarray]:
        rows = X[piece]
        tables = [cast(rows.by_name[x.name], np.dtype(x.dtype)) for x in X.feeds]
        batches = Batches(tables, None, len(rows), size)
        inputs = [*weights, *statistics]
        with _naming_sizes(network, X.feeds):
            part, output = executable.run(batches, (), inputs, (), n_threads)
        _check_width(output.size // len(rows), network)
        return [part]

    return in_pieces(run, len(X), size)[0]


@cached
def _compiled(
    network: GraphNetwork, link: Link, n_statistics: int, device: Device
) -> Executable:
    program, inputs = Program("forward"), {}
    for name, _, row_shape, dtype in network.feeds:
        declared = network.declared_inputs[name][1] or (None,) * (1 + len(row_shape))
        sizes = [
            n if isinstance(n, int) and n >= 0 else f"{name}[{axis}]"
            for axis, n in enumerate(declared)
        ]
        inputs[name] = placeholder(f"X/{name}", dtype, (ROWS, *sizes[1:]))
    program.tables += inputs.values()
    weights = network.placeholders()[1]
    statistics = [
        placeholder(f"statistic_{i}", network.dtype, (network.n_outputs,))
        for i in range(n_statistics)
    ]
    program.inputs += [*weights, *statistics]
    output = network.apply(inputs, weights)
    program.outputs["prediction"] = link(network.as_rows(output), *statistics)
    program.outputs["output"] = output
    return compile_program(program, "standard", device)


@contextmanager
def _naming_sizes(network: GraphNetwork, feeds: Sequence[Feed]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        new, old = ({x.name: x.row_shape for x in y} for y in (feeds, network.feeds))
        raise ValueError(
            f"The model fails on rows of the shapes {new}, having been fitted on "
            f"{old}. A table of positions, or a head without pooling, limits the "
            f"sizes. {error}"
        ) from None


def _check_width(width: int, network: GraphNetwork) -> None:
    if width != network.width:
        raise ValueError(
            f"For this X, the model's output {network.output!r} has {width} entries "
            f"for each row, but it had {network.width} in the fit."
        )
