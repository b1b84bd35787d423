"""Which converter exports which kind of step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn import ensemble, impute, linear_model, model_selection, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import (
    ClassifierChain,
    MultiOutputClassifier,
    MultiOutputRegressor,
    RegressorChain,
)
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skort._estimators.base import BaseORTEstimator
from skort._estimators.tabular import BaseTabular
from skort._export.converters import (
    categories,
    composition,
    ensembles,
    foreign,
    functions,
    imputation,
    linear,
    multioutput,
    neighbors,
    networks,
    piecewise,
    scaling,
    tabular,
    text,
    thresholds,
    trees,
)
from skort._export.rounding import decided_input
from skort._export.step import Outputs, PredictorRule, Step, Trace, TransformerRule
from skort._export.table import Column, Table


def trace_model(model: Any, table: Table) -> Trace:
    """Return the records of a fitted model's steps, of which its own is the last."""
    trace = Trace(_transform, _predict, decided_input)
    Step(trace, (), model, table).predict()
    return trace


TRANSFORMERS: dict[type, TransformerRule] = {
    ColumnTransformer: composition.column_transformer,
    CountVectorizer: text.count_vectorizer,
    FeatureUnion: composition.feature_union,
    FrozenEstimator: composition.frozen,
    HashingVectorizer: text.hashing_vectorizer,
    Pipeline: composition.pipeline,
    SelectorMixin: composition.selector,
    TfidfTransformer: text.tfidf_transformer,
    TfidfVectorizer: text.tfidf_vectorizer,
    composition.Weight: composition.weight,
    impute.KNNImputer: neighbors.knn_imputer,
    impute.MissingIndicator: imputation.missing_indicator,
    impute.SimpleImputer: imputation.simple_imputer,
    preprocessing.Binarizer: scaling.binarizer,
    preprocessing.FunctionTransformer: functions.function_transformer,
    preprocessing.KBinsDiscretizer: piecewise.bins,
    preprocessing.MaxAbsScaler: scaling.max_abs_scaler,
    preprocessing.MinMaxScaler: scaling.min_max_scaler,
    preprocessing.Normalizer: scaling.normalizer,
    preprocessing.OneHotEncoder: categories.one_hot_encoder,
    preprocessing.OrdinalEncoder: categories.ordinal_encoder,
    preprocessing.PolynomialFeatures: scaling.polynomial_features,
    preprocessing.PowerTransformer: scaling.power_transformer,
    preprocessing.QuantileTransformer: piecewise.quantiles,
    preprocessing.RobustScaler: scaling.robust_scaler,
    preprocessing.SplineTransformer: piecewise.splines,
    preprocessing.StandardScaler: scaling.standard_scaler,
    preprocessing.TargetEncoder: categories.target_encoder,
}
PREDICTORS: dict[type, PredictorRule] = {
    BaseTabular: tabular.ensemble,
    CalibratedClassifierCV: thresholds.calibrated_classifier,
    ClassifierChain: multioutput.chain,
    DecisionTreeClassifier: trees.forest,
    DecisionTreeRegressor: trees.forest,
    FrozenEstimator: ensembles.frozen,
    LinearSVC: linear.classifier,
    MultiOutputClassifier: multioutput.multi_output,
    MultiOutputRegressor: multioutput.multi_output,
    OneVsRestClassifier: multioutput.one_vs_rest,
    Pipeline: ensembles.pipeline,
    RegressorChain: multioutput.chain,
    BaseORTEstimator: networks.estimator,
    TransformedTargetRegressor: ensembles.transformed_target,
    ensemble.BaggingClassifier: ensembles.bagging_classifier,
    ensemble.BaggingRegressor: ensembles.bagging_regressor,
    ensemble.ExtraTreesClassifier: trees.forest,
    ensemble.ExtraTreesRegressor: trees.forest,
    ensemble.GradientBoostingClassifier: trees.gradient_boosting,
    ensemble.GradientBoostingRegressor: trees.gradient_boosting,
    ensemble.HistGradientBoostingClassifier: trees.histogram_boosting,
    ensemble.HistGradientBoostingRegressor: trees.histogram_boosting,
    ensemble.RandomForestClassifier: trees.forest,
    ensemble.RandomForestRegressor: trees.forest,
    ensemble.StackingClassifier: ensembles.stacking,
    ensemble.StackingRegressor: ensembles.stacking,
    ensemble.VotingClassifier: ensembles.voting_classifier,
    ensemble.VotingRegressor: ensembles.voting_regressor,
    linear_model.LogisticRegression: linear.logistic_regression,
    linear_model.RidgeClassifier: linear.classifier,
    model_selection.FixedThresholdClassifier: thresholds.fixed_threshold,
    model_selection.TunedThresholdClassifierCV: thresholds.tuned_threshold,
}


def _transform(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return _find(TRANSFORMERS, model, foreign.transformer)(step, model, table)


def _predict(step: Step, model: Any, table: Table) -> Outputs:
    # Searches, scikit-learn's or not, share this attribute and no public base class.
    other = ensembles.search if hasattr(model, "best_estimator_") else foreign.predictor
    return _find(PREDICTORS, model, other)(step, model, table)


def _find(rules: Mapping[type, Any], model: Any, default: Any) -> Any:
    return next((rules[base] for base in type(model).__mro__ if base in rules), default)
