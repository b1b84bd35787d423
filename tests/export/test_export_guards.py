"""Where `predict` refuses a row, the run fails at a node that names the column."""

import re
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from export_helpers import (
    BINARY,
    CLASSES,
    Y2,
    X,
    Y,
    assert_exports,
    assert_fails_at,
    graph,
    mlp,
    mlp_classifier,
    run,
    sgd,
)
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.multioutput import RegressorChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import SVR

import skort
from skort._export import step
from skort._graph import guards

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.usefixtures("one_thread"),
]

FRAME = pd.DataFrame(np.abs(X), columns=["age", "income", "debt (€)", "noise"])
FINITE = "finite_numbers"


def with_entry(data, column, value):
    rows = data[:5].copy()
    rows.loc[3, column] = value
    return rows


def boosting():
    return HistGradientBoostingRegressor(max_iter=2)


@pytest.mark.parametrize(
    "steps, value, rule",
    [
        ([StandardScaler(), mlp()], np.nan, FINITE),
        ([MinMaxScaler(clip=True), boosting()], np.inf, FINITE),
        ([KBinsDiscretizer(), sgd()], np.nan, FINITE),
        ([KBinsDiscretizer(), sgd()], -np.inf, FINITE),
        ([SimpleImputer(), mlp()], np.inf, FINITE),
        ([SimpleImputer(missing_values=-1), boosting()], np.nan, FINITE),
        ([StandardScaler(), PCA(), SVR()], np.nan, FINITE),
        ([RandomForestRegressor(2)], 1e39, FINITE),
        ([mlp(dtype="float32")], -1e39, FINITE),
        ([StandardScaler(), mlp()], 1.7e308, FINITE),
        ([FunctionTransformer(np.log), StandardScaler(), mlp()], -1, FINITE),
        ([PowerTransformer("box-cox"), boosting()], 0, "positive_numbers"),
        ([SelectKBest(f_regression, k=1), sgd()], np.nan, FINITE),
        ([StandardScaler(), graph()], np.nan, FINITE),
    ],
    ids=lambda x: re.sub(r"\(.*?\)+", "", str(x), flags=re.DOTALL),
)
def test_bad_number(steps, value, rule):
    model = make_pipeline(*steps).fit(FRAME, Y)
    exported = assert_exports(model, FRAME[:2], FRAME)
    rows = with_entry(FRAME, "debt (€)", value)
    assert_fails_at(f"{rule}/debt (€)", exported, model, rows)


def test_missing_value_is_not_approved():
    model = make_pipeline(StandardScaler(), mlp_classifier()).fit(X[:, :2], BINARY)
    exported = skort.to_onnx(model, X[:5, :2])
    assert_fails_at(f"{FINITE}/x1", exported, model, np.array([[3, 0], [3, np.nan]]))


def test_only_the_columns_that_predict_refuses_fail():
    columns = make_column_transformer(
        (SimpleImputer(), ["age"]), (StandardScaler(), ["income"])
    )
    model = make_pipeline(columns, mlp()).fit(FRAME, Y)
    rows = with_entry(FRAME, ["age", "noise"], np.nan)
    exported = assert_exports(model, FRAME[:1], rows)
    rows.loc[0, "income"] = np.nan
    assert_fails_at(f"{FINITE}/income", exported, model, rows)


def test_step_that_refuses_a_missing_value_in_some_of_its_columns():
    data = with_entry(FRAME, "age", np.nan)
    model = make_pipeline(MissingIndicator(), sgd()).fit(data, Y[:5])
    exported = assert_exports(model, data[:1], data)
    assert_fails_at(
        f"{FINITE}/noise", exported, model, with_entry(data, "noise", np.nan)
    )


def test_column_that_no_tree_splits_on_is_still_an_input():
    data = FRAME.assign(noise=0.0)
    exported = assert_exports(boosting().fit(data, Y), data)
    assert [x.name for x in exported.graph.input] == list(data)


def test_chain_refuses_what_its_members_take():
    model = RegressorChain(boosting()).fit(FRAME, Y2)
    rows = with_entry(FRAME, "age", np.nan)
    assert_fails_at(f"{FINITE}/age", skort.to_onnx(model, FRAME[:2]), model, rows)


def test_value_made_of_two_columns_names_both():
    ratio = FunctionTransformer(lambda x: (x["age"] / x["income"]).to_frame())
    model = make_pipeline(ratio, sgd()).fit(FRAME + 1, Y)
    rows = with_entry(FRAME, "income", 0)
    assert_fails_at(f"{FINITE}/age, income", skort.to_onnx(model, FRAME), model, rows)


def test_missing_category_that_the_encoder_hands_on():
    data = pd.DataFrame({"a": BINARY, "b": np.where(Y > 1, None, CLASSES)}, dtype="str")
    complete = data.dropna()
    encoder = OrdinalEncoder().fit(data)
    model = make_pipeline(encoder, sgd().fit(encoder.transform(complete), Y[Y <= 1]))
    assert_fails_at(f"{FINITE}/b", skort.to_onnx(model, complete), model, data)


@pytest.mark.parametrize("library", [pd, pl])
def test_missing_text(library):
    data = library.DataFrame({"title": CLASSES.tolist()})
    columns = make_column_transformer((TfidfVectorizer(), "title"))
    model = make_pipeline(columns, sgd()).fit(data, Y)
    rows = library.DataFrame({"title": ["low", None]})
    assert_fails_at("no_missing_values/title", skort.to_onnx(model, data), model, rows)


@pytest.mark.parametrize("code", [-1, 1000, 0.5])
def test_code_that_an_embedding_lacks(code):
    network = onnx.load(Path(__file__).parents[1] / "data/torch/embedding_dynamo.onnx")
    data = pd.DataFrame(np.c_[Y > 0, Y > 1, X], columns=["size", "town", *"abcd"])
    inputs = {"codes": [0, 1], "numbers": slice(2, 6)}
    model = skort.ORTGraphRegressor(network, inputs=inputs, max_iter=1, head="linear")
    exported = assert_exports(model.fit(data, Y), data[:2], data)
    assert_fails_at("valid_codes/town", exported, model, with_entry(data, "town", code))


def test_sum_that_overflows_refuses_nothing():
    model = sgd().fit(X, Y)
    model.coef_[:] = 1e-300
    assert_exports(model, X, np.full((3, 4), 1e308))


def test_columns_of_a_very_wide_matrix_share_nodes(monkeypatch):
    monkeypatch.setattr(guards, "_MAX_NODES", 2)
    exported = sgd().fit(X, Y).to_onnx()
    with pytest.raises(Exception, match=f"'{FINITE}/x2 to x3'"):
        run(exported, {"X": np.array([[0, 0, 0, np.nan]])})


def test_check_finds_an_export_that_answers_a_refused_row(monkeypatch):
    monkeypatch.setattr(step, "refuse_bad_values", lambda *arguments: None)
    model = make_pipeline(KBinsDiscretizer(), sgd()).fit(X, Y)
    message = r"\(KBinsDiscretizer\) answers a row with a missing value, .* refuses"
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(model, X[:2])


def test_subclass_with_a_rule_of_its_own_is_refused():
    class Strict(StandardScaler):
        def transform(self, X):
            if (np.asarray(X) < 0).any():
                raise ValueError("Amounts can't be negative.")
            return super().transform(X)

    model = make_pipeline(Strict(), sgd()).fit(FRAME, Y)
    with pytest.raises(ValueError, match=r"\(Strict\) answers .* can't be negative"):
        skort.to_onnx(model, FRAME)


def test_unknown_category_among_many():
    data = pd.DataFrame({"id": np.arange(len(Y))})
    model = make_pipeline(OneHotEncoder(), mlp()).fit(data, Y)
    exported = assert_exports(model, data[:1], data)
    assert_fails_at("known_categories/id", exported, model, data + 1)
