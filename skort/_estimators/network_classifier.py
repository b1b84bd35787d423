"""A network's classification head: log loss, probabilities and class weights."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, compute_class_weight
from sklearn.utils.metaestimators import available_if

from skort import ops
from skort._estimators import constraints
from skort._estimators.classifier import BaseClassifier
from skort._estimators.fit_loop import FitCall, Samples
from skort._estimators.inputs import is_finite
from skort._estimators.network import BaseNetworkEstimator, is_stochastic
from skort._graph.network import Network
from skort._pieces import links, losses


class NetworkClassifier(BaseClassifier, BaseNetworkEstimator):
    _parameter_constraints = constraints.NETWORK_CLASSIFIER

    out_activation_: str

    @available_if(is_stochastic)
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on the given data.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            The labels, or multilabel indicators.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights. A batch whose weight is zero is skipped.

        classes : array-like of shape (n_classes,), default=None
            Every label that any call will bring. Required on the first call.

        Returns
        -------
        self : object
            The updated estimator.
        """
        self._partial_fit(X, y, sample_weight, classes)
        return self

    def _loss(self, network: Network) -> losses.Loss:
        if not isinstance(self.loss, str):
            return losses.trace_loss(self.loss, network.dtype, network.n_outputs, False)
        if self.out_activation_ == "softmax":
            return losses.MULTICLASS_LOG_LOSS
        return losses.BINARY_LOG_LOSS

    def _prepare(self, call: FitCall) -> FitCall:
        self.out_activation_ = "softmax" if call.data.y.ndim == 1 else "logistic"
        if self.class_weight is None:
            return call
        if self._multilabel:
            absent, present = _label_weights(self.class_weight, call.data.y)
            return call.map_samples(
                lambda s: _weighted(s, np.where(s.y, present, absent).prod(axis=1))
            )
        labels = self.classes_[call.data.y.ravel()]
        by_class = compute_class_weight(
            self.class_weight, classes=self.classes_, y=labels
        )
        return call.map_samples(lambda s: _weighted(s, by_class[s.y.ravel()]))

    def _probability_link(self) -> links.Link:
        if self.out_activation_ == "softmax":
            return ops.softmax
        return links.logistic if self._multilabel else links.binary_probabilities

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        # As in scikit-learn, only two classes are stratified.
        return None if y.ndim == 1 or self._multilabel else y.astype(bool)

    def _validation_link(self) -> links.Link:
        return self._label_link()

    def _validation_score(self, samples: Samples, predicted: np.ndarray) -> float:
        n_rows = len(predicted)
        matches = predicted.reshape(n_rows, -1) == samples.y.reshape(n_rows, -1)
        return float(np.average(matches.all(axis=1), weights=samples.weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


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
