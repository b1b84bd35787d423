"""What an engine runs: the graph of one step, to be taken for each batch of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from skort._graph.tensor import ROWS, Shape, Tensor, apply, op, placeholder

#: The symbolic number of stored entries in a sparse batch.
ENTRIES = "entries"
#: The name of the variable that counts the steps, if a program has one.
STEPS = "steps"

_Hyperparameters = TypeVar("_Hyperparameters", bound=NamedTuple)


class SparseRows(NamedTuple):
    """A batch of a CSR table. `X` is for products, which the engines keep sparse."""

    X: Tensor
    #: The stored entries, as a column, and the column that each is in.
    values: Tensor
    columns: Tensor

    def read(self, weight: Tensor) -> Tensor:
        """Return the row of `weight` that each stored entry meets in a product."""
        return op("Gather", weight, self.columns, axis=0)

    def write(self, weight: Tensor, rows: Tensor) -> Tensor:
        """Return `weight` with `rows` in place of those that `read` gives."""
        types = [(weight.dtype, weight.shape)]
        places = op("Unsqueeze", self.columns, [1])
        return apply("ScatterND", [weight, places, rows], {}, types=types)[0]


class Program:
    """Declares a step's inputs, and collects its results.

    A run takes the values of each kind of input in the order of their declaration.
    """

    def __init__(self, name: str, one_row: bool = False) -> None:
        self.name = name
        #: Whether every batch has one row, which makes for a faster plan.
        self.one_row = one_row
        #: The size of the batch.
        self.n_rows = placeholder("n_rows", np.float64, ())
        self.tables: list[Tensor] = []
        self.streams: list[Tensor] = []
        self.sparse: SparseRows | None = None
        self.scalars: list[Tensor] = []
        self.inputs: list[Tensor] = []
        #: Each part of the state, and what it is after the step.
        self.state: dict[Tensor, Tensor] = {}
        #: The parts of the state that each epoch but a run's first starts from zero.
        self.totals: list[Tensor] = []
        #: For a program without state: results with a row for each row of the batch.
        self.outputs: dict[str, Tensor] = {}

    def table(self, name: str, dtype: DTypeLike, width: int) -> Tensor:
        """Declare a matrix from which each batch takes the rows that `order` names."""
        self.tables.append(placeholder(name, dtype, (ROWS, width)))
        return self.tables[-1]

    def sparse_table(self, name: str, dtype: DTypeLike, width: int) -> Tensor:
        """Declare the one table that is a CSR matrix, with int32 indices."""
        self.sparse = SparseRows(
            self.table(name, dtype, width),
            placeholder(f"{name}_values", dtype, (ENTRIES, 1)),
            placeholder(f"{name}_columns", np.int64, (ENTRIES,)),
        )
        return self.sparse.X

    def stream(self, name: str, dtype: DTypeLike, width: int) -> Tensor:
        """Declare a matrix whose rows the batches take in turn, whatever the order."""
        self.streams.append(placeholder(name, dtype, (ROWS, width)))
        return self.streams[-1]

    def hyperparameters(self, kind: type[_Hyperparameters]) -> _Hyperparameters:
        """Declare a float64 for each field. Changing one needs no new program."""
        self.scalars = [placeholder(name, np.float64, ()) for name in kind._fields]
        return kind._make(self.scalars)

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        """Declare a tensor that is the same in every step."""
        self.inputs.append(placeholder(name, dtype, shape))
        return self.inputs[-1]

    def variable(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        """Declare a part of the state. It stays as it is unless `update` is called."""
        old = placeholder(name, dtype, shape)
        self.state[old] = old
        return old

    def total(self, name: str) -> Tensor:
        """Declare a float64 of the state, of which a run returns each epoch's value."""
        self.totals.append(self.variable(name, np.float64, ()))
        return self.totals[-1]

    def update(self, old: Tensor, new: Tensor) -> None:
        self.state[old] = new.astype(old.dtype)


class Batches(NamedTuple):
    """The rows of one run. An epoch's last batch may be smaller than the others."""

    tables: Sequence[Any]
    #: The numbers of the tables' rows, as int64, for one epoch after the other. None
    #: stands for 0, 1, 2, ...
    order: np.ndarray | None
    #: Of each epoch.
    n_rows: int
    batch_size: int
    streams: Sequence[np.ndarray] = ()
    n_epochs: int = 1
    #: Whether all of the state comes back as the totals do, with a row for each epoch.
    keeps_epochs: bool = False


class Unshared(np.ndarray):
    """A part of the state that a run has made, and that the next may overwrite."""


class Executable(Protocol):
    """A program, ready to run. A run changes no argument that is not `Unshared`."""

    engine: str

    def run(
        self,
        batches: Batches,
        hyperparameters: Sequence[float],
        inputs: Sequence[Any],
        state: Sequence[Any],
        n_threads: int,
    ) -> list[Any]:
        """Take a step for each batch. Return the new state, then the outputs."""
