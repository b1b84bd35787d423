"""A network's predictions for any number of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._engines.choice import Compute, compile_program
from skort._engines.program import Batches, Executable, Program
from skort._engines.sizing import CALL_WORK, START_WORK, row_work
from skort._engines.tables import Tables, cast, stays_sparse
from skort._formulas.links import Link
from skort._graph.caches import cached
from skort._graph.cost import cost_of
from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, placeholder, scope
from skort._runtime.devices import CPU, Device
from skort._runtime.session import Session
from skort._runtime.threads import choose_threads

#: The values that a batch makes on each thread. Few enough to stay in its cache.
_BATCH_VALUES = 1 << 17
_MIN_BATCH = 96


def forward_program(
    network: Network, link: Link, n_statistics: int = 0, is_sparse: bool = False
) -> Program:
    """Return the program of predictions. Its inputs are weights, then statistics."""
    program, dtype = Program("forward"), network.dtype
    declare = program.sparse_table if is_sparse else program.table
    X = declare("X", network.input_dtype, network.n_features)
    weights = [
        program.input(f"weight/{w.name}", dtype, w.shape) for w in network.weights
    ]
    statistics = [
        program.input(f"statistic_{i}", dtype, (network.n_outputs,))
        for i in range(n_statistics)
    ]
    with scope("forward"):
        program.outputs["prediction"] = link(network.forward(X, weights), *statistics)
    return program


@cached
def _compiled(engine: str, device: Device, *structure: Any) -> Executable:
    return compile_program(forward_program(*structure), engine, device)


@cached
def _link_session(link: Link, dtype: np.dtype, n_outputs: int) -> Session:
    raw = placeholder("raw", dtype, (ROWS, n_outputs))
    return Session(to_model([raw], {"linked": link(raw)}), plan_memory=False)


def linked(link: Link, raw: np.ndarray) -> np.ndarray:
    """Return `link` of raw predictions that are already at hand."""
    return _link_session(link, raw.dtype, raw.shape[1]).run({"raw": raw})[0]


def batch_size_for(network: Network, tables: Tables) -> int:
    """Return how many rows a thread should take through the network at a time."""
    per_row = cost_of(network).values + tables.row_entries
    limit = int(CALL_WORK / row_work(network, tables))
    return max(1, min(max(_BATCH_VALUES // per_row, _MIN_BATCH), limit))


def predict(
    network: Network,
    weights: Sequence[np.ndarray],
    X: Any,
    link: Link,
    statistics: Sequence[np.ndarray],
    compute: Compute,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """Return `link` of the raw predictions for `X`, or for the given `rows` of it."""
    engine, device, n_threads = compute
    structure = network, link, len(statistics), stays_sparse(X, network)
    executable, inputs = _compiled(engine, device, *structure), [*weights, *statistics]
    if rows is None and type(X) is np.ndarray and len(X) == 1:  # as a server asks
        batches = Batches([cast(X, network.input_dtype)], None, 1, 1)
        return executable.run(batches, (), inputs, (), 1)[0]

    tables, chosen = Tables(X, (), network), range(X.shape[0]) if rows is None else rows
    work = row_work(network, tables)
    n_threads = choose_threads(n_threads, len(chosen) * work / START_WORK)
    batch_size = n_threads * batch_size_for(network, tables)
    by_result = tables.max_rows // network.n_outputs + 1
    size = max(
        1,
        min(int(CALL_WORK / work), by_result if tables.is_shared else tables.max_rows),
    )
    if device != CPU:
        inputs = [device.put(array) for array in inputs]
    for start in range(0, len(chosen), size):
        batches = tables.batches(chosen[start : start + size], batch_size)
        (part,) = executable.run(batches, (), inputs, (), n_threads)
        if len(chosen) <= size:
            return part
        if not start:
            result = np.empty((len(chosen), *part.shape[1:]), part.dtype)
        result[start : start + size] = part
    return result
