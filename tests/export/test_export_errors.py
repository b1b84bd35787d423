"""What skort.to_onnx refuses, and how it names the step and the remedy."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from export_helpers import (
    BINARY,
    Y2,
    X,
    Y,
    assert_exports,
    houses,
    mlp_classifier,
    sgd,
    sgd_classifier,
)
from scipy import special
from skl2onnx import _supported_operators
from skl2onnx.common import _registration
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    StackingClassifier,
    VotingRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

import skort


class ClippingImputer(SimpleImputer):
    def transform(self, X):
        return np.minimum(super().transform(X), 50)


class ShiftedRegressor(skort.ORTSGDRegressor):
    def predict(self, X):
        return super().predict(X) + 0.01


class FlippedClassifier(skort.ORTSGDClassifier):
    def predict(self, X):
        return super().predict(-X)


class Negate(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return -X


@pytest.fixture
def register():
    """Register a converter of `Negate` that applies one operator."""

    def register(op_type, **attrs):
        def copy_type(operator):
            operator.outputs[0].type = operator.inputs[0].type

        def convert(scope, operator, container):
            names = operator.input_full_names, operator.output_full_names
            container.add_node(op_type, *names, **attrs)

        skl2onnx.update_registered_converter(Negate, "Negate", copy_type, convert)

    yield register
    del _supported_operators.sklearn_operator_name_map[Negate]
    del _registration._converter_pool["Negate"]
    del _registration._shape_calculator_pool["Negate"]


def nested(transformer):
    branch = Pipeline([("scale", StandardScaler()), ("odd", transformer)])
    columns = ColumnTransformer([("numbers", branch, [0, 1])], remainder="passthrough")
    return Pipeline([("prepare", columns), ("model", sgd())]).fit(X, Y)


def test_step_without_a_converter():
    message = (
        r"step 'prepare__numbers__odd' \(Nystroem\): skl2onnx has no "
        "converter .* apply it outside the model"
    )
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(nested(Nystroem(n_components=3)), X)


def test_registered_converter_is_used(register):
    register("Neg")
    assert_exports(nested(Negate()), X)


@pytest.mark.parametrize(
    "op_type, attrs, problem",
    [
        ("Abs", {}, " answers differently: on row .* transform gives"),
        ("ReduceSum", {"keepdims": 1}, ": .* does not give a row for each sample"),
        ("ArgMax", {"axis": 1}, ": it gives 2 columns, and its export 1"),
        ("Neg", {"axis": 1}, ": skl2onnx's model for it does not work"),
    ],
)
def test_faulty_converter_is_named(register, op_type, attrs, problem):
    register(op_type, **attrs)
    message = rf"step 'prepare__numbers__odd' \(Negate\){problem}"
    with pytest.raises(ValueError, match=message) as error:
        skort.to_onnx(nested(Negate()), X)
    assert "ONNXRuntimeError" not in str(error.value)


def test_first_step_that_differs_is_found_on_a_single_late_row():
    model = make_pipeline(StandardScaler(), ClippingImputer(), StandardScaler(), sgd())
    model.fit(X, Y)
    data = np.tile(X, (20, 1))
    data[2222, 1] = 100
    message = r"'clippingimputer' .* on row 2222 of X, transform gives 50.0 .* subclass"
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(model, data)


def test_member_that_differs_is_named():
    model = VotingRegressor([("good", sgd()), ("bad", ShiftedRegressor())]).fit(X, Y)
    with pytest.raises(ValueError, match=r"'bad' \(ShiftedRegressor\) answers differ"):
        skort.to_onnx(model, X)


def test_labels_are_checked():
    with pytest.raises(ValueError, match=r"predict gives '(yes|no)' where the export"):
        skort.to_onnx(FlippedClassifier().fit(X, BINARY), X)


def test_column_with_both_none_and_nan():
    data = pd.DataFrame({"a": 30 * ["x", None, np.nan, "y"]}, dtype=object)
    model = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(), sgd())
    with pytest.raises(
        ValueError, match=r"'simpleimputer' .* missing values of one kind"
    ):
        skort.to_onnx(model.fit(data, Y), data)


@pytest.mark.parametrize(
    "values, message",
    [
        (["x", "nan"], r"\(OneHotEncoder\): one of its categories is the text 'nan'"),
        ([2**60, 2**60 + 1], "too large .* Convert that column to text"),
    ],
)
def test_categories_that_an_export_would_confuse(values, message):
    data = pd.DataFrame({"a": 60 * values})
    model = make_pipeline(OneHotEncoder(), sgd()).fit(data, Y)
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(model, data[:1])
    as_text = data.astype(str)
    assert_exports(model.fit(as_text, Y), as_text)


def test_column_that_is_neither_numbers_nor_text():
    data = houses()[["sold"]]
    model = make_pipeline(OneHotEncoder(), sgd()).fit(data, Y)
    with pytest.raises(ValueError, match="column 'sold' of X holds datetime64"):
        skort.to_onnx(model, data)


def test_numbers_held_as_text():
    data = pd.DataFrame(X).astype(str)
    with pytest.raises(ValueError, match="it takes numbers and is given text"):
        skort.to_onnx(sgd().fit(data, Y), data)


@pytest.mark.parametrize(
    "model, y, message",
    [
        (
            TransformedTargetRegressor(sgd(), transformer=PowerTransformer()),
            Y,
            "inverse of its PowerTransformer .* StandardScaler",
        ),
        (
            TransformedTargetRegressor(
                sgd(), func=special.erfinv, inverse_func=special.erf
            ),
            np.tanh(Y / 9),
            "the function erf has no ONNX form",
        ),
        (
            AdaBoostRegressor(sgd(), n_estimators=2),
            Y,
            "Cannot export AdaBoostRegressor: .* Use bagging",
        ),
        (GridSearchCV(sgd(), {"alpha": [1]}, cv=2, refit=False), Y, "refit=True"),
        (
            StackingClassifier([("net", mlp_classifier())], mlp_classifier(), cv=2),
            (Y2 > 0).astype(int),
            "stacks multilabel classifiers",
        ),
    ],
)
def test_wrappers_that_do_not_export(model, y, message):
    model.fit(X, y)
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(model, X)


@pytest.mark.parametrize(
    "model, error, message",
    [
        ("model.pkl", TypeError, "takes a fitted estimator"),
        (StandardScaler().fit(X), TypeError, "a regressor or a classifier"),
        (make_pipeline(StandardScaler(), sgd()), NotFittedError, "not fitted"),
    ],
)
def test_bad_model(model, error, message):
    with pytest.raises(error, match=message):
        skort.to_onnx(model, X)


@pytest.mark.parametrize(
    "data, error, message",
    [
        (None, TypeError, "X must be an array or a frame"),
        (X[:0], ValueError, "0 sample"),
        (X[:, :2], ValueError, "X has 2 features"),
        (X[0], ValueError, "Expected 2D array"),
        (X * np.nan, ValueError, "contains NaN"),
    ],
)
def test_bad_X(data, error, message):
    with pytest.raises(error, match=message):
        skort.to_onnx(sgd().fit(X, Y), data)


def test_skl2onnx_is_left_as_it_was():
    def registries():
        return [
            dict(_supported_operators.sklearn_operator_name_map),
            dict(_registration._converter_pool),
            dict(_registration._shape_calculator_pool),
        ]

    before = registries()
    model = make_pipeline(SimpleImputer(), StandardScaler(), BaggingRegressor(sgd(), 2))
    skort.to_onnx(model.fit(X, Y), X)
    skl2onnx.to_onnx(sgd_classifier().fit(X, BINARY), X[:1], options={"zipmap": False})
    assert registries() == before
