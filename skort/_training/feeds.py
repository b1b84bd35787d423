"""The data of one call, as its graph sees it. `source.py` supplies the values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skort import ops
from skort._graph.network import Network
from skort._graph.shapes import size_of, take
from skort._graph.tensor import ROWS, Tensor, apply, constant, op, placeholder
from skort._training.loop import STEPS
from skort._training.sparse import ENTRIES, SparseBatch


class Form(NamedTuple):
    """The structure of a data set, which is all that a graph depends on."""

    sparse: bool = False
    #: Whether `y` holds class numbers, to be spread over one column each.
    coded: bool = False
    weighted: bool = False


def sparse_inputs(dtype: np.dtype) -> list[Tensor]:
    return [
        placeholder("X_values", dtype, (ENTRIES,)),
        placeholder("X_rows", np.int32, (ENTRIES,)),
        placeholder("X_columns", np.int32, (ENTRIES,)),
    ]


class Chunk:
    """Several batches of one size: `index` lists the rows of each.

    Both the number of batches and their size are free, so one session serves any data
    set, any batch size, and the smaller batch that ends an epoch.
    """

    def __init__(self, network: Network, form: Form) -> None:
        self.inputs: list[Tensor] = []
        self._network = network
        self._form = form
        index = self.feed("index", np.int64, (STEPS, ROWS))
        self.n_steps, self.n_rows = size_of(index, 0), size_of(index, 1)
        #: Indicators or values, (steps, rows, outputs).
        self.y = self._targets(index)
        #: (steps, rows, 1), or None.
        self.weight = None
        if form.weighted:
            weight = self.feed("sample_weight", network.dtype, ("samples",))
            self.weight = op("Unsqueeze", _pick(weight, index), [2])
        if form.sparse:
            self._X = sparse_inputs(network.dtype)
            self.inputs += self._X
            self._lookup = self.feed("X_bounds", np.int64, (STEPS, 2, 1))
            self._ends = self.feed("X_ends", np.int32, (STEPS, ROWS))
        else:
            # A piece is one row of the data, or the rows of a whole batch end to end.
            self._X = [self.feed("X", network.input_dtype, ("pieces", "piece_size"))]
            self._lookup = self.feed("X_index", np.int64, (STEPS, "batch_pieces"))

    def feed(self, name: str, dtype: np.typing.DTypeLike, shape: tuple) -> Tensor:
        """Declare one more input."""
        self.inputs.append(placeholder(name, dtype, shape))
        return self.inputs[-1]

    def numbers(self, count: int) -> list[Tensor]:
        """Declare the input `numbers`, and return its entries."""
        numbers = self.feed("numbers", np.float64, (count,))
        return [take(numbers, i) for i in range(count)]

    def X(self, step: Tensor | int) -> Tensor | SparseBatch:
        where = take(self._lookup, step)
        if not self._form.sparse:
            pieces, width = take(self._X[0], where), self._network.n_features
            types = [(pieces.dtype, (ROWS, width))]
            return apply("Reshape", [pieces, [-1, width]], {}, types=types)[0]
        bounds = take(where, 0), take(where, 1)
        values, rows, columns = (
            apply("Slice", [x, *bounds], {}, types=[(x.dtype, ("batch_entries",))])[0]
            for x in self._X
        )
        return SparseBatch(values, rows, columns, self.n_rows, take(self._ends, step))

    def counter(self) -> Tensor:
        """Return 0, 1, ... for the steps, in float64."""
        types = [(np.dtype(np.int64), (STEPS,))]
        return apply("Range", [0, self.n_steps, 1], {}, types=types)[0].astype(
            np.float64
        )

    def flatten(self, x: Tensor) -> Tensor:
        """Turn (steps, rows, outputs) into (steps * rows, outputs)."""
        return op("Flatten", x, axis=2)

    def sum_by_step(self, values: Tensor, weight: Tensor | None) -> Tensor:
        """Sum a value for each of the (steps * rows) rows into float64 (steps,)."""
        sizes = op("Shape", self.inputs[0])
        types = [(values.dtype, (STEPS, ROWS))]
        values = apply("Reshape", [values, sizes], {}, types=types)[0]
        if weight is not None:
            values = values * op("Squeeze", weight, [2])
        return ops.sum(values, axis=1).astype(np.float64)

    def _targets(self, index: Tensor) -> Tensor:
        dtype, n_outputs = self._network.dtype, self._network.n_outputs
        if self._form.coded:
            codes = _pick(self.feed("y", np.int64, ("samples",)), index)
            classes = constant(np.arange(n_outputs), np.int64)
            return (op("Unsqueeze", codes, [2]) == classes).astype(dtype)
        y = self.feed("y", dtype, ("samples", n_outputs))
        if n_outputs > 1:
            return take(y, index)
        return op("Unsqueeze", _pick(op("Squeeze", y, [1]), index), [2])


def _pick(vector: Tensor, index: Tensor) -> Tensor:
    """Return `vector[index]` for a matrix of indices, far faster than Gather."""
    picked = op("GatherElements", vector, op("Reshape", index, [-1]))
    types = [(vector.dtype, index.shape)]
    return apply("Reshape", [picked, op("Shape", index)], {}, types=types)[0]
