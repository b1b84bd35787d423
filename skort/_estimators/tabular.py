"""The tabular estimators: raw columns in, and an ensemble of networks in `weights_`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from numbers import Integral
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from scipy.special import logit
from sklearn.base import is_regressor
from sklearn.utils import Tags, check_consistent_length, column_or_1d

from skort import ops
from skort._engines.choice import Compute
from skort._engines.sizing import in_pieces
from skort._engines.tables import CHUNK_BYTES, cast
from skort._estimators.base import BaseORTEstimator
from skort._estimators.constraints import hidden_sizes
from skort._estimators.inputs import (
    FLOAT32,
    FLOAT64,
    readable,
    refuse_times,
    validate_table,
)
from skort._estimators.limits import check_model_size
from skort._estimators.plain import has_fitted_names
from skort._estimators.tasks import Regression, Task
from skort._formulas import links
from skort._formulas.losses import LOG_LINKED, Loss, trace_loss
from skort._formulas.schedules import cycle_end
from skort._graph import guards
from skort._graph.network import Network
from skort._graph.tensor import Tensor, constant, op
from skort._models.selection import column_positions
from skort._models.tabular.columns import DATES, DURATIONS, TEXT, RawTable, is_missing
from skort._models.tabular.description import column_metadata, column_records
from skort._models.tabular.encoder import Encoder, Rows
from skort._models.tabular.features import (
    N_PARTS,
    Encoding,
    Targets,
    for_new_rows,
    learn_encoding,
)
from skort._models.tabular.inputs import (
    IN_SECONDS,
    encode_columns,
    lost_in_float32,
    not_seconds,
)
from skort._models.tabular.networks import Ensemble, Member
from skort._models.tabular.readings import check_thousands, learn_reading
from skort._models.tabular.stacking import Stacked
from skort._sklearn_private import _check_monotonic_cst, _check_y
from skort._solvers.ensemble import Choice, EnsembleSettings, EnsembleSolver, Schedule
from skort._solvers.loop import FitCall
from skort._solvers.offsets import mean_offset, quantile_offset
from skort._steps.data import Samples
from skort._steps.member_step import MemberStep

#: Beyond this many rows, the epochs fall and Huber's delta grows as their square root.
_FEW_ROWS, _EPOCHS, _MIN_EPOCHS = 10_000, 32, 4
#: The most cycles of the rate. Those after the fourth must end within `_MAX_ROWS_SEEN`.
_MAX_CYCLES, _MAX_ROWS_SEEN = 7, 2_800_000
_MIN_BATCH, _MAX_BATCH = 4, 256
#: The largest logit or logarithm that a member may predict.
_MAX_LOG = 30.0


class BaseTabular(BaseORTEstimator):
    _weights_attribute = "weights_"
    _fitted_state = ("target_mean_", "target_scale_", "_encoding", "_encoder")
    _transient = (*BaseORTEstimator._transient, "_encoder")
    _multi_output = _always_scales_target = True
    _can_partial_fit = False

    categorical_features: Any
    hidden_layer_sizes: Any
    learning_rate_init: float
    monotonic_cst: Any
    n_estimators: int
    n_jobs: int | None
    n_outputs_: int
    out_activation_: str
    refit: bool
    weights_: list[dict[str, np.ndarray]]
    _encoding: Encoding
    _raw_range: Sequence[np.ndarray]
    _raw_offset: np.ndarray
    #: A regressor's least and greatest prediction.
    _target_range: Sequence[np.ndarray] = ()
    _clips_members = True
    #: The monotonic constraint of each column, if any has one.
    _constraints: tuple[int, ...] = ()
    #: Models that an earlier release saved lack these two.
    _mean_contributions: np.ndarray | None = None
    _importances: np.ndarray | None = None
    _n_rows: int

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # scikit-learn adds it for the mixins' `partial_fit`, which is hidden here.
        if not cls._can_partial_fit and "set_partial_fit_request" in vars(cls):
            delattr(cls, "set_partial_fit_request")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the mean absolute contributions."""
        if (importances := self._snapshot()._importances) is None:
            raise AttributeError(
                f"This {type(self).__name__} was fitted by an earlier skort, which did "
                "not measure feature_importances_. Fit it again, or average the sizes "
                "of predict_contributions over some rows."
            )
        return importances.copy()

    @property
    def columns_(self) -> list[dict[str, Any]]:
        """How each column is read."""
        model = self._snapshot()
        return column_records(model._encoding, model._column_names())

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
            out its own tenth of `X`. Only with `refit` are they also trained on.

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

    def predict_contributions(self, X: ArrayLike) -> np.ndarray:
        """Split each prediction into a base value and a contribution of each column.

        They add up to a regressor's prediction, or with a log link to its logarithm.
        For two classes, or for each label of multilabel data, they add up to the
        log-odds. For more classes the softmax of their sums is `predict_proba`.

        Parameters
        ----------
        X : {dataframe, array-like} of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_features + 1)
            The last column is the base value, which is the same for all rows. Several
            outputs, a list of quantiles or more than two classes add a third axis.
        """
        from skort._estimators.contributions import contributions

        model = self._snapshot()
        table = model._encoder.rows_of(model._checked_X(X))
        found = contributions(model, table, np.arange(table.n_rows))
        if (means := model._mean_contributions) is not None:
            found += np.vstack([-means, means.sum(axis=0)])
        is_flat = model.n_outputs_ == 1 and not getattr(model, "_quantiles", ())
        return found[:, :, 0] if is_flat else found

    def _solver(self, task: Task, call: FitCall) -> EnsembleSolver:
        solver = self._new_solver(task, call)
        if not self.refit:
            return solver
        choice = solver.choose_epochs()
        if (given := call.validation) is not None:
            call = call._replace(data=_stacked(call.data, given), validation=None)
        return self._new_solver(task, call, choice)

    def _new_solver(
        self, task: Task, call: FitCall, choice: Choice | None = None
    ) -> EnsembleSolver:
        encoder, call = self._learn_encoding(task, call)
        self._constraints = self._checked_constraints(task)
        hidden, self._n_rows = hidden_sizes(self.hidden_layer_sizes), len(call.data.y)
        units = encoder.width, *hidden, call.n_outputs
        member = _member(units, self._encoding, self._constraints)
        check_model_size(self.n_estimators * member.n_parameters, member.dtype)
        step = self._step(member)
        schedule = self._schedule() if choice is None else choice.schedule
        settings = EnsembleSettings(
            step,
            encoder,
            self._batch_size(),
            float(self.learning_rate_init),
            self._weight_decay(),
            self._loss_parameter(step.loss),
            schedule,
            self.n_jobs,
            # Stretches of time would deal the classes unevenly.
            _series_dates(self._encoding, call.data.X) if is_regressor(self) else None,
        )
        members = self._first_members(member, task, call)
        call = call._replace(max_iter=schedule.checkpoints[-1])
        return EnsembleSolver(settings, members, call, choice)

    def _validates(self) -> bool:
        return True

    def _compute(self) -> Compute:
        return Compute(self.engine, n_threads=self.n_threads)

    def _checked_constraints(self, task: Task) -> tuple[int, ...]:
        signs = _check_monotonic_cst(self, self.monotonic_cst)
        if not signs.any():
            return ()
        if task.out_activation == "softmax":
            raise ValueError(
                "monotonic_cst can't apply to more than two classes, whose "
                "probabilities can't all rise."
            )
        for category in self._encoding["categories"]:
            if signs[k := category["column"]]:
                raise ValueError(
                    f"monotonic_cst constrains column {self._column_names()[k]!r}, "
                    "which holds categories. Convert it to numbers, or give it 0."
                )
        return tuple(map(int, signs))

    def _check_combinations(self, incremental: bool) -> None:
        hidden_sizes(self.hidden_layer_sizes)

    def _checked_X(self, X: Any, reset: bool = False) -> RawTable:
        table = RawTable(X := readable(X, "X"))
        if reset or not has_fitted_names(self, table.names):
            validate_table(self, X, reset=reset, skip_check_array=True)
        return table

    def _predict_rows(
        self, X: Any, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        # MAPIE tells a fitted model by its answer to a row of zeros. They are no times.
        is_row = type(X) is np.ndarray and X.shape == (1, self.n_features_in_)
        if is_row and X.dtype == FLOAT64 and not X.any():
            holds = [reading["holds"] for reading in self._encoding["readings"]]
            X = np.where(np.isin(holds, [DATES, DURATIONS]), np.nan, X)
        return super()._predict_rows(X, link, statistics)

    def _column_names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _checked_rows(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = False
    ) -> tuple[RawTable, np.ndarray, np.ndarray | None]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        y = readable(y, "y")
        if is_regressor(self):
            refuse_times(y, "y")
        _refuse_missing_targets(y)
        table, y = self._checked_X(X, reset), _check_y(y, True, estimator=self)
        y = y.toarray() if sparse.issparse(y) else y
        if is_regressor(self) and y.dtype.kind in "OSU":
            y = _as_numbers(y)
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        check_consistent_length(range(table.shape[0]), y)
        options = {"dtype": np.float64, "ensure_non_negative": True}
        return table, y, self._checked_weight(sample_weight, y, **options)

    def _learn_encoding(self, task: Task, call: FitCall) -> tuple[Encoder, FitCall]:
        """Return the encoder of the training rows, and the call as it takes them."""
        targets, call = call.data.y, task.for_network(call)
        data, kept = _without_zero_weights(call.data)
        if isinstance(task, Regression):
            targets = targets if kept is None else targets[kept]
            self._target_range = list(_ends(targets))
        stack = data.X if isinstance(data.X, Stacked) else None
        table: RawTable = data.X if stack is None else stack.upper
        declared = _declared_categories(self.categorical_features, table)
        readings, columns = zip(
            *(
                learn_reading(table.column(k), is_category)
                if stack is None
                else stack.learn_reading(k, is_category)
                for k, is_category in enumerate(declared)
            )
        )
        check_thousands(columns, readings)
        orders = [table.order(k) if x else None for k, x in enumerate(declared)]
        parts = call.random_state.randint(1, N_PARTS + 1, len(data.y), np.int8)
        encoder = Encoder(
            learn_encoding(
                columns, readings, declared, orders, Targets(data.y, data.weight, parts)
            )
        )
        rows = encoder.training_rows(columns, parts)
        encoder = encoder.centred(rows)
        self._encoding = for_new_rows(encoder.encoding)
        self._encoder = Encoder(self._encoding)
        if (given := call.validation) is not None:
            given, _ = _without_zero_weights(given)
            try:
                given = given._replace(X=encoder.rows_of(given.X))
            except ValueError as error:
                raise ValueError(f"In X_val: {error}") from None
        return encoder, call._replace(data=data._replace(X=rows), validation=given)

    def _batch_size(self) -> int:
        # A classifier is at its best within a few epochs, which must have more steps.
        n_steps = 16 if is_regressor(self) else 32
        return int(np.clip(self._n_rows // n_steps, _MIN_BATCH, _MAX_BATCH))

    def _weight_decay(self) -> float:
        # More would blur a target with little noise. Labels are seldom that exact.
        decay = 0.025 if is_regressor(self) else 0.05
        # With more rows, an epoch must decay the weights no further.
        return decay * min(_FEW_ROWS / self._n_rows, 1)

    def _schedule(self) -> Schedule:
        if not isinstance(self.max_iter, str):
            return Schedule(int(self.max_iter), [int(self.max_iter)])
        n_epochs = max(round(_EPOCHS / _growth(self._n_rows)), _MIN_EPOCHS)
        limit = max(n_epochs, _MAX_ROWS_SEEN / self._n_rows)
        # Shorter cycles are too coarse to judge by.
        first = 2 if n_epochs == _EPOCHS else 3
        ends = (round(n_epochs * cycle_end(i)) for i in range(first, _MAX_CYCLES + 1))
        return Schedule(n_epochs, [end for end in ends if end <= limit])

    def _loss_parameter(self, loss: Loss) -> float:
        value: Any = super()._loss_parameter(loss)
        # With many rows an outlier matters less than Huber's pull towards the median.
        return _growth(self._n_rows) if isinstance(value, str) else value

    def _first_members(
        self, member: Member, task: Task, call: FitCall
    ) -> list[tuple[list[np.ndarray], int]]:
        self.out_activation_, self.n_outputs_ = task.out_activation, call.n_outputs
        self._raw_range = _raw_range(task, call)
        self._clips_members = (
            self.loss != "quantile" and task.out_activation != "softmax"
        )
        intercept = _intercept(task, call.data, call.n_outputs)
        seeds = call.random_state.randint(2**31 - 1, size=self.n_estimators)
        return [(member.draw(seed, intercept), seed) for seed in seeds.tolist()]

    def _attributes(self, solver: EnsembleSolver) -> dict[str, Any]:
        from skort._estimators.contributions import summarise

        state, data = solver.state(), solver.call.data
        names = [weight.name for weight in solver.network.weights]
        fitted = {
            "weights_": [dict(zip(names, weights)) for weights in state.weights],
            "_raw_offset": np.zeros(self.n_outputs_),
            "loss_curve_": state.losses,
            "validation_loss_curve_": state.validation_losses,
            "n_iter_": len(state.losses),
        }
        if self.loss in ("squared_error", *LOG_LINKED):
            model = self._twin(vars(self) | fitted)
            raw = model._raw_predictions(data.X._replace(parts=None))
            fitted["_raw_offset"] = mean_offset(
                data._replace(X=raw), self.out_activation_, self._raw_range
            )
        elif self.loss == "quantile" and (held_out := solver.held_out()):
            quantiles = np.broadcast_to(vars(self)["quantile"], self.n_outputs_)
            fitted["_raw_offset"] = quantile_offset(
                held_out, quantiles.tolist(), _ends(data.y)
            )
        summary = summarise(self._twin(vars(self) | fitted), data)
        fitted["_mean_contributions"], fitted["_importances"] = summary
        return fitted

    def _raw_predictions(self, table: Rows) -> np.ndarray:
        """Return a regressor's, by the program that `summarise` compiles anyway."""
        task = self._task
        if isinstance(task, Regression) and task.out_activation == "identity":
            predicted = self._predict_encoded(table, task.link, task.statistics)
            return task.training_target(predicted)
        return self._predict_encoded(table, links.identity)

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

    def _model(self, dtype: np.dtype) -> tuple[Network, list[np.ndarray]]:
        network = self._network(weights := [*map(np.asarray, self._weights())], dtype)
        if [x.dtype for x in weights] != (types := network.weight_dtypes):
            weights = [cast(x, to, "weights_") for x, to in zip(weights, types)]
        return network, weights

    def _weights(self) -> Sequence[Any]:
        weights = chain.from_iterable(each.values() for each in self.weights_)
        return [*weights, *self._raw_range, self._raw_offset]

    def _member(self) -> Member:
        sizes = [len(x) for name, x in self.weights_[0].items() if "intercept" in name]
        units = self._encoder.width, *sizes
        return _member(units, self._encoding, self._constraints)

    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> Ensemble:
        pooling = self.out_activation_, self._clips_members
        network = _ensemble(self._member(), len(self.weights_), *pooling)
        if [w.shape for w in weights] != network.shapes:
            raise ValueError("weights_ no longer holds networks of the fitted shape.")
        return network

    def _predict(
        self, X: RawTable, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        return self._predict_encoded(self._encoder.rows_of(X), link, statistics)

    def _predict_encoded(
        self, table: Rows, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        encoder, rows = self._encoder, range(table.n_rows)

        def run(piece: slice) -> list[np.ndarray]:
            encoded = encoder(table, np.arange(piece.start, rows[piece].stop))
            return [self._predict_matrix(encoded, link, statistics)]

        return in_pieces(run, len(rows), CHUNK_BYTES // (4 * encoder.width) + 1)[0]

    def _predict_matrix(
        self, X: np.ndarray, link: links.Link, statistics: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        result = super()._predict(X, link, statistics)
        return result.clip(*self._target_range, out=result) if statistics else result

    def to_onnx(self, dtype: DTypeLike | None = None) -> onnx.ModelProto:
        """Return an ONNX model that predicts from one matrix of numbers.

        A model that reads categories of text needs :func:`skort.to_onnx`. Dates are fed
        as seconds since 1970.

        Parameters
        ----------
        dtype : {'float32', 'float64'}, default=None
            The type of the input, by default float64. float32 is refused if it would
            round dates, codes or the detail of a column.

        Returns
        -------
        model : onnx.ModelProto
            Its metadata holds `skort_version` and, as JSON lists, the `columns` with
            their levels, ranges and time zones, and any `feature_names` and `classes`.
        """
        return super().to_onnx(dtype)

    def _with_metadata(self, model: onnx.ModelProto) -> onnx.ModelProto:
        described = zip(self._column_names(), column_metadata(self._encoding))
        columns = [{"name": name, **entry} for name, entry in described]
        model.metadata_props.add(key="columns", value=json.dumps(columns, default=str))
        return super()._with_metadata(model)

    def _inference(self, X: Tensor) -> dict[str, Tensor]:
        names, subject = self._column_names(), f"This {type(self).__name__}"
        holds = [reading["holds"] for reading in self._encoding["readings"]]
        if TEXT in holds:
            raise ValueError(
                f"{subject} reads text, so one matrix can't feed it. Use "
                "skort.to_onnx(model, X), which gives each column an input."
            )
        if X.dtype == FLOAT32 and (lost := lost_in_float32(self._encoding)):
            raise ValueError(
                f"{subject} can't take column {names[lost[0]]!r} in float32: "
                f"{lost[1]}. Export it in float64."
            )
        read = partial(op, "Gather", X.astype(np.float64), axis=1)
        outputs = self._from_encoded(encode_columns(self._encoder, read))
        if not (dates := [k for k, x in enumerate(holds) if x == DATES]):
            return outputs
        labels = [str(names[k]) for k in dates]
        guard = guards.Guard(IN_SECONDS, labels, not_seconds(read(dates)))
        return guards.guarded(outputs, [guard])

    def _from_encoded(self, encoded: Tensor) -> dict[str, Tensor]:
        """Return an export's outputs."""
        network, weights = self._model(FLOAT64)
        constants = [constant(x, name=w.name) for x, w in zip(weights, network.weights)]
        outputs = self._outputs(network.forward(encoded, constants))
        if self._target_range:
            outputs["variable"] = ops.clip(outputs["variable"], *self._target_range)
        return outputs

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


_ensemble = lru_cache(maxsize=64)(Ensemble)


def _member(
    units: tuple[int, ...], encoding: Encoding, constraints: Sequence[int]
) -> Member:
    if not constraints:
        return Member(units)
    from skort._models.tabular.monotonic import monotonic_member

    return monotonic_member(units, encoding, constraints)


def _stacked(*parts: Samples) -> Samples:
    tables, targets, weights, _ = zip(*parts)
    weight = [np.ones(len(y)) if w is None else w for y, w in zip(targets, weights)]
    return Samples(Stacked(*tables), np.concatenate(targets), np.concatenate(weight))


def _declared_categories(features: Any, table: RawTable) -> list[bool]:
    """Return whether each column is declared to hold categories. Text needn't be."""
    columns = range(table.shape[1])
    if isinstance(features, str):
        return list(map(table.is_categorical, columns))
    key = () if features is None else features
    chosen = column_positions(key, len(columns), table.names, "categorical_features")
    if any(isinstance(k, Integral) and int(k) < 0 for k in key):
        raise ValueError(f"categorical_features counts from 0. Got {features!r}.")
    return np.isin(columns, chosen).tolist()


def _series_dates(encoding: Encoding, table: Rows) -> np.ndarray | None:
    """Return the first column of dates in which most rows have a date of their own."""
    for quantity, values in zip(encoding["quantities"], table.numbers):
        is_date = encoding["readings"][quantity["column"]]["holds"] == DATES
        if is_date and 2 * len(np.unique(values)) > len(values):
            return values
    return None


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


def _without_zero_weights(samples: Samples) -> tuple[Samples, np.ndarray | None]:
    """Return the samples that have weight, and their rows unless that is all."""
    if samples.weight is None:
        return samples, None
    weight = samples.weight / samples.weight.max()
    rows = np.flatnonzero(weight > np.finfo(np.float32).tiny)
    weight = None if (weight[rows] == 1).all() else weight[rows] / weight[rows].mean()
    if len(rows) == len(samples.y):
        return samples._replace(weight=weight), None
    return Samples(samples.X.subset(rows), samples.y[rows], weight), rows


def _ends(y: np.ndarray) -> np.ndarray:
    return np.array([y.min(axis=0), y.max(axis=0)], np.float64)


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
    ends = _ends(call.data.y)
    if task.out_activation == "exp":
        return list(np.log(np.maximum(ends, np.exp(-_MAX_LOG))))
    # A little wider, so that after rounding a prediction can still be exactly 0.
    return list(ends * (1 + 1e-6))
