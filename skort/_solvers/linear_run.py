"""One run of linear SGD: a regression, or one class against the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from skort._solvers.finite import are_finite, refuse_undefined_loss
from skort._solvers.loop import FitCall
from skort._solvers.run import Patience, Run
from skort._solvers.seeds import Seed
from skort._steps.data import Samples
from skort._steps.linear_step import LinearHyperparameters, LinearStep
from skort._steps.trainer import Epoch, State, Trainer

SCALING_ADVICE = "Scaling input data with StandardScaler or MinMaxScaler might help."
_ZERO, _ONE = np.zeros(()), np.ones(())


class LinearSettings(NamedTuple):
    #: Its network has the outputs of one run.
    step: LinearStep
    hyperparameters: LinearHyperparameters
    is_classifier: bool
    #: Each epoch's score, from raw predictions for the outputs from a given one on.
    scores: Callable[[Samples, np.ndarray, int], list[float]]
    #: Each output's weight for its positive rows and its negative ones, or nothing.
    class_weights: Sequence[np.ndarray]
    batch_size: int
    shuffle: bool
    tol: float | None
    n_iter_no_change: int
    validation_fraction: float
    #: The estimator's own. If it is a number, the split has a generator to itself.
    random_state: Seed


class Weights(NamedTuple):
    #: (outputs, features) and (outputs,)
    coef: np.ndarray
    intercept: np.ndarray


class LinearState(NamedTuple):
    #: What predicts. With averaging it is the mean, and training goes on from `latest`.
    weights: Weights
    latest: Weights
    #: One more than the rows seen.
    t: float
    #: Of this call: the objective and the validation score after each epoch.
    loss_curve: Sequence[float] = ()
    validation_scores: Sequence[float] = ()


class RowOrder(NamedTuple):
    """The rows that a run goes through, and how each epoch reorders them."""

    order: np.ndarray
    permutation: Callable[[], np.ndarray] | None
    #: Marks rows of `order` that are held out, and so are passed over.
    is_held_out: np.ndarray | None


#: Returns the sum of the squares, and of the absolute values, of the weights of some
#: outputs. Their `coef` is (features, outputs).
Norms = Callable[[np.ndarray, slice], tuple[float, float]]


class LinearRun(Run):
    last_loss = 0.0
    _permutation: np.ndarray | None = None

    def __init__(
        self,
        settings: LinearSettings,
        start: LinearState,
        call: FitCall,
        outputs: slice,
        rows: RowOrder,
        norms: Norms,
        call_epochs: float,
    ) -> None:
        """A call costs as much as `call_epochs` epochs."""
        step, h = settings.step, settings.hyperparameters
        self._settings, self._outputs, self._rows = settings, outputs, rows
        self._order, self._norms = rows.order, norms
        self.inputs = [x[outputs] for x in settings.class_weights]
        patience, self._max_iter = Patience(), call.max_iter
        if settings.tol is not None:
            adapts = step.schedule == "adaptive"
            patience = Patience(settings.n_iter_no_change, settings.tol, adapts)
        can_undo = settings.tol is not None and not patience.adapts
        self._call_epochs = call_epochs if can_undo else 0.0
        reads_state = call.early_stopping or not step.one_row
        self.keeps_epochs = reads_state or self._call_epochs > 0

        coef = np.ascontiguousarray(start.latest.coef[outputs].T)
        state = {
            "t": np.array(start.t, np.float64),
            "coef": coef,
            "intercept": start.latest.intercept[outputs].astype(np.float64),
            "scale": _ONE,
        }
        if step.l1:
            state.update(l1_owed=_ZERO, l1_paid=np.zeros_like(coef))
        if step.keeps_norms(is_sparse=not isinstance(call.data.X, np.ndarray)):
            squares, absolutes = norms(coef, outputs)
            state.update(squares=np.array(squares), absolutes=np.array(absolutes))
        if step.average:
            mean, count = start.weights, n_averaged(settings, start.t)
            state["coef_sum"] = np.ascontiguousarray(count * mean.coef[outputs].T)
            state["intercept_sum"] = count * mean.intercept[outputs].astype(np.float64)
            state["scale_sum"] = _ZERO
        h = h._replace(first_class=outputs.start) if outputs.start else h
        super().__init__(state, h, patience)

    def latest(self, state: State) -> list[np.ndarray]:
        coef, intercept = state["coef"], state["intercept"]
        if "scale" not in state and coef.dtype == intercept.dtype:
            return [coef, intercept]
        with np.errstate(all="ignore"):
            return [coef * float(state.get("scale", 1)), intercept.astype(coef.dtype)]

    def weights(self, state: State) -> list[np.ndarray]:
        """Return the mean of the iterates once there is one, and else the latest."""
        if not (count := n_averaged(self._settings, float(state["t"]))):
            return self.latest(state)
        with np.errstate(all="ignore"):
            total = state["coef_sum"] + float(state["scale_sum"]) * state["coef"]
            return [total / count, (state["intercept_sum"] / count).astype(total.dtype)]

    def _epochs_ahead(self) -> float:
        """Go past a possible end where that is cheaper than more calls.

        These epochs draw nothing from the user's generator, so they can be undone. The
        square root balances the calls against the epochs that are lost at the end.
        """
        worthwhile = math.sqrt(2 * self._call_epochs * (len(self.losses) + 20))
        return max(super()._epochs_ahead(), worthwhile)

    def _orders(self, trainer: Trainer, n_epochs: int) -> list[np.ndarray]:
        _, permutation, is_held_out = self._rows
        if permutation is not None and self._permutation is None:
            self._permutation = permutation()
        orders = []
        for _ in range(n_epochs):
            if self._permutation is not None:
                self._order = self._order[self._permutation]
            orders.append(self._order)
        if is_held_out is not None:
            orders = [order[~is_held_out[order]] for order in orders]
        if self._settings.step.one_row:  # as in scikit-learn, weightless rows count
            return orders
        return list(map(trainer.drop_zero_weight_batches, orders))

    def _mean_loss(self, epoch: Epoch) -> float:
        self.last_loss = loss = epoch.loss / epoch.n_rows
        objective = loss + epoch.penalty / epoch.n_rows
        if not self._settings.step.one_row:  # once an epoch is often enough for batches
            coef, h = self.latest(epoch.state())[0], self.hyperparameters
            squares, absolutes = self._norms(coef.astype(np.float64), self._outputs)
            objective += 0.5 * h.l2 * squares + h.l1 * absolutes
        if not math.isfinite(objective):
            check_finite(self.latest(self.read()), len(self.losses) + 1, loss)
        return objective

    def _score(self, samples: Samples, predicted: np.ndarray) -> list[float]:
        return self._settings.scores(samples, predicted, self._outputs.start)

    def end_epochs(self) -> None:
        super().end_epochs()
        if self.has_converged or len(self.losses) == self._max_iter:
            self._order, self._permutation = self._rows.order, None  # frees them


def n_averaged(settings: LinearSettings, t: float) -> float:
    """Return how many iterates the mean has before row `t`."""
    first = settings.hyperparameters.average_from
    return max(t - first, 0.0) if settings.step.average else 0.0


def all_norms(coef: np.ndarray, outputs: slice | None = None) -> tuple[float, float]:
    squares, absolutes = np.einsum("ij,ij->", coef, coef), np.einsum("ij->", abs(coef))
    return float(squares), float(absolutes)


def check_finite(weights: Sequence[np.ndarray], epoch: int, loss: float = 0.0) -> None:
    if math.isinf(loss) or not are_finite(weights):
        raise ValueError(
            f"Floating-point under-/overflow occurred at epoch #{epoch}. "
            + SCALING_ADVICE
        )
    refuse_undefined_loss(loss)
