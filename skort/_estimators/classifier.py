"""What all classifiers share: turning labels into numbers and back."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from skort._estimators.base import BaseORTEstimator
from skort._graph.labels import exportable_labels
from skort._graph.shapes import take
from skort._graph.tensor import Tensor, constant
from skort._pieces import links


def _has_probabilities(estimator: BaseClassifier) -> bool:
    if not estimator._gives_probabilities():
        raise AttributeError(
            f"probability estimates are not available for loss={estimator.loss!r}"
        )
    return True


class BaseClassifier(ClassifierMixin, BaseORTEstimator):
    """Two classes have one raw output; more classes, or several labels, one each."""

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
        result = self._predict(self._checked(X), self._label_link())
        return result if self._multilabel else self.classes_.take(result, mode="clip")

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
        return self._predict(self._checked(X), self._probability_link())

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

    def _gives_probabilities(self) -> bool:
        return True

    @abstractmethod
    def _probability_link(self) -> links.Link: ...

    def _label_link(self) -> links.Link:
        return links.indicators if self._multilabel else links.class_index

    def _check_combinations(self, incremental: bool) -> None:
        super()._check_combinations(incremental)
        if incremental and self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit. In order to "
                "use 'balanced' weights, use compute_class_weight('balanced', "
                "classes=classes, y=y). In place of y you can use a large enough "
                "sample of the full training set target to properly estimate the class "
                "frequency distributions. Pass the resulting weights as the "
                "class_weight parameter."
            )

    def _learn_targets(
        self, y: np.ndarray, classes: Any, resume: bool, incremental: bool
    ) -> None:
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

    def _learn_classes(self, y: np.ndarray, classes: Any, incremental: bool) -> None:
        if incremental and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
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

    def _encode(self, y: np.ndarray) -> np.ndarray:
        if self._multilabel != (y.ndim == 2):
            raise ValueError(
                f"`y` has the shape {y.shape}, but this model takes "
                + ("a column for each label." if self._multilabel else "one column.")
            )
        if self._multilabel:
            indicators = y == 1
            if not (indicators | (y == 0)).all():
                raise ValueError("A multilabel `y` must hold 0/1 indicators.")
            return indicators
        try:
            codes = self.classes_.searchsorted(y)
            known = (self.classes_.take(codes, mode="clip") == y).all()
        except TypeError:
            known = False
        if not known:
            raise ValueError(
                f"`y` has classes not in `self.classes_`. `self.classes_` has "
                f"{self.classes_}. 'y' has {unique_labels(y)}."
            )
        return (
            codes.astype(np.int64, copy=False)
            if len(self.classes_) > 2
            else codes[:, None]
        )

    def _count_outputs(self, y: np.ndarray) -> int:
        return len(self.classes_) if y.ndim == 1 else y.shape[1]

    def _outputs(self, raw: Tensor) -> dict[str, Tensor]:
        label = self._label_link()(raw)
        if not self._multilabel:
            label = take(constant(_exportable(self.classes_), name="classes"), label)
        if self._gives_probabilities():
            return {"label": label, "probabilities": self._probability_link()(raw)}
        return {"label": label, "scores": raw}


def _exportable(classes: np.ndarray) -> np.ndarray:
    if len(classes) == 1:  # the network still has an output for a second class
        classes = classes.repeat(2)
    return exportable_labels(classes)
