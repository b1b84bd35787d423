"""A training set: as arrays, as the engine's tables, and as a step sees a batch."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from skort._engines.program import Program
from skort._engines.tables import Tables, cast, stays_sparse
from skort._graph.network import Network
from skort._graph.tensor import Tensor, constant, scope
from skort._runtime.devices import CPU, Device

#: An `X` up to this size is converted once, and not again in each epoch.
COPY_BYTES = 16 << 20
#: The largest `X` that is moved to a GPU whole.
_DEVICE_BYTES = 2 << 30


class Samples(NamedTuple):
    """Validated data. `y` is (n, outputs), or a vector of class numbers."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    #: The fold of each row, where runs hold out different ones.
    folds: np.ndarray | None = None

    def targets_of(self, rows: np.ndarray | range) -> Samples:
        """Return the targets and the weights of some rows, without `X`."""
        part = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        weight = None if self.weight is None else self.weight[part]
        return Samples(None, self.y[part], weight)


class Form(NamedTuple):
    """The structure of a data set, which is all that a step's graph depends on."""

    sparse: bool = False
    #: Whether `y` holds class numbers, to be spread over one column each.
    coded: bool = False
    weighted: bool = False


class Batch(NamedTuple):
    X: Tensor
    #: Values or indicators, (rows, outputs).
    y: Tensor
    #: (rows, 1), if the rows have weights.
    weight: Tensor | None


class TrainingSet(Tables):
    """The tables that `declare_batch` declares."""

    def __init__(
        self,
        data: Samples,
        network: Network,
        copy_bytes: float = COPY_BYTES,
        engine: str = "fused",
    ) -> None:
        others = [cast(data.y.reshape(len(data.y), -1), network.dtype, "y")]
        self.samples, self.n_rows, self.weight = data, len(data.y), None
        if data.weight is not None:
            self.weight = cast(data.weight, network.dtype, "sample_weight")
            if not self.weight.sum(dtype=np.float64):
                raise ValueError(
                    f"The sample weights sum to zero in {network.dtype}, so no row "
                    "counts. Give the rows positive weights of about 1."
                )
            others.append(self.weight[:, None])
        super().__init__(data.X, others, network, copy_bytes, engine)
        self._network = network
        self.form = Form(self.is_sparse, data.y.ndim == 1, data.weight is not None)

    def for_engine(self, engine: str) -> TrainingSet:
        """Return the set, or a dense one if that engine is faster with it."""
        if self.is_sparse and not stays_sparse(self.samples.X, self._network, engine):
            return TrainingSet(self.samples, self._network, engine=engine)
        return self

    def on_device(self, device: Device) -> TrainingSet:
        """Return the set with its tables on a GPU, if they are ready and fit."""
        if device == CPU or self.is_sparse or not self.is_shared:
            return self
        moved = copy.copy(self)
        moved.is_shared = self.tables[0].nbytes <= _DEVICE_BYTES
        if moved.is_shared:
            moved.tables = [device.put(table) for table in self.tables]
        return moved


def declare_batch(
    program: Program, network: Network, form: Form, first_class: Tensor | float = 0.0
) -> Batch:
    """With class numbers, the columns of `y` are for `first_class` and those after."""
    dtype = network.dtype
    declare = program.sparse_table if form.sparse else program.table
    X = declare("X", network.input_dtype, network.n_features)
    y = program.table("y", dtype, 1 if form.coded else network.n_outputs)
    if form.coded:
        with scope("data"):
            classes = constant(np.arange(network.n_outputs), dtype) + first_class
            y = (y == classes).astype(dtype)
    return Batch(X, y, program.table("weight", dtype, 1) if form.weighted else None)
