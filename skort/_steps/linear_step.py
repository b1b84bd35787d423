"""One step of linear SGD: scikit-learn's update, with a batch's rows summed.

On sparse rows a step must not touch every weight. So the weights are `scale * coef`,
and the L2 penalty shrinks only `scale`. For the same reason the sum of the iterates is
`coef_sum + scale_sum * coef`. Dense rows fold the scale into `coef` in every step.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from skort import ops
from skort._autodiff.backward import backward
from skort._engines.program import Program, SparseRows
from skort._formulas import penalties, schedules
from skort._formulas.losses import Loss
from skort._graph.network import Network
from skort._graph.tensor import Shape, Tensor, constant, scope
from skort._steps.data import Batch, Form, declare_batch

#: scikit-learn's limit on the derivative of the loss.
_MAX_DERIVATIVE = 1e12
#: A smaller scale is folded into the weights, before the sum of iterates loses digits.
_MIN_SCALE = 1e-3
_FLOAT64 = np.dtype(np.float64)


class LinearHyperparameters(NamedTuple):
    """Floats when they are fed, float64 scalar tensors in the graph."""

    rate: Any
    alpha: Any
    power_t: Any
    l2: Any
    l1: Any
    loss_parameter: Any
    intercept_rate: Any
    average_from: Any
    first_class: Any = 0.0


class LinearVariables(NamedTuple):
    """The state: tensors in the graph, or None for what a step lacks."""

    #: One more than the rows seen, and the totals of the rows' losses and penalties.
    t: Any
    loss: Any
    penalty: Any
    coef: Any
    intercept: Any
    scale: Any
    #: The L1 penalty that each weight could have had, and what it did have.
    l1_owed: Any
    l1_paid: Any
    #: The weights' norms, where scikit-learn's objective lags behind the true ones.
    squares: Any
    absolutes: Any
    coef_sum: Any
    scale_sum: Any
    intercept_sum: Any


class LinearStep(NamedTuple):
    """The structure of a step. The flags leave out the nodes of what is switched off.

    If it is `class_weighted`, its inputs are each column's weight for its positive rows
    and for its negative ones.
    """

    network: Network
    loss: Loss
    gradients: str
    #: The name of the schedule, or "pa1" or "pa2" for passive-aggressive steps.
    schedule: str
    #: Whether batches have one row. Only then does a step add up the penalty.
    one_row: bool
    l2: bool
    l1: bool
    average: bool
    class_weighted: bool

    @property
    def is_passive_aggressive(self) -> bool:
        return self.schedule in ("pa1", "pa2")

    @property
    def _sums_penalty(self) -> bool:
        return self.one_row and (self.l2 or self.l1) and not self.is_passive_aggressive

    def keeps_norms(self, is_sparse: bool) -> bool:
        return self._sums_penalty and (self.l1 or is_sparse)

    def _declare(self, program: Program, is_sparse: bool) -> LinearVariables:
        coef, intercept = (weight.shape for weight in self.network.weights)
        lags = self.keeps_norms(is_sparse)

        def variable(name: str, shape: Shape, exists: bool = True) -> Tensor | None:
            dtype = self.network.dtype if shape == coef else _FLOAT64
            return program.variable(name, dtype, shape) if exists else None

        return LinearVariables(
            variable("t", ()),
            program.total("loss"),
            program.total("penalty") if self._sums_penalty else None,
            variable("coef", coef),
            variable("intercept", intercept),
            variable("scale", (), is_sparse),
            variable("l1_owed", (), self.l1),
            variable("l1_paid", coef, self.l1),
            variable("squares", (), lags),
            variable("absolutes", (), lags and self.l1),
            variable("coef_sum", coef, self.average),
            variable("scale_sum", (), self.average),
            variable("intercept_sum", intercept, self.average),
        )

    def program(self, form: Form) -> Program:
        program, network = Program("training", self.one_row), self.network
        h = program.hyperparameters(LinearHyperparameters)
        batch = declare_batch(program, network, form, h.first_class)
        if self.class_weighted:
            positive, negative = (
                program.input(name, network.dtype, (network.n_outputs,))
                for name in ("positive_weight", "negative_weight")
            )
            weight = batch.y * positive + (1 - batch.y) * negative
            batch = batch._replace(
                weight=weight if batch.weight is None else weight * batch.weight
            )
        old = self._declare(program, form.sparse)
        n_rows = constant(1.0) if self.one_row else program.n_rows
        new = self._step(old, batch, program.sparse or _DenseRows(batch.X), n_rows, h)
        for before, after in zip(old, new):
            if before is not None:
                program.update(before, after)
        return program

    def _step(
        self,
        old: LinearVariables,
        batch: Batch,
        rows: SparseRows | _DenseRows,
        n_rows: Tensor,
        h: LinearHyperparameters,
    ) -> LinearVariables:
        dtype = self.network.dtype
        scale = constant(1.0) if old.scale is None else old.scale
        with scope("forward"):
            no_intercept = constant(np.zeros(self.network.n_outputs, dtype))
            product = self.network.training_forward(
                batch.X, [old.coef, no_intercept], ()
            )
            raw = product * scale + old.intercept
        losses = self.loss.entries(batch.y, raw, h.loss_parameter)
        derivative = self.loss.derivative(batch.y, raw, h.loss_parameter, 1.0)
        with scope("update"):
            rate = self._rate(h, old.t if self.one_row else old.t + (n_rows - 1) / 2)
            if self.is_passive_aggressive:
                size, n_rows = self._passive_aggressive_size(losses, rows, rate)
                descent = -ops.sign(derivative) * size
            else:
                descent = -rate * ops.clip(
                    derivative, -_MAX_DERIVATIVE, _MAX_DERIVATIVE
                )
            if batch.weight is not None:
                descent = descent * batch.weight
            shrink = ops.relu(1 - rate * h.l2) ** n_rows if self.l2 else constant(1.0)
            new = _shrunk(old, shrink)
            scale, before = constant(1.0) if old.scale is None else new.scale, new.coef
            seed = descent / scale

        def move_by(seed: Tensor) -> Any:
            return backward([product], [seed], [old.coef], self.gradients)[0]

        move = move_by(seed)
        with scope("update"):
            shift = ops.sum(descent, axis=0).astype(_FLOAT64)
            new = new._replace(
                t=old.t + n_rows,
                loss=old.loss + ops.sum(losses).astype(_FLOAT64),
                coef=before + move,
                intercept=old.intercept + h.intercept_rate * shift,
            )
            if old.penalty is not None:
                new = _with_penalty(
                    old, new, rows.read(new.coef), scale, descent, shrink, h
                )
            if self.l1:
                new = _truncated(new, rows, scale, n_rows * rate * h.l1)
            if self.average:
                share = ops.clip(new.t - h.average_from, 0.0, n_rows)
                total = new.coef_sum
                # On sparse rows, take out of the earlier iterates what this step did.
                if isinstance(rows, SparseRows) and self.l1:
                    move = rows.read(new.coef) - rows.read(before)
                    total = rows.write(total, rows.read(total) - new.scale_sum * move)
                elif isinstance(rows, SparseRows):  # which is quicker
                    total = total + move_by(-new.scale_sum * seed)
                new = new._replace(
                    coef_sum=total,
                    scale_sum=new.scale_sum + share * scale,
                    intercept_sum=new.intercept_sum + share * new.intercept,
                )
        return new

    def _rate(self, h: LinearHyperparameters, t: Tensor) -> Tensor:
        """Return the rate at row `t`. A batch takes that of its middle."""
        if self.schedule == "optimal":
            return schedules.optimal(h.alpha, t)
        if self.schedule == "invscaling":
            return schedules.inverse_scaling(h.rate, t, h.power_t)
        return h.rate

    def _passive_aggressive_size(
        self, loss: Tensor, rows: SparseRows | _DenseRows, limit: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the size of the step, and whether the row counts as one."""
        norm = penalties.squared_norm(rows.values)
        if self.schedule == "pa2":
            return loss / (norm + 0.5 / limit), constant(1.0)
        size = ops.where(norm > 0, ops.minimum(loss / norm, limit), 0.0)
        return size, (norm > 0).astype(_FLOAT64)


class _DenseRows(NamedTuple):
    """Like `SparseRows`, for rows that meet every weight."""

    values: Tensor

    def read(self, weight: Tensor) -> Tensor:
        return weight

    def write(self, weight: Tensor, rows: Tensor) -> Tensor:
        return rows


def _shrunk(old: LinearVariables, shrink: Tensor) -> LinearVariables:
    """Apply the L2 penalty."""
    scale = shrink if old.scale is None else old.scale * shrink

    def folded(after: Tensor | float, before: Tensor) -> Any:
        return (
            after if old.scale is None else ops.where(scale < _MIN_SCALE, after, before)
        )

    new = old._replace(
        coef=folded(old.coef * scale, old.coef), scale=folded(1.0, scale)
    )
    if old.coef_sum is None:
        return new
    return new._replace(
        coef_sum=folded(old.coef_sum + old.scale_sum * old.coef, old.coef_sum),
        scale_sum=folded(constant(0.0), old.scale_sum),
    )


def _with_penalty(
    old: LinearVariables,
    new: LinearVariables,
    touched: Tensor,
    scale: Tensor,
    descent: Tensor,
    shrink: Tensor,
    h: LinearHyperparameters,
) -> LinearVariables:
    """Add to the objective the penalty that scikit-learn stops on.

    It renews the norms only in a step that moves the weights, from those weights that
    the row touches, and before the L1 penalty.
    """
    if old.squares is None:
        penalty = 0.5 * h.l2 * penalties.squared_norm(old.coef)
        return new._replace(penalty=old.penalty + penalty)
    has_moved = ops.sum(abs(descent)) > 0
    squares = scale**2 * penalties.squared_norm(touched)
    new = new._replace(
        penalty=old.penalty + 0.5 * h.l2 * old.squares,
        squares=ops.where(has_moved, squares, shrink**2 * old.squares),
    )
    if old.absolutes is None:
        return new
    absolutes = scale * penalties.absolute_norm(touched)
    return new._replace(
        penalty=new.penalty + h.l1 * old.absolutes,
        absolutes=ops.where(has_moved, absolutes, shrink * old.absolutes),
    )


def _truncated(
    new: LinearVariables, rows: SparseRows | _DenseRows, scale: Tensor, strength: Tensor
) -> LinearVariables:
    """Apply the L1 penalty to the weights that are touched. Others pay later."""
    owed = new.l1_owed + strength
    before, paid = scale * rows.read(new.coef), rows.read(new.l1_paid)
    after = penalties.truncate(before, owed, paid)
    return new._replace(
        coef=rows.write(new.coef, after / scale),
        l1_owed=owed,
        l1_paid=rows.write(new.l1_paid, paid + (after - before)),
    )
