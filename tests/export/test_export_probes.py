"""The rows that skort makes find faults which the rows of X don't show."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from export_helpers import X_NEW, X, Y, assert_exports, sgd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomTreesEmbedding, StackingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import skort

pytestmark = pytest.mark.filterwarnings("ignore")

AT_AN_EDGE = "a value at a threshold, knot or bin edge"


def faulty(base, where, **params):
    """Return a step whose own answer is off on the rows that `where` picks."""
    method = "transform" if hasattr(base, "transform") else "predict"

    def answer(self, X):
        result = getattr(base, method)(self, X)
        result = result.toarray() if hasattr(result, "toarray") else result
        is_off = where(self, np.asarray(X)).reshape(len(result), -1).any(axis=1)
        return (result.T + is_off * (1 + abs(result.T))).T

    return type("Faulty", (base,), {method: answer})(**params)


def assert_refused(model, data, kind):
    message = rf"\(Faulty\) answers differently: on a row with {kind}, \["
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(model.fit(data, Y), data[:2])


@pytest.mark.parametrize(
    "kind, where",
    [
        ("a missing value", lambda x: np.isnan(x[:, 2]) & ~np.isnan(x[:, 0])),
        ("a zero", lambda x: x == 0),
        ("a negative value", lambda x: x < 0),
        ("a large value", lambda x: x > 1e5),
    ],
)
def test_unusual_numbers(kind, where):
    step = faulty(SimpleImputer, lambda self, x: where(x))
    assert_refused(make_pipeline(step, sgd()), np.abs(X), kind)


def test_missing_value_in_the_one_column_of_many_that_takes_it():
    data = np.tile(X, 10)
    step = make_pipeline(
        StandardScaler(), faulty(SimpleImputer, lambda self, x: np.isnan(x))
    )
    columns = make_column_transformer((step, [17]), remainder="passthrough")
    assert_refused(make_pipeline(columns, sgd()), data, "a missing value")


@pytest.mark.parametrize(
    "base, edge",
    [
        (KBinsDiscretizer, lambda self: self.bin_edges_[1][2]),
        (QuantileTransformer, lambda self: self.quantiles_[77, 1]),
        (SplineTransformer, lambda self: self.bsplines_[1].t[5]),
    ],
)
@pytest.mark.parametrize("side", [-np.inf, np.inf])
def test_values_beside_an_edge_that_is_in_other_units(base, edge, side):
    step = faulty(base, lambda self, x: x[:, 1] == np.nextafter(edge(self), side))
    assert_refused(make_pipeline(StandardScaler(), step, sgd()), 50 * X, AT_AN_EDGE)


def test_value_on_a_threshold_deep_in_a_tree():
    def on_the_last_split(self, x):
        node = np.flatnonzero(self.tree_.children_left > 0)[-1]
        reaches = self.decision_path(x).toarray()[:, node] == 1
        return reaches & (x[:, self.tree_.feature[node]] == self.tree_.threshold[node])

    tree = faulty(DecisionTreeRegressor, on_the_last_split)
    assert_refused(make_pipeline(StandardScaler(), tree), X, AT_AN_EDGE)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "kind, where",
    [
        ("a known category", lambda x: x == "rare"),
        ("unusual text", lambda x: x == ""),
        ("a missing value", pd.isna),
    ],
)
def test_categories(library, kind, where):
    data = library.DataFrame({"a": [*(len(Y) - 1) * ["usual"], "rare"]})
    step = faulty(OneHotEncoder, lambda self, x: where(x), handle_unknown="ignore")
    assert_refused(make_pipeline(step, sgd()), data, kind)


@pytest.mark.parametrize(
    "kind, part",
    [
        ("unusual text", "é"),
        ("unusual text", "  "),
        ("words of its vocabulary", "ROOIBOS"),
    ],
)
def test_text(kind, part):
    step = faulty(
        CountVectorizer, lambda self, x: np.array([part in text for text in x])
    )
    texts = [*(len(Y) - 1) * ["green tea"], "rooibos"]
    assert_refused(make_pipeline(step, sgd()), texts, kind)


def test_imputing_first_cures_a_step_that_skl2onnx_gets_wrong_on_nan():
    def pipeline(*steps):
        forest = RandomTreesEmbedding(
            3, max_depth=3, sparse_output=False, random_state=0
        )
        return make_pipeline(*steps, forest, sgd()).fit(X, Y)

    message = r"\(RandomTreesEmbedding\) .* missing value.* Put a SimpleImputer before"
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(pipeline(), X)
    assert_exports(pipeline(SimpleImputer()), X, np.where(X_NEW > 1, np.nan, X_NEW))


def test_float32_conversion_ahead_of_bins_is_refused():
    final = make_pipeline(KBinsDiscretizer(strategy="uniform"), sgd())
    model = StackingRegressor([("svr", SVR())], final, cv=2).fit(X, Y)
    message = r"\(KBinsDiscretizer\): .* step 'svr' \(SVR\), .* in float32"
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(model, X)


def test_rounding_in_float32_is_refused_until_the_input_is_standardised():
    data = 48.85 + 1e-4 * X
    with pytest.raises(ValueError, match=r"SVR answers differently.* standardise"):
        skort.to_onnx(SVR().fit(data, Y), data[:2])
    assert_exports(make_pipeline(StandardScaler(), SVR()).fit(data, Y), data[:2], data)


def test_column_that_a_step_gets_twice():
    twice = FunctionTransformer(lambda x: x[:, [0, 1, 0]])
    assert_exports(make_pipeline(twice, KBinsDiscretizer(), sgd()).fit(X, Y), X, X_NEW)
