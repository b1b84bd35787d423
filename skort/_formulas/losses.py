"""Losses, as formulas of the targets and the raw predictions, both (rows, outputs)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skort import ops
from skort._autodiff.backward import backward
from skort._formulas.links import logistic
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import ROWS, Node, Tensor, constant, placeholder, scope
from skort._graph.traced import Traced
from skort._graph.walk import downstream, nodes_of

Number = Tensor | float
Formula = Callable[[Tensor, Tensor, Number], Tensor]


@dataclass(frozen=True)
class Loss:
    """A formula of `(y, raw, parameter)` with one value per entry.

    As in scikit-learn, training follows the gradient of the sum over outputs, while the
    value that is reported and stopped on may be another: a mean over the outputs
    (`averaged`), or have constant terms or clipped probabilities (`reported`).
    """

    formula: Formula
    reported: Formula | None = None
    averaged: bool = True
    #: The estimator's parameter that holds the formula's number, and its default.
    parameter: str | None = None
    default: float = 0.0
    #: A closed form of the derivative, where the rules would take many more nodes.
    closed_form: Formula | None = None
    #: Whether a column's values are the same function of that column alone.
    separable: bool = True

    def entries(self, y: Tensor, raw: Tensor, parameter: Number) -> Tensor:
        """Return the values to differentiate, (rows, outputs)."""
        with scope("loss"):
            return self.formula(y, raw, parameter)

    def derivative(
        self, y: Tensor, raw: Tensor, parameter: Number, weight: Number
    ) -> Tensor:
        """Return `weight` times the derivative at each raw prediction."""
        if self.closed_form is not None:
            with scope("gradient/loss"):
                return weight * self.closed_form(y, raw, parameter)
        value = self.entries(y, raw, parameter)
        (found,) = backward([value], [broadcast_like(weight, raw)], [raw])
        if found is None:
            raise ValueError("The loss has a gradient of zero everywhere.")
        return found

    def rows(self, y: Tensor, raw: Tensor, parameter: Number) -> Tensor:
        """Return the values to report, (rows,)."""
        with scope("reported_loss"):
            values = (self.reported or self.formula)(y, raw, parameter)
            return (ops.mean if self.averaged else ops.sum)(values, axis=1)


def _squared_error(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return 0.5 * (raw - y) ** 2


def _absolute_error(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return abs(raw - y)


def _absolute_squared_error(y: Tensor, raw: Tensor, ratio: Number) -> Tensor:
    residual = raw - y
    return ratio * abs(residual) + (1 - ratio) * 0.5 * residual**2


def _huber(y: Tensor, raw: Tensor, delta: Number) -> Tensor:
    residual = raw - y
    inside = ops.clip(residual, -delta, delta)
    return inside * (residual - 0.5 * inside)


def _quantile(y: Tensor, raw: Tensor, quantile: Number) -> Tensor:
    return quantile * ops.relu(y - raw) + (1 - quantile) * ops.relu(raw - y)


@dataclass(frozen=True)
class _Quantiles:
    quantiles: tuple[float, ...]

    def __call__(self, y: Tensor, raw: Tensor, _: Number) -> Tensor:
        return _quantile(y, raw, constant(self.quantiles, raw.dtype))


def quantile_loss(quantiles: tuple[float, ...]) -> Loss:
    """Return the loss of a column for each quantile."""
    return Loss(_Quantiles(quantiles), separable=False)


def _poisson(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return ops.exp(raw) - y * raw


def _poisson_deviance(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return _poisson(y, raw, _) + y * ops.log(ops.where(y > 0, y, 1)) - y


def _gamma(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return raw + y * ops.exp(-raw)


def _gamma_deviance(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return _gamma(y, raw, _) - ops.log(y) - 1


def _tweedie(y: Tensor, raw: Tensor, power: Number) -> Tensor:
    a, b = 1 - power, 2 - power
    return ops.exp(b * raw) / b - y * ops.exp(a * raw) / a


def _tweedie_deviance(y: Tensor, raw: Tensor, power: Number) -> Tensor:
    least = _tweedie(y, ops.log(ops.where(y > 0, y, 1)), power)
    return _tweedie(y, raw, power) - ops.where(y > 0, least, 0)


def _epsilon_insensitive(y: Tensor, raw: Tensor, epsilon: Number) -> Tensor:
    return ops.relu(abs(raw - y) - epsilon)


def _squared_epsilon_insensitive(y: Tensor, raw: Tensor, epsilon: Number) -> Tensor:
    return _epsilon_insensitive(y, raw, epsilon) ** 2


def _clip_probability(p: Tensor) -> Tensor:
    eps = float(np.finfo(p.dtype.name).eps)
    return ops.clip(p, eps, 1 - eps)


def _binary_log_loss(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return ops.softplus(raw) - y * raw


def _clipped_binary_log_loss(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    p = _clip_probability(logistic(raw))
    return -ops.log(y * p + (1 - y) * (1 - p))


def _log_loss(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return -y * ops.log_softmax(raw)


def _clipped_log_loss(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return -ops.log(_clip_probability(ops.sum(y * ops.softmax(raw), 1, keepdims=True)))


def _log_loss_derivative(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return ops.softmax(raw) - y  # each row of y sums to 1


def _signs(y: Tensor) -> Tensor:
    return 2 * y - 1


def _perceptron(y: Tensor, raw: Tensor, _: Number, margin: float = 0.0) -> Tensor:
    # A row exactly on the margin has a gradient, or nothing would move from zero.
    shortfall = margin - _signs(y) * raw
    return shortfall * (shortfall >= 0)


def _hinge(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return _perceptron(y, raw, _, margin=1.0)


def _squared_hinge(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    return ops.relu(1 - _signs(y) * raw) ** 2


def _modified_huber(y: Tensor, raw: Tensor, _: Number) -> Tensor:
    shortfall = 1 - _signs(y) * raw
    inside = ops.clip(shortfall, 0, 2)
    return inside * (2 * shortfall - inside)


def _on_signs(loss: Loss) -> Loss:
    """Use a regression loss for classes, with the targets -1 and 1."""

    def formula(y: Tensor, raw: Tensor, parameter: Number) -> Tensor:
        return loss.formula(_signs(y), raw, parameter)

    return Loss(formula, averaged=False, parameter=loss.parameter, default=loss.default)


REGRESSION = {
    "squared_error": Loss(_squared_error),
    "poisson": Loss(_poisson, _poisson_deviance, averaged=False),
    "gamma": Loss(_gamma, _gamma_deviance, averaged=False),
    "tweedie": Loss(
        _tweedie,
        _tweedie_deviance,
        averaged=False,
        parameter="tweedie_power",
        default=1.5,
    ),
    "absolute_error": Loss(_absolute_error),
    "huber": Loss(_huber, parameter="huber_delta", default=1.0),
    "quantile": Loss(_quantile, parameter="quantile", default=0.5),
    "absolute_squared_error": Loss(
        _absolute_squared_error, parameter="absolute_ratio", default=0.5
    ),
}
#: The losses whose raw prediction is the logarithm of the mean.
LOG_LINKED = ("poisson", "gamma", "tweedie")
BINARY_LOG_LOSS = Loss(_binary_log_loss, _clipped_binary_log_loss, averaged=False)
MULTICLASS_LOG_LOSS = Loss(
    _log_loss,
    _clipped_log_loss,
    averaged=False,
    closed_form=_log_loss_derivative,
    separable=False,
)

LINEAR_REGRESSION = {
    "squared_error": REGRESSION["squared_error"],
    "huber": Loss(_huber, parameter="epsilon", default=0.1),
    "epsilon_insensitive": Loss(_epsilon_insensitive, parameter="epsilon", default=0.1),
    "squared_epsilon_insensitive": Loss(
        _squared_epsilon_insensitive, parameter="epsilon", default=0.1
    ),
}
LINEAR_CLASSIFICATION = {
    "hinge": Loss(_hinge, averaged=False),
    "squared_hinge": Loss(_squared_hinge, averaged=False),
    "perceptron": Loss(_perceptron, averaged=False),
    "log_loss": Loss(_binary_log_loss, averaged=False),
    "modified_huber": Loss(_modified_huber, averaged=False),
    **{name: _on_signs(loss) for name, loss in LINEAR_REGRESSION.items()},
}


@dataclass(frozen=True)
class _CustomFormula:
    traced: Traced

    def __call__(self, y: Tensor, raw: Tensor, _: Number) -> Tensor:
        return self.traced(y, raw)["loss"]


def trace_loss(
    function: Callable[[Tensor, Tensor], Tensor],
    dtype: np.dtype,
    n_outputs: int,
    averaged: bool = True,
) -> Loss:
    """Record a user's loss. Losses that record the same graph are equal."""
    y = placeholder("y_true", dtype, (ROWS, n_outputs))
    raw = placeholder("raw_prediction", dtype, (ROWS, n_outputs))
    try:
        value = function(y, raw)
    except (TypeError, AttributeError) as error:
        raise TypeError(
            "The custom loss could not be traced. It must take (y_true, "
            "raw_prediction) and use only operators and the functions in skort.ops: "
            f"{error}"
        ) from error
    if not isinstance(value, Tensor) or value not in downstream(
        [raw], nodes_of([value])
    ):
        raise ValueError("The custom loss does not depend on raw_prediction.")
    if value.shape != raw.shape:
        raise ValueError(
            f"The custom loss must return a value per entry, of shape {raw.shape}, but "
            f"it returned the shape {value.shape}. Leave sums and means to skort."
        )
    if any(map(_mixes_rows, nodes_of([value]))):
        raise ValueError(
            "The custom loss sums or averages over rows, so a row's loss would depend "
            "on its batch. Pass axis=1, or compute that number beforehand."
        )
    traced = Traced([y, raw], {"loss": value.astype(dtype)})
    separable = not any(map(_mixes_columns, nodes_of([value])))
    return Loss(_CustomFormula(traced), averaged=averaged, separable=separable)


def _mixes_rows(node: Node) -> bool:
    x = node.inputs[0] if node.op_type.startswith("Reduce") else None
    return x is not None and ROWS in x.shape and ROWS not in node.outputs[0].shape


def _mixes_columns(node: Node) -> bool:
    constants = (x.value for x in node.inputs if x is not None and x.value is not None)
    return node.op_type.endswith(
        ("Softmax", "MatMul", "ReduceSum", "ReduceMean")
    ) or any(value.size > 1 for value in constants)
