"""The tabular estimators: raw columns in, and an ensemble of networks in `weights_`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logit
from sklearn.base import is_regressor
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import _check_sample_weight, _check_y, validate_data

from skort._engines.tables import CHUNK_BYTES
from skort._estimators.base import NO_VALIDATION, BaseORTEstimator, Validation
from skort._estimators.callbacks import run_fit
from skort._estimators.categorical import declared_categories
from skort._estimators.inputs import FLOAT32, FLOAT64, refuse_times
from skort._estimators.limits import check_model_size
from skort._estimators.mlp import hidden_sizes
from skort._estimators.tasks import Regression, Task
from skort._fitting.call import FitCall
from skort._fitting.ensemble import (
    EnsembleSettings,
    Members,
    MemberState,
    curves,
    fit_ensemble,
)
from skort._fitting.seeds import seeded
from skort._formulas import links
from skort._formulas.losses import Loss, trace_loss
from skort._graph.network import Network
from skort._graph.tensor import Tensor, constant, op
from skort._models.tabular.columns import TEXT, RawTable, is_missing, read_table
from skort._models.tabular.encoder import Encoder
from skort._models.tabular.features import (
    N_PARTS,
    Encoding,
    Targets,
    for_new_rows,
    learn_encoding,
)
from skort._models.tabular.inputs import ColumnReader, encode_columns
from skort._models.tabular.networks import Ensemble, Member
from skort._models.tabular.suspects import check_training_text
from skort._training.data import Samples
from skort._training.member_step import MemberStep

#: Beyond this many rows, the epochs fall and Huber's delta grows as their square root.
_FEW_ROWS, _EPOCHS, _MIN_EPOCHS = 10_000, 32, 4
#: Beyond `_FEW_ROWS` it falls, so that an epoch decays the weights no further.
_WEIGHT_DECAY = 0.05
#: The largest logit or logarithm that a member may predict.
_MAX_LOG = 30.0
#: The most outputs whose means encode a column of many levels.
_MAX_TARGETS = 8


class BaseTabular(BaseORTEstimator):
    _weights_attribute = "weights_"
    _fitted_state = ("target_mean_", "target_scale_", "_encoding", "_encoder")
    _transient = (*BaseORTEstimator._transient, "_encoder")
    _multi_output = _always_scales_target = True
    _can_partial_fit = False
    # What other families have parameters for.
    device, gradients, early_stopping, warm_start = "cpu", "auto", True, False

    categorical_features: Any
    hidden_layer_sizes: Any
    learning_rate_init: float
    n_estimators: int
    n_jobs: int | None
    weights_: list[dict[str, np.ndarray]]
    _encoding: Encoding
    _raw_range: Sequence[np.ndarray]
    _time_zones: dict[int, str]
    _mixed_columns: list[int]
    _n_rows: int

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Learn how to encode the columns, and train the members.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            Numbers, booleans, text, categories and dates, with any missing values.

        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, the labels, or multilabel indicators.

        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights in the loss.

        X_val : {dataframe, array-like} of shape (n_val, n_features), default=None
            The rows on which every member chooses its best epoch. By default each holds
            out its own tenth of `X`.

        y_val : array-like of shape (n_val,) or (n_val, n_outputs), default=None
            Their targets.

        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, (X_val, y_val, sample_weight_val))

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: Validation = NO_VALIDATION,
        *,
        incremental: bool = False,
        classes: Any = None,
    ) -> Self:
        draft, data = self._draft(incremental), (X, y, sample_weight)
        with seeded(self.random_state) as generator:
            task, call = draft._checked_call(
                data, validation, generator, incremental, classes
            )
            encoder, call = draft._learn_encoding(task.for_network(call))
            settings = draft._settings(encoder, call)
            members = draft._first_members(settings.step, task, call)
            fit = partial(fit_ensemble, settings, members, call)
            attributes = partial(_attributes, settings.step)
            run_fit(self, draft, call, data, fit, attributes, validation)
        return self

    def _check_combinations(self, incremental: bool) -> None:
        hidden_sizes(self.hidden_layer_sizes)

    def _checked_X(self, X: Any, reset: bool = False) -> RawTable:
        if reset:
            self._time_zones, self._mixed_columns = {}, []
        table = read_table(X, self._time_zones, self._mixed_columns)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            for k, column in enumerate(table.columns):
                if column.time_zone:
                    self._time_zones[k] = column.time_zone
                if column.is_mixed:
                    self._mixed_columns.append(k)
        return table

    def _checked_rows(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = False
    ) -> tuple[RawTable, np.ndarray, np.ndarray | None]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        if is_regressor(self):
            refuse_times(y, "y")
        _refuse_missing_targets(y)
        table, y = self._checked_X(X, reset), _check_y(y, True, estimator=self)
        y = y.toarray() if sparse.issparse(y) else y
        if is_regressor(self) and y.dtype.kind in "OSU":
            y = _as_numbers(y)
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        check_consistent_length(table.columns[0].values, y)
        if sample_weight is None:
            return table, y, None
        options = {"dtype": np.float64, "ensure_non_negative": True}
        weight = _check_sample_weight(sample_weight, y, **options)
        if not weight.any():
            raise ValueError("The sample weights are all zero, so no row counts.")
        return table, y, weight

    def _learn_encoding(self, call: FitCall) -> tuple[Encoder, FitCall]:
        """Return the encoder of the training rows, and the call as it takes them."""
        table: RawTable = call.data.X
        declared = declared_categories(self.categorical_features, table.columns)
        for column, is_declared in zip(table.columns, declared):
            if column.holds == TEXT:
                check_training_text(column, is_declared)
        parts = call.random_state.randint(1, N_PARTS + 1, table.shape[0], np.int8)
        targets = Targets(_standardised(call.data.y), call.data.weight, parts)
        encoder = Encoder(learn_encoding(table.columns, declared, targets))
        rows = encoder.rows_of(table, parts)
        encoder = encoder.centred(rows)
        self._encoding = for_new_rows(encoder.encoding)
        self._encoder = Encoder(self._encoding)
        if (given := call.validation) is not None:
            try:
                given = given._replace(X=encoder.rows_of(given.X))
            except ValueError as error:
                raise ValueError(f"In X_val: {error}") from None
        return encoder, call._replace(data=call.data._replace(X=rows), validation=given)

    def _n_epochs(self, call: FitCall) -> int:
        if not isinstance(self.max_iter, str):
            return int(self.max_iter)
        return max(round(_EPOCHS / _growth(len(call.data.y))), _MIN_EPOCHS)

    def _loss_parameter(self, loss: Loss) -> float:
        value: Any = super()._loss_parameter(loss)
        # With many rows an outlier matters less than Huber's pull towards the median.
        return _growth(self._n_rows) if isinstance(value, str) else value

    def _settings(self, encoder: Encoder, call: FitCall) -> EnsembleSettings:
        hidden, self._n_rows = hidden_sizes(self.hidden_layer_sizes), len(call.data.y)
        member = Member((encoder.width, *hidden, call.n_outputs))
        check_model_size(self.n_estimators * member.n_parameters, member.dtype)
        step = self._step(member)
        return EnsembleSettings(
            step,
            encoder,
            float(self.learning_rate_init),
            _WEIGHT_DECAY * min(_FEW_ROWS / self._n_rows, 1),
            self._loss_parameter(step.loss),
            self._n_epochs(call),
            self._compute(),
            self.n_jobs,
            self.verbose,
        )

    def _first_members(self, step: MemberStep, task: Task, call: FitCall) -> Members:
        self.out_activation_, self.n_outputs_ = task.out_activation, call.n_outputs
        self._raw_range = _raw_range(task, call)
        intercept, member = _intercept(task, call.data, call.n_outputs), step.network
        assert isinstance(member, Member)
        members: list[MemberState] = []
        seeds = call.random_state.randint(2**31 - 1, size=self.n_estimators)
        for number, seed in enumerate(seeds.tolist()):
            weights = member.draw(seed, intercept)
            members.append(MemberState(number, seed, step.start(weights), weights))
        return members

    def _step(self, network: Network) -> MemberStep:
        member = network.member if isinstance(network, Ensemble) else network
        assert isinstance(member, Member)
        return MemberStep(member, self._loss(member), member.rates)

    def _loss(self, network: Network) -> Loss:
        if isinstance(self.loss, str):
            return self._task.network_loss(self.loss)
        averaged = isinstance(self._task, Regression)
        return trace_loss(self.loss, network.dtype, network.n_outputs, averaged)

    def _training_dtype(self, X: Any, resume: bool) -> np.dtype:
        return FLOAT32

    def _model_dtype(self) -> np.dtype:
        return FLOAT64

    def _prediction_dtype(self, X: Any) -> np.dtype:
        return FLOAT64

    def _weights(self) -> Sequence[Any]:
        return [*(w for each in self.weights_ for w in each.values()), *self._raw_range]

    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> Ensemble:
        intercepts = list(self.weights_[0].values())[2::2]
        units = self._encoder.width, *map(len, intercepts)
        network = _ensemble(units, len(self.weights_), self.out_activation_)
        if [w.shape for w in weights] != [w.shape for w in network.weights]:
            raise ValueError("weights_ no longer holds networks of the fitted shape.")
        return network

    def _predict(
        self, X: RawTable, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        encoder, n_rows = self._encoder, X.shape[0]
        table, size = encoder.rows_of(X), CHUNK_BYTES // (4 * encoder.width) + 1
        for start in range(0, n_rows, size):
            encoded = encoder(table, np.arange(start, min(start + size, n_rows)))
            part = super()._predict(encoded, link, statistics)
            if not start:
                result = np.empty((n_rows, *part.shape[1:]), part.dtype)
            result[start : start + size] = part
        return result

    def _inference(self, X: Tensor) -> dict[str, Tensor]:
        holds = self._encoding["holds"]
        if any(holds[x["column"]] == TEXT for x in self._encoding["categories"]):
            raise ValueError(
                f"This {type(self).__name__} reads text, so one matrix can't feed it. "
                "Use skort.to_onnx(model, X), which gives each column an input."
            )
        X = X.astype(np.float64)
        return self._column_inference(lambda k: op("Gather", X, k, axis=1), {})

    def _column_inference(
        self, read: ColumnReader, markers: Mapping[int, str]
    ) -> dict[str, Tensor]:
        """Return the predictions for symbolic raw columns."""
        encoded = encode_columns(self._encoding, read, markers)
        network, weights = self._model(FLOAT64)
        constants = [constant(x, name=w.name) for x, w in zip(weights, network.weights)]
        return self._outputs(network.forward(encoded, constants))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_encoding" in state:
            self._encoder = Encoder(self._encoding)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, True
        tags.input_tags.string = True
        tags.target_tags.multi_output = tags.estimator_type == "regressor"
        return tags


@lru_cache(maxsize=64)
def _ensemble(units: tuple[int, ...], n_members: int, out_activation: str) -> Ensemble:
    return Ensemble(Member(units), n_members, out_activation)


def _growth(n_rows: int) -> float:
    return max(n_rows / _FEW_ROWS, 1) ** 0.5


def _refuse_missing_targets(y: Any) -> None:
    """scikit-learn finds only NaN among objects, and not None or pandas.NA."""
    values = np.asarray(y)
    if values.ndim and values.dtype == object and any(map(is_missing, values.flat)):
        raise ValueError("Input y contains NaN or None. Drop the rows with no target.")


def _as_numbers(y: np.ndarray) -> np.ndarray:
    try:
        return y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y must hold numbers: {error}. Convert it, or for labels use "
            "ORTTabularClassifier."
        ) from None


def _attributes(step: MemberStep, members: Members) -> dict[str, Any]:
    names = [weight.name for weight in step.network.weights]
    losses, validation_losses = curves(members)
    return {
        "weights_": [dict(zip(names, member.best)) for member in members],
        "loss_curve_": losses,
        "validation_loss_curve_": validation_losses,
        "n_iter_": len(losses),
        "engine_": members[0].engine,
    }


def _standardised(y: np.ndarray) -> np.ndarray:
    """Return the first targets, or the indicators of the most frequent classes."""
    if y.ndim == 1:
        y = y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:_MAX_TARGETS]
    targets = y[:, :_MAX_TARGETS].astype(np.float32)
    targets -= targets.mean(axis=0, dtype=np.float64)
    deviation = targets.std(axis=0)
    return targets / np.where(deviation > 0, deviation, 1)


def _intercept(task: Task, data: Samples, n_outputs: int) -> np.ndarray:
    """Return the raw prediction that ignores `X`. For a scaled target it is zero."""
    if isinstance(task, Regression):
        return np.zeros(n_outputs)
    margin = 0.5 / len(data.y)
    if task.out_activation == "logistic":
        return logit(np.average(data.y, 0, data.weight).clip(margin, 1 - margin))
    totals = np.bincount(data.y, data.weight, n_outputs)
    return np.log(totals / totals.sum() + margin)


def _raw_range(task: Task, call: FitCall) -> Sequence[np.ndarray]:
    """Return the least and the greatest raw prediction: those of the targets."""
    if not isinstance(task, Regression):
        return [np.full(call.n_outputs, limit) for limit in (-_MAX_LOG, _MAX_LOG)]
    ends = np.array([call.data.y.min(axis=0), call.data.y.max(axis=0)], np.float64)
    if task.out_activation == "exp":
        ends = np.log(np.maximum(ends, np.exp(-_MAX_LOG)))
    return list(ends)
