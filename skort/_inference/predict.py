"""A network's predictions for any number of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._engines.choice import Compute, compile_program
from skort._engines.program import Batches, Executable, Program
from skort._engines.sizing import CALL_WORK, START_WORK, in_pieces, row_work
from skort._engines.tables import Tables, cast, stays_sparse
from skort._formulas.links import Link
from skort._graph.caches import cached
from skort._graph.cost import cost_of
from skort._graph.network import Network
from skort._graph.tensor import Tensor, scope
from skort._runtime.devices import CPU, Device
from skort._runtime.threads import choose_threads

#: The values that a batch makes on each thread. Few enough to stay in its cache.
_BATCH_VALUES = 1 << 17
_MIN_BATCH = 96


def declare_weights(program: Program, network: Network) -> list[Tensor]:
    return [
        program.input(f"weight/{w.name}", dtype, w.shape)
        for w, dtype in zip(network.weights, network.weight_dtypes)
    ]


def forward_program(
    network: Network, link: Link, n_statistics: int = 0, is_sparse: bool = False
) -> Program:
    """Return the program of predictions. Its inputs are weights, then statistics."""
    program, dtype = Program("forward"), network.dtype
    declare = program.sparse_table if is_sparse else program.table
    X = declare("X", network.input_dtype, network.n_features)
    weights = declare_weights(program, network)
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
    engine, device, _ = compute
    structure, inputs = (network, link, len(statistics)), [*weights, *statistics]
    if rows is None and type(X) is np.ndarray and len(X) == 1:
        # A server that predicts single rows then never loads LLVM. But a model that
        # rounds on the way must give a row the same bits as in a batch.
        if engine == "auto" and network.input_dtype == network.dtype:
            engine = "standard"
        executable = _compiled(engine, device, *structure, False)
        batches = Batches([cast(X, network.input_dtype)], None, 1, 1)
        return executable.run(batches, (), inputs, (), 1)[0]

    is_sparse = stays_sparse(X, network, "fused")
    executable = _compiled(engine, device, *structure, is_sparse)
    tables = Tables(X, (), network, engine=executable.engine)
    if is_sparse and not tables.is_sparse:
        executable = _compiled(engine, device, *structure, False)
    chosen = range(X.shape[0]) if rows is None else rows
    return Predictor(executable, network, tables, chosen, compute)(inputs)[0]


class Predictor:
    """Runs a forward program over some rows, in calls of a bounded length."""

    def __init__(
        self,
        executable: Executable,
        network: Network,
        tables: Tables,
        rows: np.ndarray | range,
        compute: Compute,
    ) -> None:
        self._run, self._tables, self._rows = executable.run, tables, rows
        work, self._device = row_work(network, tables), compute.device
        shares = len(rows) * work / START_WORK
        self._n_threads = choose_threads(compute.n_threads, shares)
        self._batch_size = self._n_threads * batch_size_for(network, tables)
        max_rows = tables.max_rows
        if tables.is_shared:  # only the results take memory
            max_rows = max_rows // network.n_outputs + 1
        self._size = max(1, min(int(CALL_WORK / work), max_rows))

    def __call__(
        self, inputs: Sequence[Any], hyperparameters: Sequence[float] = ()
    ) -> Sequence[np.ndarray]:
        if self._device != CPU:
            inputs = [self._device.put(array) for array in inputs]

        def run(piece: slice) -> list[np.ndarray]:
            batches = self._tables.batches(self._rows[piece], self._batch_size)
            return self._run(batches, hyperparameters, inputs, (), self._n_threads)

        return in_pieces(run, len(self._rows), self._size)
