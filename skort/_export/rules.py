"""Which rule exports which kind of step."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn import ensemble, preprocessing
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import FeatureUnion, Pipeline

from skort._conversion.skl2onnx_hooks import SklearnOnnxMixin, apply_estimator
from skort._export import (
    categories,
    composition,
    elementwise,
    foreign,
    imputation,
    scaling,
    wrappers,
)
from skort._export.step import (
    Outputs,
    PredictorRule,
    Step,
    Trace,
    TransformerRule,
)
from skort._export.table import Column, Table, numbers


def trace_model(model: Any, table: Table) -> tuple[Outputs, Trace]:
    """Return a fitted model's outputs for a table, and the record of its steps."""
    trace = Trace(_transform, _predict)
    with warnings.catch_warnings():
        # Each step sees the sample again, and would repeat what `predict` warned of.
        warnings.simplefilter("ignore")
        return Step(trace, (), model, table).predict(), trace


def _skort_estimator(step: Step, model: Any, table: Table) -> Outputs:
    return apply_estimator(model, numbers(table.columns))


_TRANSFORMERS: dict[type, TransformerRule] = {
    ColumnTransformer: composition.column_transformer,
    FeatureUnion: composition.feature_union,
    FrozenEstimator: composition.frozen,
    Pipeline: composition.pipeline,
    SimpleImputer: imputation.simple_imputer,
    preprocessing.Binarizer: scaling.binarizer,
    preprocessing.FunctionTransformer: elementwise.function_transformer,
    preprocessing.MaxAbsScaler: scaling.max_abs_scaler,
    preprocessing.Normalizer: scaling.normalizer,
    preprocessing.OneHotEncoder: categories.one_hot_encoder,
    preprocessing.OrdinalEncoder: categories.ordinal_encoder,
    preprocessing.PowerTransformer: scaling.power_transformer,
    preprocessing.TargetEncoder: categories.target_encoder,
}
_PREDICTORS: dict[type, PredictorRule] = {
    FrozenEstimator: wrappers.frozen,
    MultiOutputRegressor: wrappers.multi_output_regressor,
    Pipeline: wrappers.pipeline,
    SklearnOnnxMixin: _skort_estimator,
    TransformedTargetRegressor: wrappers.transformed_target,
    ensemble.BaggingClassifier: wrappers.bagging_classifier,
    ensemble.BaggingRegressor: wrappers.bagging_regressor,
    ensemble.StackingClassifier: wrappers.stacking,
    ensemble.StackingRegressor: wrappers.stacking,
    ensemble.VotingClassifier: wrappers.voting_classifier,
    ensemble.VotingRegressor: wrappers.voting_regressor,
}


def _transform(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return _find(_TRANSFORMERS, model, foreign.transformer)(step, model, table)


def _predict(step: Step, model: Any, table: Table) -> Outputs:
    # Searches, scikit-learn's or not, share this attribute and no public base class.
    other = wrappers.search if hasattr(model, "best_estimator_") else foreign.predictor
    return _find(_PREDICTORS, model, other)(step, model, table)


def _find(rules: Mapping[type, Any], model: Any, default: Any) -> Any:
    return next((rules[base] for base in type(model).__mro__ if base in rules), default)
