"""What all estimators share: checking a call, publishing a fit, predicting, exporting.

A fit works on a draft of the estimator, whose attributes replace the estimator's in one
assignment. So a failed call leaves nothing to undo, and a method that works on a
`_snapshot` sees one whole model, whatever another thread does meanwhile.
"""

from __future__ import annotations

import copy
import json
import operator
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skort._engines.choice import Compute
from skort._engines.tables import cast
from skort._estimators import persistence
from skort._estimators.callbacks import CallbackSupportMixin, solve_with_callbacks
from skort._estimators.inputs import (
    FLOAT32,
    FLOAT64,
    check_X,
    check_X_y,
    float_type,
    readable,
    refuse_times,
)
from skort._estimators.interop import skl2onnx_hooks
from skort._estimators.limits import is_large
from skort._estimators.locking import exclusive
from skort._estimators.overrides import refuse_private_overrides
from skort._estimators.tasks import Classification, Regression, Task
from skort._formulas import links
from skort._formulas.losses import Loss
from skort._graph.guards import FINITE_NUMBERS, Guard, guarded
from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, Tensor, constant, placeholder
from skort._inference.predict import predict
from skort._inference.row_losses import row_losses
from skort._runtime.devices import CPU, DeviceUnavailableError, parse_device
from skort._runtime.memory import release_freed_memory
from skort._runtime.warning import warn
from skort._sklearn_private import _check_sample_weight, validate_parameter_constraints
from skort._solvers.loop import FitCall, Solver
from skort._solvers.seeds import seeded
from skort._steps.data import Samples
from skort._steps.trainer import TrainingStep
from skort._version import __version__

#: `X_val`, `y_val` and `sample_weight_val`.
Validation = tuple[Any, Any, Any]
NO_VALIDATION: Validation = None, None, None
#: Copying a longer curve in every `partial_fit` would slow a stream down.
_LONG_CURVE = 1000
#: Beyond this, float32 rounds an answer by more than 1e-4 of the answers' spread.
_MAX_SIZE_IN_FLOAT32 = 1e-4 * 2**24
_ABSENT = object()


def is_incremental(estimator: BaseORTEstimator) -> bool:
    if not estimator._can_partial_fit:
        return False
    if getattr(estimator, "solver", None) == "lbfgs":
        raise AttributeError(
            "partial_fit is only available for stochastic optimizers. lbfgs is not "
            "stochastic."
        )
    return True


class BaseORTEstimator(CallbackSupportMixin, BaseEstimator, metaclass=ABCMeta):
    """A family (MLP, SGD, graph) and `Regressor` or `Classifier` complete it."""

    #: The public fitted attribute that holds the weights.
    _weights_attribute: str
    #: Fitted attributes that a fresh fit may not replace, and so removes.
    _fitted_state: tuple[str, ...]
    _multi_output: bool
    #: scikit-learn's class for the same model, if it has one.
    _counterpart: Any = None
    _can_partial_fit = True
    _checked_params: tuple[Any, ...] | None = None
    #: What is not pickled: a callback may save a model, but not the running fit.
    _transient: tuple[str, ...] = (
        "_checked_params",
        "_callback_fit_ctx",
        "_skl_callbacks_to_teardown",
    )

    device: str
    dtype: DTypeLike | None
    early_stopping: bool
    engine: str
    engine_: str
    gradients: str
    loss: Any
    max_iter: int
    n_features_in_: int
    n_iter_no_change: Any
    n_threads: int | None
    random_state: Any
    shuffle: bool
    validation_fraction: float
    verbose: int
    warm_start: bool

    # The family's part

    #: A family that takes other things than tables replaces these.
    _checked_X_y: Callable[..., tuple[Any, np.ndarray]] = check_X_y
    _forward: Callable[..., np.ndarray] = staticmethod(predict)

    @abstractmethod
    def _solver(self, task: Task, call: FitCall) -> Solver:
        """Have this draft set its first weights, and return what trains them."""

    @abstractmethod
    def _attributes(self, solver: Any) -> dict[str, Any]:
        """Return the fitted attributes for what this draft's solver has reached."""

    @abstractmethod
    def _check_combinations(self, incremental: bool) -> None:
        """Refuse parameters that are valid one by one, but not together."""

    @abstractmethod
    def _weights(self) -> Sequence[Any]:
        """Return the arrays that the public attributes hold, in the network's order."""

    @abstractmethod
    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> Network: ...

    @abstractmethod
    def _loss(self, network: Network) -> Loss: ...

    @abstractmethod
    def _step(self, network: Network) -> TrainingStep: ...

    # The task's part

    @property
    @abstractmethod
    def _task(self) -> Task: ...

    @abstractmethod
    def _learn_task(
        self, y: np.ndarray, weight: Any, classes: Any, resume: bool, incremental: bool
    ) -> Task:
        """Learn how to encode `y`, or check that it suits what was learnt."""

    def _check_target(self, y: np.ndarray) -> None:
        """Refuse targets for which the loss is not defined."""

    @abstractmethod
    def _out_activations(self) -> tuple[str, ...]:
        """Return the values of `out_activation_` that predictions follow."""

    @abstractmethod
    def _outputs(self, raw: Tensor) -> dict[str, Tensor]:
        """Return an export's outputs."""

    # Fitting

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()`, unchanged."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    @exclusive
    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: Validation = NO_VALIDATION,
        *,
        incremental: bool = False,
        classes: Any = None,
        **first_weights: Any,
    ) -> Self:
        """Do what `fit` and `partial_fit` do, in every estimator."""
        draft, data = self._draft(incremental), (X, y, sample_weight)
        with seeded(self.random_state) as generator:
            task, call = draft._checked_call(
                data, validation, generator, incremental, classes
            )
            solver = draft._solver(task, call, **first_weights)

            def publish() -> None:
                draft.engine_ = solver.engine
                self._publish(draft, draft._attributes(solver))

            try:
                if hasattr(self, "_skl_callbacks"):
                    solve_with_callbacks(self, solver, publish, (*data, *validation))
                else:
                    solver.solve(None)
                    publish()
            finally:
                if not incremental and is_large(solver.network):  # a stream needs it
                    release_freed_memory()
        return self

    def _twin(self, attributes: dict[str, Any]) -> Self:
        cls = type(self)
        twin = object.__new__(_unfinalized(cls) if hasattr(cls, "__del__") else cls)
        twin.__dict__ = attributes
        return twin

    def _draft(self, incremental: bool) -> Self:
        """Return a copy to fit, once its parameters are checked."""
        if self._counterpart is not None:
            refuse_private_overrides(self, self._counterpart)
        origin = vars(self).copy()
        draft = self._twin({**origin, "_origin": origin})
        draft._check_params(incremental)
        return draft

    def _checked_call(
        self,
        data: tuple[Any, Any, Any],
        validation: Validation,
        generator: np.random.RandomState,
        incremental: bool,
        classes: Any,
    ) -> tuple[Task, FitCall]:
        """Have this draft learn the features and the targets, and check the data."""
        goes_on = incremental or getattr(self, "warm_start", False)
        resume = goes_on and self.__sklearn_is_fitted__()
        if resume:
            self._adopt_attributes()
        else:
            for name in self._fitted_state:
                self.__dict__.pop(name, None)
        X, y, weight = self._checked_rows(*data, reset=not resume)
        task = self._learn_task(y, weight, classes, resume, incremental)
        samples = Samples(X, task.encode(y), weight)
        n_outputs = task.count_outputs(samples.y)
        held_out = self._validation_samples(task, n_outputs, *validation)
        dtype = self._training_dtype(X, resume)
        data_set = samples, held_out, dtype, n_outputs, generator, incremental, resume
        max_iter: Any = 1 if incremental else self.max_iter
        max_iter = max_iter if max_iter == "auto" else int(max_iter)
        params = self._compute(), max_iter, self._validates(), self.verbose
        return task, FitCall(*data_set, *params)

    def _extended_curve(self, more: Sequence[float], solver: Solver) -> list[float]:
        """Return `loss_curve_` with this call's epochs, as the last act of the call."""
        curve = getattr(self, "loss_curve_", [])
        is_last = solver.call.incremental and not hasattr(self, "_skl_callbacks")
        if is_last and len(curve) > _LONG_CURVE:
            curve.extend(more)
            return curve
        return [*curve, *more]

    def _publish(self, draft: Self, fitted: dict[str, Any]) -> None:
        """Become the draft, with these attributes. What was set meanwhile stays."""
        published, now = vars(draft).copy(), vars(self).copy()
        origin = published.pop("_origin")
        # Looking at each attribute would take a twentieth of a small `partial_fit`.
        are_same = map(operator.is_, now.values(), origin.values())
        if len(now) != len(origin) or not all(are_same):
            for name, value in now.items():
                if published.get(name, _ABSENT) is origin.get(name, _ABSENT):
                    published[name] = value
        published.update(fitted)
        self.__dict__ = published

    def _check_params(self, incremental: bool) -> None:
        # Validating takes longer than a small partial_fit, so it is not repeated.
        current, checked = _parameter_getter(type(self))(self), self._checked_params
        unchanged = checked is not None and all(map(operator.is_, current, checked))
        if not unchanged and not get_config()["skip_parameter_validation"]:
            self._validate_params()
            self._checked_params = current
        self._check_combinations(incremental)

    def _checked_X(self, X: Any) -> Any:
        return check_X(self, X)

    def _checked_rows(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = False
    ) -> tuple[Any, np.ndarray, np.ndarray | None]:
        X, y = self._checked_X_y(X, y, reset=reset, multi_output=self._multi_output)
        return X, y, self._checked_weight(sample_weight, X)

    def _checked_weight(
        self, sample_weight: Any, X: Any, **options: Any
    ) -> np.ndarray | None:
        if sample_weight is None:
            return None
        sample_weight = readable(sample_weight, "sample_weight")
        refuse_times(sample_weight, "sample_weight")
        weight = _check_sample_weight(sample_weight, X, **options)
        if not weight.any():  # scikit-learn checks this from 1.9
            raise ValueError(
                "Sample weights must contain at least one non-zero number."
            )
        return weight

    def _validation_samples(
        self, task: Task, n_outputs: int, X_val: Any, y_val: Any, sample_weight_val: Any
    ) -> Samples | None:
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if X_val is None or y_val is None:
            missing = "X_val" if X_val is None else "y_val"
            raise ValueError(
                f"Validation data was given, but {missing} was not provided."
            )
        if not self._validates():
            raise ValueError("X_val and y_val are only used with early_stopping=True.")
        try:
            X, y, weight = self._checked_rows(X_val, y_val, sample_weight_val)
            self._check_target(y)
            validation = Samples(X, task.encode(y), weight)
        except (TypeError, ValueError) as error:
            error.args = (f"In X_val, y_val or sample_weight_val: {error}",)
            raise
        if len(validation.y) < 2:
            raise ValueError("The validation set is too small: X_val needs two rows.")
        self._check_outputs(task.count_outputs(validation.y), n_outputs, "y_val")
        return validation

    def _check_outputs(self, found: int, expected: int, name: str = "y") -> None:
        if found != expected:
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

    def _validates(self) -> bool:
        return bool(self.early_stopping)

    def _compute(self) -> Compute:
        return Compute(self.engine, parse_device(self.device), self.n_threads)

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

    def _snapshot(self) -> Self:
        """Return the fitted model as it is now, which no later fit changes."""
        model = self._twin(self.__dict__)
        model._check_fitted()
        model._adopt_attributes()
        return model

    def _adopt_attributes(self) -> None:
        """Have this twin complete and check fitted attributes that were set by hand."""
        if "n_features_in_" not in self.__dict__:
            network, _ = self._model(self._model_dtype())
            self.__dict__ = {**self.__dict__, "n_features_in_": network.n_features}
        found = self.__dict__.get("out_activation_")
        if found is not None and found not in (known := self._out_activations()):
            raise ValueError(
                f"out_activation_ is {found!r}, but this {type(self).__name__} can "
                f"only apply {' or '.join(map(repr, known))}. For another last "
                "step, transform its predictions or give it as an ONNX model to a "
                "graph estimator."
            )

    def _predict_rows(
        self, X: Any, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """Validate `X`, and return `link` of its raw predictions."""
        return self._predict(self._checked_X(X), link, statistics)

    def _predict(
        self, X: Any, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """Return `link` of the raw predictions, for a validated `X`."""
        try:
            network, weights = self._model(self._prediction_dtype(X))
            self._check_features(X, network)
            statistics = [cast(x, network.dtype, "y") for x in statistics]
            arguments = (network, weights, X, link, statistics)
            return self._forward(*arguments, self._compute())
        except DeviceUnavailableError:
            warn(
                f"device={self.device!r} is not available here; predicting on the CPU. "
                "Call set_params(device='cpu') to silence this.",
            )
        except (KeyError, TypeError, ValueError):
            self._check_prediction_params()
            raise
        return self._forward(*arguments, self._compute()._replace(device=CPU))

    def _check_prediction_params(self) -> None:
        """Name a bad value that was set after the fit. This is too slow to do first."""
        names = ("activation", "device", "dtype", "engine", "n_threads")
        params = {name: getattr(self, name) for name in names if hasattr(self, name)}
        validate_parameter_constraints(
            self._parameter_constraints, params, type(self).__name__
        )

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
        model = self._snapshot()
        model._validate_params()
        X, y, weight = model._checked_rows(X, y, sample_weight)
        task, raw = model._task, model._predict(X, links.identity)
        model._check_outputs(task.count_outputs(y := task.encode(y)), raw.shape[1])
        loss = model._loss(model._model(raw.dtype)[0])
        losses = row_losses(
            loss, model._loss_parameter(loss), task.training_target(y), raw
        )
        return losses if weight is None else losses * cast(weight, raw.dtype)

    # Exporting

    def _inference(self, X: Tensor) -> dict[str, Tensor]:
        """Return the predictions for a symbolic `X`, with the weights as constants."""
        network, weights = self._model(X.dtype)
        constants = [constant(x, name=w.name) for x, w in zip(weights, network.weights)]
        return self._outputs(network.forward(X, constants))

    def _guarded_inference(self, X: Tensor) -> dict[str, Tensor]:
        """Return `_inference`, in a graph that fails on what `predict` refuses."""
        if not get_tags(self).input_tags.allow_nan:
            numbered = [f"x{k}" for k in range(self.n_features_in_)]
            names = getattr(self, "feature_names_in_", numbered)
            X = guarded({"X": X}, [Guard(FINITE_NUMBERS, names, X)])["X"]
        return self._inference(X)

    def _check_float32(self) -> None:
        """Refuse float32 if answers are large beside their spread, as times are."""
        if get_tags(self).input_tags.string:  # its input is no matrix of scaled numbers
            return
        n_rows = max(8, min(64, 2**20 // self.n_features_in_))
        rows = np.random.default_rng(0).normal(size=(n_rows, self.n_features_in_))
        task, least = self._task, 1.0  # that much of a logit always matters
        if isinstance(task, Regression):
            y, least = self._predict(rows, task.link, task.statistics), 0.0
        else:
            y = self._predict(rows, links.identity)
        size, spread = abs(y).max(axis=0), np.ptp(y, axis=0).clip(least)
        if (is_lost := (spread > 0) & (size > _MAX_SIZE_IN_FLOAT32 * spread)).any():
            raise ValueError(
                f"float32 is too coarse for this {type(self).__name__}: its outputs "
                f"are near {size[is_lost][0]:.3g} and vary by "
                f"{spread[is_lost][0]:.3g}. Export it in float64, or centre X and y."
            )

    def to_onnx(self, dtype: DTypeLike | None = None) -> onnx.ModelProto:
        """Return an ONNX model that predicts, made of standard operators.

        Its input `X` has any number of rows. A regressor's output is `variable`, of
        shape (n_samples, n_outputs). A classifier's are `label` and `probabilities`, or
        `scores` if it has no `predict_proba`. NaN or infinity in `X` fails the run, at
        a node that names the column.

        Parameters
        ----------
        dtype : {'float32', 'float64'}, default=None
            The type of the input and of the arithmetic. By default the model's own.
            float32 is refused if it would round away the differences between answers.

        Returns
        -------
        model : onnx.ModelProto
            Its metadata holds `skort_version`, and as JSON lists the `feature_names`
            and `classes` that the estimator has.
        """
        model = self._snapshot()
        if dtype is not None and dtype not in ("float32", "float64", FLOAT32, FLOAT64):
            raise ValueError(f"dtype must be 'float32' or 'float64'. Got {dtype!r}.")
        dtype = model._model_dtype() if dtype is None else dtype
        if dtype == FLOAT32 and model._model_dtype() != FLOAT32:
            model._check_float32()
        X = placeholder("X", dtype, (ROWS, model.n_features_in_))
        return model._with_metadata(
            to_model([X], model._guarded_inference(X), type(self).__name__)
        )

    def _with_metadata(self, model: onnx.ModelProto) -> onnx.ModelProto:
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        metadata["skort_version"] = __version__
        if hasattr(self, "feature_names_in_"):
            metadata["feature_names"] = json.dumps(list(self.feature_names_in_))
        if isinstance(task := self._task, Classification):
            metadata["classes"] = json.dumps(task.classes.tolist(), default=str)
        onnx.helper.set_model_props(model, metadata)
        return model

    def onnx_parser(self) -> Callable[..., list[Any]]:
        """Return the function that declares the outputs. Called by skl2onnx.

        Returns
        -------
        parser : callable
            Takes skl2onnx's scope and input variables.
        """
        return partial(skl2onnx_hooks.parse, self)

    def onnx_shape_calculator(self) -> Callable[[Any], None]:
        """Return the function that sets the outputs' types. Called by skl2onnx.

        Returns
        -------
        shape_calculator : callable
            Takes skl2onnx's operator.
        """
        return partial(skl2onnx_hooks.set_output_types, self)

    def onnx_converter(self) -> Callable[[Any, Any, Any], None]:
        """Return the function that writes the nodes. Called by skl2onnx.

        Returns
        -------
        converter : callable
            Takes skl2onnx's scope, operator and container.
        """
        return partial(skl2onnx_hooks.convert, self)

    # Python's and scikit-learn's protocols

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return list(_parameter_names(cls, cls.__init__))

    def __getstate__(self) -> dict[str, Any]:
        return persistence.stored(super().__getstate__(), self._transient)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(persistence.loaded(state, type(self).__name__))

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
def _unfinalized(cls: type) -> Any:
    """A twin shares what a subclass holds, so its end must not release that."""
    return type(cls.__name__, (cls,), {"__del__": lambda self: None})


@cache
def _parameter_names(cls: Any, constructor: Any) -> list[str]:
    """A search reads the signature five times for each fit, which is slow."""
    return super(BaseORTEstimator, cls)._get_param_names()


@cache
def _parameter_getter(cls: Any) -> Any:
    return operator.attrgetter("__class__", "loss", *cls._get_param_names())
