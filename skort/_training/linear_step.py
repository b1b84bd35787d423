"""One step of linear SGD: scikit-learn's update, with a batch's rows summed.

Each column of the weights is a model of its own, as in one-versus-rest.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skort import ops
from skort._autodiff.backward import backward
from skort._graph.network import Network
from skort._graph.shapes import take
from skort._graph.tensor import Shape, Tensor, apply, constant, op, scope
from skort._pieces.losses import Loss
from skort._pieces.penalties import truncate
from skort._pieces.schedules import power_decay
from skort._training.feeds import Chunk, Form
from skort._training.loop import State, loop
from skort._training.objective import loss_slope
from skort._training.sparse import SparseBatch

#: scikit-learn's limit on the derivative of the loss.
_MAX_SLOPE = 1e12
#: State that the steps read and Python alone changes: a value for each column.
_SETTINGS = ("adaptive_rate", "positive_weight", "negative_weight")


class LinearNumbers(NamedTuple):
    """Floats when they are fed, float64 scalar tensors in the graph."""

    t: Any
    rate: Any
    offset: Any
    power: Any
    l2: Any
    l1: Any
    loss_parameter: Any
    intercept_rate: Any
    average_from: Any


@dataclass(frozen=True)
class LinearStep:
    """A `trainer.Step`. The flags leave out the nodes of what is switched off."""

    network: Network
    form: Form
    loss: Loss
    gradients: str = "auto"
    #: Whether batches have one row. The objective is then scikit-learn's to the digit.
    one_row: bool = False
    #: "pa1" or "pa2", for passive-aggressive steps of one row.
    passive_aggressive: str | None = None
    l1: bool = False
    average: bool = False
    adaptive: bool = False
    class_weighted: bool = False

    hyperparameters = LinearNumbers

    @property
    def carries_norms(self) -> bool:
        """Whether the norms in the objective are not those of the current weights."""
        return self.one_row and (self.l1 or self.form.sparse)

    def state_types(self) -> dict[str, tuple[np.dtype, Shape]]:
        dtype, double = self.network.dtype, np.dtype(np.float64)
        matrix, vector = (weight.shape for weight in self.network.weights)
        types: dict[str, tuple[np.dtype, Shape]]
        types = {"coef": (dtype, matrix), "intercept": (dtype, vector)}
        if self.l1:
            types["l1_paid"] = dtype, matrix
            types["l1_owed"] = double, vector
        if self.carries_norms:
            types["squares"] = types["absolutes"] = dtype, vector
        if self.average:
            types["average_coef"] = dtype, matrix
            types["average_intercept"] = dtype, vector
            types["rows_seen"] = double, ()
        if self.adaptive:
            types["adaptive_rate"] = double, vector
        if self.class_weighted:
            types["positive_weight"] = types["negative_weight"] = dtype, vector
        return types

    def graph(
        self,
        chunk: Chunk,
        state: State,
        h: LinearNumbers,
        steps_done: Tensor,
        rows_done: Tensor,
    ) -> tuple[State, Tensor]:
        """Return the new state, and each column's total loss and total penalty.

        With larger batches than one row the penalty is left at zero: once an epoch is
        often enough for it, and a norm in each step would be a pass over the weights.
        """
        n_rows = chunk.n_rows.astype(np.float64)
        # The schedule counts rows. A batch takes the rate of its middle.
        t = h.t + rows_done + n_rows * chunk.counter() + (n_rows - 1) / 2
        rates = power_decay(h.rate, t, h.offset, h.power)
        weights = chunk.weight
        if self.class_weighted:
            y = chunk.y
            by_class = y * state["positive_weight"] + (1 - y) * state["negative_weight"]
            weights = by_class if weights is None else weights * by_class
        settings = {name: state[name] for name in _SETTINGS if name in state}

        def body(i: Tensor, old: State) -> tuple[State, list[Tensor]]:
            rate = settings["adaptive_rate"] if self.adaptive else take(rates, i)
            weight = None if weights is None else take(weights, i)
            X, y = chunk.X(i), take(chunk.y, i)
            if self.one_row and isinstance(X, SparseBatch):
                X = replace(X, ends=None)  # too few entries to sum by blocks
            new, raw = self._step(old, X, y, weight, rate, n_rows, h)
            return new, [raw, *self._norms(old)]

        carried = {name: x for name, x in state.items() if name not in settings}
        carried, (raw, *norms) = loop(body, carried, chunk.n_steps, chunk.n_rows)
        y, raw = chunk.flatten(chunk.y), chunk.flatten(raw)
        entries = self.loss.entries(y, raw, h.loss_parameter)
        loss = _column_sums("ReduceSum", entries).astype(np.float64)
        penalty = constant(np.zeros(self.network.n_outputs))
        for strength, norm in zip((0.5 * h.l2, h.l1), norms):
            penalty = penalty + strength * ops.sum(norm.astype(np.float64), axis=0)
        totals = [op("Unsqueeze", x, [0, 1]) for x in (loss, penalty)]
        return carried | settings, op("Concat", *totals, axis=1)

    def _norms(self, state: State) -> list[Tensor]:
        if self.carries_norms:
            return [state["squares"], state["absolutes"]]
        return [_column_sums("ReduceSumSquare", state["coef"])] if self.one_row else []

    def _step(
        self,
        old: State,
        X: Tensor | SparseBatch,
        y: Tensor,
        weight: Tensor | None,
        rate: Tensor,
        n_rows: Tensor,
        h: LinearNumbers,
    ) -> tuple[State, Tensor]:
        """Return the next state and the raw predictions."""
        coef, intercept = old["coef"], old["intercept"]
        with scope("forward"):
            if isinstance(X, SparseBatch):
                raw = X.product(coef) + intercept
            else:
                raw = self.network.training_forward(X, [coef, intercept], ())
        slope = loss_slope(self.loss, y, raw, h.loss_parameter, 1.0)
        with scope("update"):
            if self.passive_aggressive:
                size, norm = self.loss.entries(y, raw, h.loss_parameter), _row_norms(X)
                if self.passive_aggressive == "pa1":
                    size = ops.minimum(size / ops.where(norm == 0, 1, norm), rate)
                else:
                    size = size / (norm + 0.5 / rate)
                pull = -ops.sign(slope) * size
            else:
                pull = -rate * ops.clip(slope, -_MAX_SLOPE, _MAX_SLOPE)
            if weight is not None:
                pull = pull * weight
            shrink = ops.relu(1 - rate * h.l2) ** n_rows
            shrunk = shrink * coef
        moved, shift = self._spread(X, raw, pull, shrunk, old)
        with scope("update"):
            new = {"coef": moved, "intercept": intercept + h.intercept_rate * shift}
            if self.carries_norms:
                new |= _renew_norms(old, _read(X, moved), pull, shrink)
            if self.l1:
                new |= _apply_l1(old, moved, X, n_rows * rate * h.l1)
            if self.average:
                new |= _average(old, new, n_rows, h.average_from)
            if self.passive_aggressive == "pa1":  # it skips a row of zeros altogether
                is_empty = ops.sum(norm) == 0
                new = {k: ops.where(is_empty, old[k], x) for k, x in new.items()}
        return new, raw

    def _spread(
        self,
        X: Tensor | SparseBatch,
        raw: Tensor,
        pull: Tensor,
        coef: Tensor,
        old: State,
    ) -> tuple[Tensor, Tensor]:
        """Carry a pull on each raw prediction back to the weights.

        Return `coef` after its move, and the intercept's move.
        """
        if isinstance(X, SparseBatch):
            with scope("update"):
                return X.add_transposed_product(coef, pull), ops.sum(pull, axis=0)
        weights = [old["coef"], old["intercept"]]
        move, shift = backward([raw], [pull], weights, self.gradients)
        assert move is not None
        assert shift is not None
        with scope("update"):
            return coef + move, shift


def _row_norms(X: Tensor | SparseBatch) -> Tensor:
    if isinstance(X, SparseBatch):
        return X.squared_row_norms()
    return op("ReduceSumSquare", X, [1], keepdims=1)


def _column_sums(op_type: str, matrix: Tensor) -> Tensor:
    if matrix.shape[1] == 1:  # reducing everything has a much faster kernel
        return op(op_type, op("Squeeze", matrix, [1]), keepdims=1)
    return op(op_type, matrix, [0], keepdims=0)


def _read(X: Tensor | SparseBatch, weight: Tensor) -> Tensor:
    """Return the rows of `weight` that belong to the stored entries of `X`."""
    return X.read(weight) if isinstance(X, SparseBatch) else weight


def _write(X: Tensor | SparseBatch, weight: Tensor, rows: Tensor) -> Tensor:
    return X.write(weight, rows) if isinstance(X, SparseBatch) else rows


def _renew_norms(old: State, touched: Tensor, pull: Tensor, shrink: Tensor) -> State:
    """Return the norms that scikit-learn stops on.

    It renews them only in a step that moves the weights, from those weights that the
    row touches, and before the L1 penalty.
    """
    moved = ops.sum(abs(pull), axis=0) > 0
    if not isinstance(touched.shape[0], int):
        # A sparse row may be empty, and onnxruntime 1.19 crashes on a sum of nothing.
        types = [(touched.dtype, (None, touched.shape[1]))]
        touched = apply("Pad", [touched, [0, 0, 1, 0]], {}, types=types)[0]
    squares = _column_sums("ReduceSumSquare", touched)
    absolutes = _column_sums("ReduceL1", touched)
    return {
        "squares": ops.where(moved, squares, shrink**2 * old["squares"]),
        "absolutes": ops.where(moved, absolutes, shrink * old["absolutes"]),
    }


def _apply_l1(
    old: State, coef: Tensor, X: Tensor | SparseBatch, strength: Tensor
) -> State:
    """Truncate the weights that `X` touches. Others pay when their column appears."""
    owed = old["l1_owed"] + strength
    before, paid = _read(X, coef), _read(X, old["l1_paid"])
    after = truncate(before, owed, paid)
    return {
        "coef": _write(X, coef, after),
        "l1_owed": owed,
        "l1_paid": _write(X, old["l1_paid"], paid + (after - before)),
    }


def _average(old: State, new: State, n_rows: Tensor, average_from: Tensor) -> State:
    """Update the mean of the iterates. Each counts once for each of its rows."""
    rows_seen = old["rows_seen"] + n_rows
    count = ops.maximum(rows_seen - average_from + 1, n_rows)
    means = {"rows_seen": rows_seen}
    for name in ("coef", "intercept"):
        mean = old[f"average_{name}"]
        means[f"average_{name}"] = mean + n_rows / count * (new[name] - mean)
    return means
