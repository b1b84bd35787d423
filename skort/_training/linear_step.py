"""One step of linear SGD: scikit-learn's update, with a batch's rows summed.

Each column of the weights is a model of its own, as in one-versus-rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skort import ops
from skort._autodiff.backward import backward
from skort._graph.network import Network
from skort._graph.shapes import take
from skort._graph.tensor import Shape, Tensor, op, scope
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
_SETTINGS = ("rate_factor", "positive_weight", "negative_weight")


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
    #: "pa1" or "pa2", for passive-aggressive steps of one row.
    passive_aggressive: str | None = None
    l1: bool = False
    average: bool = False
    adaptive: bool = False
    class_weighted: bool = False

    hyperparameters = LinearNumbers

    def state_types(self) -> dict[str, tuple[np.dtype, Shape]]:
        dtype, double = self.network.dtype, np.dtype(np.float64)
        matrix, vector = (weight.shape for weight in self.network.weights)
        types: dict[str, tuple[np.dtype, Shape]]
        types = {"coef": (dtype, matrix), "intercept": (dtype, vector)}
        if self.l1:
            types["l1_paid"] = dtype, matrix
            types["l1_owed"] = double, vector
            types["squares"] = types["absolutes"] = dtype, vector
        if self.average:
            types["average_coef"], types["average_intercept"] = (
                types["coef"],
                types["intercept"],
            )
            types["rows_seen"] = double, ()
        if self.adaptive:
            types["rate_factor"] = double, vector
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
        n_rows = chunk.n_rows.astype(np.float64)
        # The schedule counts rows. A batch takes the rate of its middle.
        t = h.t + rows_done + n_rows * chunk.counter() + (n_rows - 1) / 2
        rates = power_decay(h.rate, t, h.offset, h.power)
        weights = chunk.weight
        if self.class_weighted:
            by_class = ops.where(
                chunk.y > 0, state["positive_weight"], state["negative_weight"]
            )
            weights = by_class if weights is None else weights * by_class
        settings = {name: state[name] for name in _SETTINGS if name in state}

        def body(i: Tensor, old: State) -> tuple[State, list[Tensor]]:
            rate = take(rates, i)
            if self.adaptive:
                rate = rate * settings["rate_factor"]
            weight = None if weights is None else take(weights, i)
            return self._step(
                old, chunk.X(i), take(chunk.y, i), weight, rate, n_rows, h
            )

        carried = {name: x for name, x in state.items() if name not in settings}
        carried, (raw, squares, *absolutes) = loop(
            body, carried, chunk.n_steps, chunk.n_rows
        )
        entries = self.loss.entries(
            chunk.flatten(chunk.y), chunk.flatten(raw), h.loss_parameter
        )
        loss = ops.sum(entries, axis=0).astype(np.float64)
        penalty = 0.5 * h.l2 * ops.sum(squares, axis=0).astype(np.float64)
        for norm in absolutes:
            penalty = penalty + h.l1 * ops.sum(norm, axis=0).astype(np.float64)
        totals = [op("Unsqueeze", x, [0, 1]) for x in (loss, n_rows * penalty)]
        return carried | settings, op("Concat", *totals, axis=1)

    def _step(
        self,
        old: State,
        X: Tensor | SparseBatch,
        y: Tensor,
        weight: Tensor | None,
        rate: Tensor,
        n_rows: Tensor,
        h: LinearNumbers,
    ) -> tuple[State, list[Tensor]]:
        """Return the next state, the raw predictions and the old weights' norms."""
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
        moves = self._spread(X, raw, pull, coef, intercept)
        with scope("update"):
            shrink = ops.relu(1 - rate * h.l2) ** n_rows
            new = {
                "coef": shrink * coef + moves[0],
                "intercept": intercept + h.intercept_rate * moves[1],
            }
            norms = [_column_sums("ReduceSumSquare", coef)]
            if self.l1:
                new |= _apply_l1(
                    old, new["coef"], X, pull, shrink, n_rows * rate * h.l1
                )
                norms = [old["squares"], old["absolutes"]]
            if self.average:
                new |= _average(old, new, n_rows, h.average_from)
            if self.passive_aggressive == "pa1":  # it skips a row of zeros altogether
                is_empty = ops.sum(norm) == 0
                new = {
                    name: ops.where(is_empty, old[name], x) for name, x in new.items()
                }
        return new, [raw, *norms]

    def _spread(
        self, X: Tensor | SparseBatch, raw: Tensor, pull: Tensor, *weights: Tensor
    ) -> list[Tensor]:
        """Carry a pull on each raw prediction back to the weights."""
        if isinstance(X, SparseBatch):
            move = X.transposed_product(pull, self.network.n_features)
            return [move, ops.sum(pull, axis=0)]
        moves = backward([raw], [pull], weights, self.gradients)
        return [move for move in moves if move is not None]


def _row_norms(X: Tensor | SparseBatch) -> Tensor:
    if isinstance(X, SparseBatch):
        return X.squared_row_norms()
    return op("ReduceSumSquare", X, [1], keepdims=1)


def _column_sums(op_type: str, matrix: Tensor) -> Tensor:
    if matrix.shape[1] == 1:  # reducing everything has a much faster kernel
        return op(op_type, op("Squeeze", matrix, [1]), keepdims=1)
    return op(op_type, matrix, [0], keepdims=0)


def _apply_l1(
    old: State,
    coef: Tensor,
    X: Tensor | SparseBatch,
    pull: Tensor,
    shrink: Tensor,
    strength: Tensor,
) -> State:
    owed = old["l1_owed"] + strength
    truncated = truncate(coef, owed, old["l1_paid"])
    if isinstance(X, SparseBatch):  # other weights pay when their column next appears
        n_features = coef.shape[0]
        assert isinstance(n_features, int)
        truncated = ops.where(X.used_columns(n_features), truncated, coef)
    # The objective that scikit-learn stops on has the norms from before the truncation,
    # and renews them only in a step that moves the weights.
    moved = ops.sum(abs(pull), axis=0) > 0
    squares = _column_sums("ReduceSumSquare", coef)
    absolutes = _column_sums("ReduceL1", coef)
    return {
        "coef": truncated,
        "l1_owed": owed,
        "l1_paid": old["l1_paid"] + (truncated - coef),
        "squares": ops.where(moved, squares, shrink**2 * old["squares"]),
        "absolutes": ops.where(moved, absolutes, shrink * old["absolutes"]),
    }


def _average(old: State, new: State, n_rows: Tensor, average_from: Tensor) -> State:
    """Update the mean of the iterates, in which each counts once for each of its rows."""
    rows_seen = old["rows_seen"] + n_rows
    count = ops.maximum(rows_seen - average_from + 1, n_rows)
    means = {"rows_seen": rows_seen}
    for name in ("coef", "intercept"):
        mean = old[f"average_{name}"]
        means[f"average_{name}"] = mean + n_rows / count * (new[name] - mean)
    return means
