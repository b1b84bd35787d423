"""What is to be predicted: how targets are encoded, predictions linked and scored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import check_array, compute_class_weight
from sklearn.utils.multiclass import unique_labels

from skort import ops
from skort._formulas import links, losses
from skort._solvers.finite import is_finite
from skort._solvers.loop import FitCall
from skort._steps.data import Samples


class Regression(NamedTuple):
    #: "identity", or "exp" for a loss with a log link.
    out_activation: str = "identity"
    #: With scaled targets: each output's scale and mean.
    statistics: Sequence[np.ndarray] = ()
    #: With a list of quantiles, `y` is repeated in a column for each.
    quantiles: tuple[float, ...] = ()

    def encode(self, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind not in "biuf":
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        y = y.reshape(len(y), -1)
        if not self.quantiles:
            return y
        if y.shape[1] > 1:
            raise ValueError(
                f"A list for quantile needs a y of one column, not of {y.shape[1]}."
            )
        return np.broadcast_to(y, (len(y), len(self.quantiles)))

    def count_outputs(self, y: np.ndarray) -> int:
        return y.shape[1]

    def training_target(self, y: np.ndarray) -> np.ndarray:
        """Return what the raw predictions are compared with."""
        return (y - self.statistics[1]) / self.statistics[0] if self.statistics else y

    def for_network(self, call: FitCall) -> FitCall:
        if not self.statistics:
            return call
        return _map_samples(call, lambda s: s._replace(y=self.training_target(s.y)))

    def network_loss(self, name: str) -> losses.Loss:
        if name == "quantile" and self.quantiles:
            return losses.quantile_loss(self.quantiles)
        return losses.REGRESSION[name]

    @property
    def link(self) -> links.Link:
        """From the raw predictions, and `statistics`, to the targets."""
        link = self.validation_link
        if self.statistics:
            link = links.rescale_exp if self.out_activation == "exp" else links.rescale
        return links.Uncrossed(link, self.quantiles) if self.quantiles else link

    @property
    def validation_link(self) -> links.Link:
        return ops.exp if self.out_activation == "exp" else links.identity

    def strata(self, y: np.ndarray) -> None:
        return None

    def scores(self, samples: Samples, predicted: np.ndarray) -> list[float]:
        """Return the score of each epoch, along the first axis of `predicted`."""
        # r2_score's checks take longer than a small epoch, so it gets only edge cases.
        y, weight = samples.y.astype(np.float64, copy=False), samples.weight
        spread = np.average((y - np.average(y, 0, weight)) ** 2, 0, weight)
        is_defined = np.isfinite(predicted).all(axis=(1, 2))
        scores, predicted = np.full(len(predicted), np.nan), predicted[is_defined]
        if self.quantiles:
            found: Any = [self.pinball_score(y[:, 0], x, weight) for x in predicted]
        elif len(y) < 2 or not spread.all():
            found = [r2_score(y, x, sample_weight=weight) for x in predicted]
        else:
            weight = np.ones(len(y)) if weight is None else weight.astype(np.float64)
            errors = ((y - predicted) ** 2 * weight[:, None]).sum(axis=1) / weight.sum()
            found = (1 - errors / spread).mean(axis=1)
        scores[is_defined] = found
        return scores.tolist()

    def pinball_score(self, y: Any, predicted: np.ndarray, weight: Any) -> float:
        """Return the mean D² of the quantiles' columns."""
        scores = [
            d2_pinball_score(y, column, sample_weight=weight, alpha=quantile)
            for column, quantile in zip(predicted.T, self.quantiles)
        ]
        return float(np.mean(scores))

    def linear_scores(
        self, samples: Samples, raw: np.ndarray, first: int
    ) -> list[float]:
        return self.scores(samples, raw)


class Classification(NamedTuple):
    """Two classes have one raw output; more classes, or several labels, one each."""

    classes: np.ndarray
    multilabel: bool
    class_weight: Any

    def encode(self, y: np.ndarray) -> np.ndarray:
        if self.multilabel != (y.ndim == 2):
            raise ValueError(
                f"`y` has the shape {y.shape}, but this model takes "
                + ("a column for each label." if self.multilabel else "one column.")
            )
        if self.multilabel:
            indicators = y == 1
            if not (indicators | (y == 0)).all():
                raise ValueError("A multilabel `y` must hold 0/1 indicators.")
            return indicators
        try:
            order = self.classes.argsort()  # if set by hand, they may not be sorted
            codes = order.take(self.classes.searchsorted(y, sorter=order), mode="clip")
            known = (self.classes.take(codes) == y).all()
        except TypeError:
            known = False
        if not known:
            raise ValueError(
                f"`y` has classes not in `self.classes_`. `self.classes_` has "
                f"{self.classes}. 'y' has {unique_labels(y)}."
            )
        return (
            codes.astype(np.int64, copy=False)
            if len(self.classes) > 2
            else codes[:, None]
        )

    def count_outputs(self, y: np.ndarray) -> int:
        return len(self.classes) if y.ndim == 1 else y.shape[1]

    def training_target(self, y: np.ndarray) -> np.ndarray:
        return y

    def for_network(self, call: FitCall) -> FitCall:
        """Multiply the rows' weights by those of their classes."""
        if self.class_weight is None:
            return call
        if self.multilabel:
            absent, present = _label_weights(self.class_weight, call.data.y)
            return _map_samples(
                call,
                lambda s: _weighted(s, np.where(s.y, present, absent).prod(axis=1)),
            )
        by_class = self.weights_of_classes(call.data.y)
        return _map_samples(call, lambda s: _weighted(s, by_class[s.y.ravel()]))

    def weights_of_classes(self, y: np.ndarray) -> np.ndarray:
        labels = self.classes[y.ravel()]
        return compute_class_weight(self.class_weight, classes=self.classes, y=labels)

    @property
    def out_activation(self) -> str:
        return (
            "softmax" if len(self.classes) > 2 and not self.multilabel else "logistic"
        )

    def network_loss(self, name: str) -> losses.Loss:
        if self.out_activation == "softmax":
            return losses.MULTICLASS_LOG_LOSS
        return losses.BINARY_LOG_LOSS

    @property
    def probability_link(self) -> links.Link:
        """That of a network."""
        if self.out_activation == "softmax":
            return ops.softmax
        return links.logistic if self.multilabel else links.binary_probabilities

    @property
    def validation_link(self) -> links.Link:
        """From the raw predictions to class numbers, or to indicators."""
        return links.indicators if self.multilabel else links.class_index

    def strata(self, y: np.ndarray) -> np.ndarray | None:
        # As in scikit-learn's MLP, only two classes are stratified.
        return None if y.ndim == 1 or self.multilabel else y.astype(bool)

    def scores(self, samples: Samples, predicted: np.ndarray) -> list[float]:
        """Return the accuracy of each epoch, along the first axis of `predicted`."""
        y = samples.y.reshape(len(samples.y), -1)
        matches = (predicted.reshape(-1, *y.shape) == y).all(axis=2)
        return np.average(matches, 1, samples.weight).tolist()

    def linear_scores(
        self, samples: Samples, raw: np.ndarray, first: int
    ) -> list[float]:
        """Return the mean accuracy of the classes from `first` on, each on its own."""
        y = samples.y
        truth = y[:, None] == first + np.arange(raw.shape[2]) if y.ndim == 1 else y > 0
        return np.average((raw > 0) == truth, 1, samples.weight).mean(axis=1).tolist()


Task = Regression | Classification


def _map_samples(call: FitCall, function: Callable[[Samples], Samples]) -> FitCall:
    validation = None if call.validation is None else function(call.validation)
    return call._replace(data=function(call.data), validation=validation)


def _label_weights(class_weight: Any, y: np.ndarray) -> list[np.ndarray]:
    """Return the weight of each label's absence, and of its presence."""
    n_labels = y.shape[1]
    balanced = class_weight == "balanced"
    if not (balanced or (type(class_weight) is list and len(class_weight) == n_labels)):
        raise ValueError(
            "For a multilabel y, class_weight must be 'balanced' or a list with a dict "
            f"for each of the {n_labels} labels. Got {class_weight!r}."
        )
    weights = np.ones((2, n_labels))
    for i, column in enumerate(y.T.astype(int)):
        values = np.unique(column) if balanced else np.arange(2)
        weights[values, i] = compute_class_weight(
            "balanced" if balanced else class_weight[i], classes=values, y=column
        )
    return list(weights)


def _weighted(samples: Samples, weight: np.ndarray) -> Samples:
    if not is_finite(weight) or weight.min() < 0:
        raise ValueError("class_weight must hold finite numbers that are not negative.")
    if samples.weight is not None:
        weight = weight * samples.weight
    if not weight.any():
        raise ValueError("With this class_weight, every row has a weight of zero.")
    return samples._replace(weight=weight)
