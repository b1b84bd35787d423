"""Exports of bins, quantiles, splines and imputers, on values that X does not have."""

import numpy as np
import pandas as pd
import pytest
from export_helpers import X_NEW, X, Y, assert_exports, sgd
from scipy import sparse
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
)

import skort

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
#: Distinct values, counts with many ties, years, two values, and a constant.
TIED = np.c_[
    RNG.normal(size=1500),
    RNG.poisson(20, 1500),
    RNG.integers(2019, 2022, 1500),
    RNG.random(1500) < 0.2,
    np.ones(1500),
]
BEYOND = np.vstack([TIED, TIED[:200] + RNG.normal(size=(200, 5)), 3 * TIED[:9]])


def fit(data, *steps):
    return make_pipeline(*steps, sgd()).fit(data, np.resize(Y, data.shape[0]))


def with_nan(data):
    return np.where(np.random.default_rng(0).random(data.shape) < 0.3, np.nan, data)


@pytest.mark.parametrize("encode", ["onehot", "onehot-dense", "ordinal"])
def test_bins_of_values_that_float32_cannot_tell_apart(encode):
    data, new_data = np.split(48.85 + 1e-4 * RNG.random((21000, 1)), [1000])
    model = fit(data, KBinsDiscretizer(10, encode=encode))
    assert_exports(
        model, data[:1], np.vstack([new_data, model[0].bin_edges_[0][:, None]])
    )


def test_bins_of_a_nearly_constant_column():
    data = X * [1, 1e-12, 0, 1]
    assert_exports(fit(data, KBinsDiscretizer(encode="ordinal")), data[:1], X_NEW)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "before",
    [
        StandardScaler(),
        MinMaxScaler(),
        RobustScaler(),
        FunctionTransformer(np.log1p),
        PowerTransformer(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_training_values_that_are_bin_edges_after_another_step(before, dtype):
    data = TIED[:, 1:2].astype(dtype)
    assert_exports(fit(data, before, KBinsDiscretizer(20)), data[:1], data)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_thousand_quantiles_with_ties(distribution, dtype):
    step = QuantileTransformer(output_distribution=distribution)
    data = TIED.astype(dtype)
    model = fit(data, step, SimpleImputer())
    assert step.n_quantiles_ == 1000
    assert_exports(model, data[:1], np.vstack([BEYOND, with_nan(TIED)]).astype(dtype))


def test_quantiles_leave_the_zeros_of_a_sparse_matrix():
    data = sparse.csr_array(np.maximum(X, 0))
    model = fit(data, QuantileTransformer(output_distribution="normal"))
    assert_exports(model, data[:1], data)


@pytest.mark.parametrize(
    "step, data",
    [
        (PowerTransformer(), TIED[:, 2:3]),
        (PowerTransformer(), TIED[:, 3:4]),
        (PowerTransformer(standardize=False), X),
        (PowerTransformer("box-cox"), TIED[:, 1:3]),
    ],
    ids=["years", "zeros and ones", "both signs", "box-cox"],
)
def test_power_transformer(step, data):
    assert_exports(fit(data, step), data[:1], data)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"extrapolation": "linear", "include_bias": False},
        {"extrapolation": "continue", "degree": 2},
        {"extrapolation": "periodic", "n_knots": 7},
        {"extrapolation": "continue", "degree": 0},
        {"knots": "quantile", "degree": 1},
        {"knots": "quantile", "n_knots": 8},
    ],
    ids=str,
)
def test_splines(params):
    model = fit(TIED, SplineTransformer(handle_missing="zeros", **params))
    assert_exports(model, TIED[:1], np.vstack([BEYOND, with_nan(TIED[:50])]))


def test_splines_fail_beyond_their_knots_as_in_scikit_learn():
    model = fit(X, SplineTransformer(extrapolation="error", sparse_output=True))
    assert_exports(model, X[:1], X)
    with pytest.raises(Exception, match="within_knots"):
        assert_exports(model, X[:1], 9 * X)


@pytest.mark.parametrize(
    "step",
    [
        KNNImputer(),
        KNNImputer(n_neighbors=200, add_indicator=True, keep_empty_features=True),
        KNNImputer(n_neighbors=3, weights="distance"),
        MissingIndicator(),
        MissingIndicator(features="all", sparse=True),
    ],
    ids=repr,
)
def test_missing_values_that_X_lacks(step):
    data = np.c_[with_nan(X), np.full(len(X), np.nan)]
    new_data = np.vstack(
        [data, np.c_[with_nan(X_NEW), X_NEW[:, 0]], np.full(5, np.nan)]
    )
    assert_exports(fit(data, step), np.c_[X, X[:, 0]][:1], new_data)


def test_missing_indicator_on_text_and_numbers():
    data = pd.DataFrame({"a": with_nan(Y), "b": np.where(Y > 0, "x", None)})
    assert_exports(fit(data, MissingIndicator()), data.dropna(), data)


def test_neighbours_at_equal_distances_are_refused():
    data = with_nan(TIED[:, :3])
    message = r"\(KNNImputer\): column 'x1' .* equally distant.* SimpleImputer"
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(fit(data, KNNImputer()), TIED[:3, :3])
    assert_exports(fit(data, SimpleImputer()), TIED[:3, :3], data)


def test_neighbours_weighted_by_a_function_are_refused():
    with pytest.raises(ValueError, match=r"\(KNNImputer\): a function .*'distance'"):
        skort.to_onnx(fit(X, KNNImputer(weights=np.exp)), X)


def test_one_selected_column():
    assert_exports(fit(X, SelectKBest(f_regression, k=1)), X[:1], X_NEW)


@pytest.mark.parametrize(
    "step",
    [PolynomialFeatures((2, 3)), PolynomialFeatures(3, interaction_only=True)],
    ids=repr,
)
def test_polynomials_stay_in_float64(step):
    data = 1e5 + X
    assert_exports(fit(data, step, StandardScaler()), data[:1], 1e5 + X_NEW)
