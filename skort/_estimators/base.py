"""What all estimators share: checking a call, fitting, predicting and exporting."""

from __future__ import annotations

import copy
import json
import operator
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from skort._conversion.skl2onnx_hooks import SklearnOnnxMixin
from skort._estimators.fit_loop import (
    CallbackProgress,
    FitCall,
    Progress,
    Run,
    Samples,
    seeded,
)
from skort._estimators.inputs import FLOAT32, FLOAT64, check_X, check_X_y, float_type
from skort._estimators.persistence import PicklingMixin
from skort._estimators.rollback import RestoredOnError
from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, Tensor, constant, placeholder
from skort._pieces import links
from skort._pieces.losses import Loss
from skort._runtime.devices import CPU, DeviceUnavailableError, parse_device
from skort._training.inference import predict
from skort._training.row_losses import evaluate_loss
from skort._training.source import cast
from skort._training.trainer import Step
from skort._version import __version__


class BaseORTEstimator(
    PicklingMixin, SklearnOnnxMixin, CallbackSupportMixin, BaseEstimator, ABC
):
    """A family (network, linear) and a task (regressor, classifier) complete this."""

    #: The public fitted attribute that holds the weights.
    _weights_attribute: str
    #: Fitted attributes that a fresh fit may not replace, and so removes.
    _fitted_state: tuple[str, ...]
    _multi_output: bool
    _checked_params: tuple[Any, ...] | None = None
    # A callback may save the model that it gets. The running fit is no part of that.
    _transient = (
        *PicklingMixin._transient,
        *("_callback_fit_ctx", "_skl_callbacks_to_teardown"),
    )

    device: str
    dtype: DTypeLike | None
    early_stopping: bool
    gradients: str
    loss: Any
    n_features_in_: int
    n_threads: int | None
    random_state: Any
    warm_start: bool

    # The family's part

    @abstractmethod
    def _weights(self) -> Sequence[Any]:
        """Return the arrays that the public attributes hold, in the network's order."""

    @abstractmethod
    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> Network: ...

    @abstractmethod
    def _loss(self, network: Network) -> Loss: ...

    @abstractmethod
    def _start(self, call: FitCall, **initial: Any) -> Run:
        """Set the initial weights unless the call resumes, and prepare the training."""

    @abstractmethod
    def _step(self, network: Network, form: Any) -> Step: ...

    def _check_combinations(self, incremental: bool) -> None:
        """Refuse parameters that are valid one by one, but not together."""

    # The task's part

    @abstractmethod
    def _learn_targets(
        self, y: np.ndarray, classes: Any, resume: bool, incremental: bool
    ) -> None:
        """Learn how to encode `y`, or check that it suits what was learnt."""

    @abstractmethod
    def _encode(self, y: np.ndarray) -> np.ndarray:
        """Return `y` in the form of `Samples.y`."""

    @abstractmethod
    def _count_outputs(self, y: np.ndarray) -> int: ...

    @abstractmethod
    def _outputs(self, raw: Tensor) -> dict[str, Tensor]:
        """Return an export's outputs."""

    # Fitting

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()`, unchanged."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> None:
        self._fit(X, y, sample_weight, incremental=True, classes=classes)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        incremental: bool = False,
        classes: Any = None,
        validation: tuple[Any, Any, Any] = (None, None, None),
        **initial: Any,
    ) -> Run:
        with RestoredOnError(self):
            self._check_params(incremental)
            resume = self.__sklearn_is_fitted__() and (incremental or self.warm_start)
            if not resume:
                for name in self._fitted_state:
                    self.__dict__.pop(name, None)
            checked_X, checked_y = check_X_y(
                self, X, y, reset=not resume, multi_output=self._multi_output
            )
            self._learn_targets(checked_y, classes, resume, incremental)
            data = self._samples(checked_X, checked_y, sample_weight)
            with seeded(self.random_state) as generator:
                call = FitCall(
                    data,
                    self._validation_samples(data, *validation),
                    self._training_dtype(data.X, resume),
                    self._count_outputs(data.y),
                    generator,
                    incremental,
                    resume,
                )
                run = self._start(call, **initial)
                if hasattr(self, "_skl_callbacks"):
                    self._train_with_callbacks(run, X, y, sample_weight)
                else:
                    run.train(Progress())
        return run

    @with_callbacks
    def _train_with_callbacks(
        self, run: Run, X: Any, y: Any, sample_weight: Any
    ) -> None:
        CallbackProgress(run, X, y, sample_weight).train()

    def _check_params(self, incremental: bool) -> None:
        # Validating takes longer than a small partial_fit, so it is not repeated.
        current, checked = _parameter_getter(type(self))(self), self._checked_params
        unchanged = checked is not None and all(map(operator.is_, current, checked))
        if not unchanged and not get_config()["skip_parameter_validation"]:
            self._validate_params()
            self._checked_params = current
        self._check_combinations(incremental)

    def _samples(self, X: Any, y: np.ndarray, sample_weight: Any) -> Samples:
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X)
        return Samples(X, self._encode(y), sample_weight)

    def _held_out_samples(self, X: Any, y: Any, sample_weight: Any) -> Samples:
        X, y = check_X_y(self, X, y, reset=False, multi_output=self._multi_output)
        return self._samples(X, y, sample_weight)

    def _validation_samples(
        self, data: Samples, X_val: Any, y_val: Any, sample_weight_val: Any
    ) -> Samples | None:
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if X_val is None or y_val is None:
            missing = "X_val" if X_val is None else "y_val"
            raise ValueError(
                f"Validation data was given, but {missing} was not provided."
            )
        if not self.early_stopping:
            raise ValueError("X_val and y_val are only used with early_stopping=True.")
        try:
            validation = self._held_out_samples(X_val, y_val, sample_weight_val)
        except (TypeError, ValueError) as error:
            error.args = (f"In X_val, y_val or sample_weight_val: {error}",)
            raise
        if len(validation.y) < 2:
            raise ValueError("The validation set is too small: X_val needs two rows.")
        self._check_outputs(validation.y, self._count_outputs(data.y), "y_val")
        return validation

    def _check_outputs(self, y: np.ndarray, expected: int, name: str = "y") -> None:
        if (found := self._count_outputs(y)) != expected:
            raise ValueError(
                f"{name} has {found} outputs, but {type(self).__name__} is expecting "
                f"{expected}."
            )

    def _check_features(self, X: Any, network: Network) -> None:
        if X.shape[1] != network.n_features:
            raise ValueError(
                f"X has {X.shape[1]} features, but {self._weights_attribute} has "
                f"weights for {network.n_features}."
            )

    def _loss_parameter(self, loss: Loss) -> float:
        return getattr(self, loss.parameter) if loss.parameter else 0.0

    # Types

    def _model_dtype(self) -> np.dtype:
        if self.dtype is not None:
            dtype = np.dtype(self.dtype)
            if dtype not in (FLOAT32, FLOAT64):
                self._check_prediction_params()
            return dtype
        return float_type(np.asarray(self._weights()[0]).dtype)

    def _training_dtype(self, X: Any, resume: bool) -> np.dtype:
        if resume or self.dtype is not None:
            return self._model_dtype()
        return float_type(X.dtype)

    def _prediction_dtype(self, X: Any) -> np.dtype:
        dtype = self._model_dtype()
        if self.dtype is None and X.dtype != dtype:
            return float_type(np.result_type(dtype, X.dtype))
        return dtype

    # Predicting

    def _model(self, dtype: np.dtype) -> tuple[Network, list[np.ndarray]]:
        """Return the network and its weights as they are now, edits included."""
        name = self._weights_attribute
        weights = [cast(np.asarray(weight), dtype, name) for weight in self._weights()]
        return self._network(weights, dtype), weights

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _predict(
        self, X: Any, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """Return `link` of the raw predictions, for a validated `X`."""
        try:
            network, weights = self._model(self._prediction_dtype(X))
            self._check_features(X, network)
            statistics = [cast(x, network.dtype, "y") for x in statistics]
            arguments = (network, weights, X, link, statistics)
            device = parse_device(self.device)
            return predict(*arguments, n_threads=self.n_threads, device=device)
        except DeviceUnavailableError:
            warnings.warn(
                f"device={self.device!r} is not available here; predicting on the CPU. "
                "Call set_params(device='cpu') to silence this.",
                stacklevel=3,
            )
        except (KeyError, TypeError, ValueError):
            self._check_prediction_params()
            raise
        return predict(*arguments, n_threads=self.n_threads, device=CPU)

    def _check_prediction_params(self) -> None:
        """Name a bad value that was set after the fit. This is too slow to do first."""
        names = ("activation", "device", "dtype", "n_threads")
        params = {name: getattr(self, name) for name in names if hasattr(self, name)}
        validate_parameter_constraints(
            self._parameter_constraints, params, type(self).__name__
        )

    def _checked(self, X: Any) -> Any:
        self._check_fitted()
        return check_X(self, X)

    def loss_samples(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Return each row's loss, without the penalty.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The input data.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true targets or labels.

        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies the rows' losses. `class_weight` does not.

        Returns
        -------
        losses : ndarray of shape (n_samples,)
            In the units of `loss_curve_`.
        """
        self._check_fitted()
        self._validate_params()
        data = self._held_out_samples(X, y, sample_weight)
        raw = self._predict(data.X, links.identity)
        self._check_outputs(data.y, raw.shape[1])
        loss = self._loss(self._model(raw.dtype)[0])
        target = self._training_target(data.y)
        losses = evaluate_loss(loss, self._loss_parameter(loss), target, raw)
        return losses if data.weight is None else losses * cast(data.weight, raw.dtype)

    def _training_target(self, y: np.ndarray) -> np.ndarray:
        """Return what the raw predictions are compared with."""
        return y

    # Exporting

    def _inference(self, X: Tensor) -> dict[str, Tensor]:
        """Return the predictions for a symbolic `X`, with the weights as constants."""
        network, weights = self._model(X.dtype)
        constants = [constant(x, name=w.name) for x, w in zip(weights, network.weights)]
        return self._outputs(network.forward(X, constants))

    def to_onnx(self, dtype: DTypeLike | None = None) -> onnx.ModelProto:
        """Return an ONNX model that predicts, made of standard operators.

        Its input `X` has any number of rows. A regressor's output is `variable`, of
        shape (n_samples, n_outputs). A classifier's are `label` and `probabilities`, or
        `scores` if it has no `predict_proba`.

        Parameters
        ----------
        dtype : {'float32', 'float64'}, default=None
            The type of the input and of the arithmetic. By default the model's own.

        Returns
        -------
        model : onnx.ModelProto
            Its metadata holds `skort_version`, and `feature_names` as a JSON list if
            the estimator has them.
        """
        self._check_fitted()
        if dtype is not None and dtype not in ("float32", "float64", FLOAT32, FLOAT64):
            raise ValueError(f"dtype must be 'float32' or 'float64'. Got {dtype!r}.")
        dtype = self._model_dtype() if dtype is None else dtype
        X = placeholder("X", dtype, (ROWS, self.n_features_in_))
        return self._with_metadata(
            to_model([X], self._inference(X), type(self).__name__)
        )

    def _with_metadata(self, model: onnx.ModelProto) -> onnx.ModelProto:
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        metadata["skort_version"] = __version__
        if hasattr(self, "feature_names_in_"):
            metadata["feature_names"] = json.dumps(list(self.feature_names_in_))
        onnx.helper.set_model_props(model, metadata)
        return model

    # scikit-learn's protocols

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._weights_attribute)

    def __sklearn_clone__(self) -> Self:
        new = super().__sklearn_clone__()
        if (init := getattr(self, "init", None)) is not getattr(new, "init", None):
            new.init = copy.deepcopy(init)  # a clone of it would be unfitted
        return new

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@cache
def _parameter_getter(cls: Any) -> Any:
    return operator.attrgetter("__class__", "loss", *cls._get_param_names())
