"""A training set: as arrays, as the engine's tables, and as a step sees a batch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from skort._engines.program import Program
from skort._engines.tables import Tables, cast
from skort._graph.network import Network
from skort._graph.tensor import Tensor, constant, scope
from skort._runtime.devices import CPU, Device

#: An `X` up to this size is converted once, and not again in each epoch.
COPY_BYTES = 16 << 20
#: The largest `X` that is moved to a GPU whole.
_DEVICE_BYTES = 2 << 30


class Samples(NamedTuple):
    """Validated data. `y` is (n, outputs), or a vector of class numbers.

    If there are `rows`, only those of `X` count, and `y` and `weight` hold only them.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    rows: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> Samples:
        weight = None if self.weight is None else self.weight[rows]
        return Samples(self.X, self.y[rows], weight, rows)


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
        device: Device,
        copy_bytes: float = COPY_BYTES,
    ) -> None:
        others = [cast(data.y.reshape(len(data.y), -1), network.dtype, "y")]
        self.n_rows, self.weight = len(data.y), None
        if data.weight is not None:
            self.weight = cast(data.weight, network.dtype, "sample_weight")
            if not self.weight.sum(dtype=np.float64):
                raise ValueError(
                    f"The sample weights sum to zero in {network.dtype}, so no row "
                    "counts. Give the rows positive weights of about 1."
                )
            others.append(self.weight[:, None])
        super().__init__(data.X, others, network, copy_bytes)
        self.form = Form(self.is_sparse, data.y.ndim == 1, data.weight is not None)
        self._destination = None if device == CPU or self.is_sparse else device

    def move_to_device(self) -> None:
        """Keep the tables on a GPU from now on, if they are ready and fit."""
        device, self._destination = self._destination, None
        if device is not None and self.is_shared:
            self.is_shared = self.tables[0].nbytes <= _DEVICE_BYTES
            if self.is_shared:
                self.tables = [device.put(table) for table in self.tables]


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
