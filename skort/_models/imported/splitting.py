"""Splitting a network into its frozen first part and the part that trains."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from skort._engines.standard.rewrites import resolve_shapes
from skort._graph.caches import cached
from skort._graph.network import Network, Weight
from skort._graph.shapes import is_static, size_of
from skort._graph.store import Stored
from skort._graph.tensor import ROWS, Tensor, op, placeholder
from skort._graph.walk import downstream, nodes_of, transform
from skort._models.imported.columns import consecutive_feeds, reshape_rows
from skort._models.imported.graph_network import GraphNetwork


class Split:
    """`first` maps rows of `X` to a table of features, from which `rest` goes on."""

    def __init__(self, network: GraphNetwork) -> None:
        self.network = network
        self.inputs, self.weights, output = network.traced()
        self.n_rows = placeholder("n_rows", np.int64, ())
        raw = network.as_rows(output)
        # A tensor is not worth keeping for its shape.
        (self.raw,) = transform([raw], resolve_shapes(self.n_rows))
        #: The last tensors that no weight changes.
        self.features = _frontier(self.raw, self.inputs, self.weights)
        self.feeds = consecutive_feeds(
            (x.name, _row_shape(x), x.dtype.name) for x in self.features
        )
        self.width = sum(len(feed.columns) for feed in self.feeds)
        types = (np.float32, *(x.dtype for x in self.features))
        self.dtype = np.result_type(*types)
        self.first, self.rest = _First(self), _Rest(self)

    def is_worthwhile(self) -> bool:
        """Return whether the first part has a frozen layer, and a table can hold it."""
        is_exact = self.network.input_dtype.kind == "f" or all(
            x.dtype.kind in "fb" or x.dtype.itemsize < 8 for x in self.features
        )
        return is_exact and any(
            isinstance(x, Stored) or (x.value is not None and x.dtype.kind == "f")
            for node in nodes_of(self.features)
            for x in node.inputs
            if x is not None and x.known_shape
        )


@cached
def split(network: GraphNetwork) -> Split | None:
    parts = Split(network)
    return parts if parts.is_worthwhile() else None


class _First(Network):
    def __init__(self, parts: Split) -> None:
        self._parts, self.dtype = parts, parts.dtype
        self.n_features, self.n_outputs = parts.network.n_features, parts.width

    @property
    def weights(self) -> Sequence[Weight]:
        return []

    @property
    def input_dtype(self) -> np.dtype:
        return self._parts.network.input_dtype

    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        parts = self._parts
        given = {x: feed.take(X) for x, feed in zip(parts.inputs, parts.network.feeds)}
        given[parts.n_rows] = size_of(X, 0)
        columns = []
        for x, feed in zip(transform(parts.features, replace=given), parts.feeds):
            x = _moved(x, x.shape.index(ROWS), 0).astype(self.dtype)
            columns.append(x if x.ndim == 2 else reshape_rows(x, (len(feed.columns),)))
        return op("Concat", *columns, axis=1) if columns[1:] else columns[0]


class _Rest(Network):
    def __init__(self, parts: Split) -> None:
        self._parts, self.dtype = parts, parts.network.dtype
        self.n_features, self.n_outputs = parts.width, parts.network.n_outputs

    @property
    def weights(self) -> Sequence[Weight]:
        return self._parts.network.weights

    @property
    def input_dtype(self) -> np.dtype:
        return self._parts.dtype

    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        parts = self._parts
        given = dict(zip(parts.weights, weights)) | {parts.n_rows: size_of(X, 0)}
        for x, feed in zip(parts.features, parts.feeds):
            given[x] = _moved(feed.take(X), 0, x.shape.index(ROWS))
        return transform([parts.raw], replace=given)[0]


def _frontier(
    output: Tensor, inputs: Iterable[Tensor], weights: Sequence[Tensor]
) -> list[Tensor]:
    nodes = nodes_of([output])
    by_row, trained = downstream(inputs, nodes), downstream(weights, nodes)
    features, waiting, seen = [], [output], {output}
    for x in waiting:
        if x not in trained and _has_rows(x):
            features.append(x)
        elif x.node is not None:
            for y in x.node.inputs:
                if y is not None and y in by_row and y not in seen:
                    seen.add(y)
                    waiting.append(y)
    return features


def _has_rows(x: Tensor) -> bool:
    """Return whether `x` holds numbers, and as many for every row."""
    has_one_axis = (x.known_shape or ()).count(ROWS) == 1
    return has_one_axis and x.dtype.kind in "biuf" and is_static(_row_shape(x))


def _row_shape(x: Tensor) -> Any:
    return tuple(size for size in x.shape if size != ROWS)


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    if source == destination:
        return x
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return op("Transpose", x, perm=order)
