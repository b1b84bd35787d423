"""Predicting, a bounded chunk at a time."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np
import onnx

from skort._graph.cost import cost_of
from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, placeholder
from skort._pieces.links import Link
from skort._runtime.devices import CPU, Device
from skort._runtime.session import CACHE_SIZE, Session
from skort._runtime.threads import choose_threads
from skort._training.feeds import sparse_inputs
from skort._training.padded import padded_forward, padded_groups
from skort._training.rewrites import tuned
from skort._training.sizing import CALL_WORK, entry_work, row_work
from skort._training.source import dense_rows, rows_per_chunk, sparse_rows, stays_sparse
from skort._training.sparse import SparseBatch

#: Values made by one call. Few enough to stay in the CPU's cache.
_CALL_VALUES = 1 << 18
_MIN_ROWS = 128
#: The work that pays for one more Python thread: about a millisecond.
_THREAD_WORK = 4e7


def rows_per_call(network: Network, sparse: bool) -> int:
    cost = cost_of(network)
    rows = max(_CALL_VALUES // cost.values, _MIN_ROWS)
    return rows if sparse else max(1, min(rows, int(CALL_WORK / cost.work)))


def forward_model(
    network: Network, link: Link, n_statistics: int = 0, sparse: bool = False
) -> onnx.ModelProto:
    """Return the graph of predictions. Its first inputs are weights and statistics."""
    dtype = network.dtype
    weights = [placeholder(f"weight/{w.name}", dtype, w.shape) for w in network.weights]
    statistics = [
        placeholder(f"statistic_{i}", dtype, (network.n_outputs,))
        for i in range(n_statistics)
    ]
    if sparse and network.is_linear:
        data = [*sparse_inputs(dtype), placeholder("n_rows", np.int64, ())]
        raw = SparseBatch(*data).product(weights[0]) + weights[1]
    elif sparse:
        data, raw = padded_forward(network, weights)
    else:
        data = [placeholder("X", network.input_dtype, (ROWS, network.n_features))]
        raw = network.forward(data[0], weights)
    outputs = tuned({"prediction": link(raw, *statistics)})
    return to_model([*weights, *statistics, *data], outputs, "forward")


class _Predictor:
    def __init__(
        self,
        network: Network,
        link: Link,
        n_statistics: int,
        sparse: bool,
        device: Device,
    ) -> None:
        model = forward_model(network, link, n_statistics, sparse)
        # Python threads that share a one-thread session beat onnxruntime's own threads.
        self.session = Session(model, 1, device, plan_memory=not sparse)
        self.names = [value.name for value in model.graph.input]
        self.max_rows = rows_per_call(network, sparse)
        self.work = row_work(network, sparse)
        self._network = network

    def run_sparse(self, feeds: dict[str, Any], block: Any) -> np.ndarray:
        if self._network.is_linear:
            feeds |= sparse_rows(block, block.shape[0], self._network.dtype)
            feeds["n_rows"] = np.array(block.shape[0], np.int64)
            return self.session.run(feeds)[0]
        order, parts = [], []
        for rows, group in padded_groups(block, self._network):
            order.append(rows)
            parts.append(self.session.run(feeds | group)[0])
        return np.concatenate(parts)[np.concatenate(order).argsort()]


_predictor = lru_cache(maxsize=CACHE_SIZE)(_Predictor)


def predict(
    network: Network,
    weights: Sequence[np.ndarray],
    X: Any,
    link: Link,
    statistics: Sequence[np.ndarray] = (),
    *,
    rows: np.ndarray | None = None,
    n_threads: int | None = None,
    device: Device = CPU,
) -> np.ndarray:
    """Return `link` of the raw predictions for `X`, or for the given `rows` of it."""
    sparse = stays_sparse(X, network)
    predictor = _predictor(network, link, len(statistics), sparse, device)
    dtype = network.input_dtype
    n_rows = X.shape[0] if rows is None else len(rows)
    size = min(predictor.max_rows, rows_per_chunk(X, sparse, dtype))
    fitted: Sequence[Any] = [*weights, *statistics]
    if n_rows > size:
        fitted = [device.put(array) for array in fitted]

    def run(start: int) -> np.ndarray:
        part = slice(start, start + size)
        chosen = part if rows is None else rows[part]
        feeds = dict(zip(predictor.names, fitted))
        if sparse:
            return predictor.run_sparse(feeds, X[chosen])
        feeds["X"] = dense_rows(X, chosen, dtype)
        return predictor.session.run(feeds)[0]

    first = run(0)
    if n_rows <= size:
        return first
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[:size] = first
    starts = iter(range(size, n_rows, size))

    def fill() -> None:
        try:
            for start in starts:
                result[start : start + size] = run(start)
        finally:
            for _ in starts:  # after an error or Ctrl-C, leave the others nothing to do
                pass

    work = predictor.work + (entry_work(network) * X.nnz / X.shape[0] if sparse else 0)
    n_threads = choose_threads(n_threads, n_rows * work / _THREAD_WORK)
    with ThreadPoolExecutor(n_threads) as pool:
        helpers = [pool.submit(fill) for _ in range(n_threads - 1)]
        fill()
    for helper in helpers:
        helper.result()
    return result
