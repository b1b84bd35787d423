"""The methods of every classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from skort._estimators.base import is_incremental
from skort._estimators.plain import plain_accuracy, plain_classes
from skort._estimators.tasks import Classification
from skort._formulas import links
from skort._graph.labels import exportable_labels
from skort._graph.shapes import take
from skort._graph.tensor import Tensor, constant

if TYPE_CHECKING:
    from skort._estimators.base import BaseORTEstimator as _Estimator
else:
    _Estimator = object


def _has_probabilities(estimator: Classifier) -> bool:
    if not estimator._gives_probabilities():
        raise AttributeError(
            f"probability estimates are not available for loss={estimator.loss!r}"
        )
    return True


class Classifier(ClassifierMixin, _Estimator):
    _multilabel = False
    classes_: np.ndarray
    class_weight: Any

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_classes)
            The labels, or for multilabel data their indicators.
        """
        model = self._snapshot()
        task = model._task
        result = model._predict_rows(X, task.validation_link)
        return result if task.multilabel else task.classes.take(result, mode="clip")

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        model = self._snapshot()
        return model._predict_rows(X, model._probability_link())

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict the logarithm of the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return np.log(self.predict_proba(X))

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of the predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            The true labels, or multilabel indicators.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        score : float
            `accuracy_score`. A multilabel row counts if all its labels are right.
        """
        predicted = self.predict(X)
        if (
            sample_weight is None
            and (score := plain_accuracy(y, predicted)) is not None
        ):
            return score
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    @available_if(is_incremental)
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
        return self._fit(X, y, sample_weight, incremental=True, classes=classes)

    @property
    def _task(self) -> Classification:
        return Classification(
            np.asarray(self.classes_), self._multilabel, self.class_weight
        )

    def _out_activations(self) -> tuple[str, ...]:
        if hasattr(self, "classes_"):
            return (self._task.out_activation,)
        return "logistic", "softmax"

    def _gives_probabilities(self) -> bool:
        return True

    def _probability_link(self) -> links.Link:
        return self._task.probability_link

    def _learn_task(
        self, y: np.ndarray, weight: Any, classes: Any, resume: bool, incremental: bool
    ) -> Classification:
        if incremental and self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit. In order to "
                "use 'balanced' weights, use compute_class_weight('balanced', "
                "classes=classes, y=y). In place of y you can use a large enough "
                "sample of the full training set target to properly estimate the class "
                "frequency distributions. Pass the resulting weights as the "
                "class_weight parameter."
            )
        if not (resume and hasattr(self, "classes_")):
            self._learn_classes(y, classes, incremental)
        elif not incremental:
            if not np.array_equal(found := unique_labels(y), self.classes_):
                raise ValueError(
                    "warm_start can only be used where `y` has the same classes as in "
                    f"the previous call to fit. Previously got {self.classes_}, `y` "
                    f"has {found}"
                )
        elif not (
            classes is None
            or np.array_equal(classes, self.classes_)
            or np.array_equal(unique_labels(classes), self.classes_)
        ):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to "
                f"partial_fit, was: {self.classes_!r}"
            )
        return self._task

    def _learn_classes(self, y: np.ndarray, classes: Any, incremental: bool) -> None:
        if classes is None:  # they may have been set by hand
            classes = getattr(self, "classes_", None)
        if incremental and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if not incremental and (labels := plain_classes(y)) is not None:
            self._multilabel, self.classes_ = False, labels
            return
        kind = type_of_target(y, input_name="y", raise_unknown=True)
        if "multioutput" in kind:
            raise ValueError(
                "Multioutput target data is not supported: a `y` with several columns "
                "must hold 0/1 indicators."
            )
        self._multilabel = kind == "multilabel-indicator"
        self.classes_ = unique_labels(classes if incremental else y)
        if not len(self.classes_):
            raise ValueError("classes must hold every label, but it is empty.")
        if self._multilabel and not np.array_equal(self.classes_, range(y.shape[1])):
            raise ValueError(
                f"For a multilabel y, classes must be the numbers of its {y.shape[1]} "
                f"columns, from 0. Got {self.classes_}."
            )

    def _outputs(self, raw: Tensor) -> dict[str, Tensor]:
        label = self._task.validation_link(raw)
        if not self._multilabel:
            label = take(
                constant(_exportable(self._task.classes), name="classes"), label
            )
        if self._gives_probabilities():
            return {"label": label, "probabilities": self._probability_link()(raw)}
        return {"label": label, "scores": raw}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._multi_output
        return tags


def _exportable(classes: np.ndarray) -> np.ndarray:
    if len(classes) == 1:  # the network still has an output for a second class
        classes = classes.repeat(2)
    return exportable_labels(classes)
