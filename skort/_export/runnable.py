"""Part or all of an export, ready to run on the data that scikit-learn would get."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from skort._export.converters.foreign import link
from skort._export.step import Outputs, Trace
from skort._export.table import Column, Table
from skort._graph.tensor import ROWS, Tensor, placeholder
from skort._graph.walk import nodes_of, transform
from skort._runtime.plain_session import PlainSession


class Runnable:
    """Computes `outputs` from `columns`, whatever those are computed from."""

    def __init__(
        self, columns: Sequence[Column], outputs: Outputs, trace: Trace
    ) -> None:
        positions: dict[Tensor, list[int]] = defaultdict(list)
        for k, column in enumerate(columns):
            positions[column.source].append(k)
        stand_ins = {
            x: placeholder(f"input{k}", x.dtype, (ROWS, x.shape[1]))
            for k, x in enumerate(positions)
            if x.node is not None
        }
        results = transform(list(outputs.values()), replace=stand_ins)
        read = {*results, *(x for node in nodes_of(results) for x in node.inputs)}
        fed = {stand_ins.get(x, x): where for x, where in positions.items()}
        self._positions = {x: where for x, where in fed.items() if x in read}
        self._session: PlainSession | None = None
        self.inputs = list(self._positions)
        self.model: onnx.ModelProto = link(
            self.inputs, dict(zip(outputs, results)), trace.functions
        )

    def run(self, table: Table) -> dict[str, np.ndarray]:
        """Return the outputs. Raises ValueError if the model doesn't load, or fails."""
        return self._run(self._feeds(table))

    def fails(self, table: Table, groups: Sequence[Any]) -> Iterator[bool]:
        """Tell whether a run fails, for each group of the table's rows."""
        feeds = self._feeds(table) if groups else {}
        for rows in groups:
            try:
                self._run({name: x[rows] for name, x in feeds.items()})
            except ValueError:
                yield True
            else:
                yield False

    def _feeds(self, table: Table) -> dict[str, np.ndarray]:
        given, feeds = table.read({x.name: k for x, k in self._positions.items()}), {}
        for x, positions in self._positions.items():
            # A step may read only some of a matrix's columns.
            blank = "" if x.dtype == object else 0
            shape: Any = table.n_rows, x.shape[1]
            feed = feeds[x.name] = np.full(shape, blank, x.dtype)
            feed[:, [table.columns[k].index for k in positions]] = given[x.name]
        return feeds

    def _run(self, feeds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        self._session = self._session or PlainSession(self.model)
        return self._session.run(feeds)
