"""Exports of the steps that prepare a table, on every kind of column."""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from export_helpers import (
    CLASSES,
    X_NEW,
    X,
    Y,
    assert_exports,
    assert_same_answers,
    houses,
    metadata,
    plain_table,
    sgd,
    sgd_classifier,
)
from plain_serving import serve
from scipy import sparse
from sklearn.compose import (
    ColumnTransformer,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeRegressor

import skort

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories")

DISCRETE = ["rooms [n]", "has lift", "town", "label", "heating"]
PICKS = np.random.default_rng(0).choice(4, size=len(Y), p=[0.5, 0.3, 0.15, 0.05])


def fit(data, *steps):
    return make_pipeline(*steps, sgd()).fit(data, Y)


def column_of(values):
    return [values[k] for k in PICKS]


COLUMNS = {
    "object with NaN": lambda v: pd.Series([*v, np.nan], dtype=object),
    "object with None": lambda v: pd.Series([*v, None], dtype=object),
    "category": lambda v: pd.Series([*v, None], dtype="category"),
    "inferred": lambda v: pd.Series([*v, None]),
    "polars": lambda v: pl.Series([*v, None]),
}


def frame_with_missing_values(kind, values):
    series = COLUMNS[kind](values)
    picks = np.minimum(np.array([0, 3, 1, 2])[PICKS], len(values))
    if kind == "polars":
        return pl.DataFrame({"a b": series[picks]})
    return pd.DataFrame({"a b": series.iloc[picks].reset_index(drop=True)})


@pytest.mark.parametrize(
    "kind, missing",
    [
        *product(COLUMNS, ["no imputer", np.nan, pd.NA]),
        *product(["object with None", "polars"], [None, "None"]),
    ],
    ids=str,
)
def test_missing_values_in_text(kind, missing):
    data = frame_with_missing_values(kind, ["x", "None", ""])
    steps = [OneHotEncoder()]
    if str(missing) != "no imputer":
        steps.insert(0, SimpleImputer(missing_values=missing, strategy="constant"))
    assert_exports(fit(data, *steps), data)


@pytest.mark.parametrize("values", [[3, 10, -1], [0.1, 2.5, 1e-50], [True, False]])
@pytest.mark.parametrize("kind", COLUMNS)
def test_missing_values_in_numbers(kind, values):
    data = frame_with_missing_values(kind, values)
    assert_exports(fit(data, OneHotEncoder()), data)
    assert_exports(fit(data, SimpleImputer(add_indicator=True)), data)


@pytest.mark.parametrize(
    "dtype", ["string", "string[pyarrow]", "large_string[pyarrow]"]
)
def test_text_whose_missing_values_are_pandas_na(dtype):
    data = pd.DataFrame({"a": column_of(["x", None, "y", "z"])}, dtype=dtype)
    imputer = SimpleImputer(missing_values=pd.NA, strategy="most_frequent")
    assert_exports(fit(data, imputer, OneHotEncoder()), data)


@pytest.mark.parametrize("kind", ["object with NaN", "inferred", "polars"])
def test_missing_values_are_handled_though_X_has_none(kind):
    data = frame_with_missing_values(kind, ["x", "y", "z"])
    complete = data.drop_nulls() if kind == "polars" else data.dropna()
    model = fit(data, SimpleImputer(strategy="constant"), OneHotEncoder())
    assert_exports(model, complete, data)


def test_text_that_spells_nan_is_not_missing():
    data = frame_with_missing_values("inferred", ["nan", "<nan>", "x"])
    exported = assert_exports(fit(data, OneHotEncoder()), data)
    assert json.loads(metadata(exported)["inputs"])[0]["missing"] == "<<nan>>"


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        OneHotEncoder(handle_unknown="ignore", drop="first", dtype=np.float32),
        OneHotEncoder(handle_unknown="ignore", drop="if_binary", min_frequency=30),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        OneHotEncoder(handle_unknown="warn", max_categories=3, drop="first"),
        OneHotEncoder(handle_unknown="ignore", max_categories=1),
        OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=-1,
            encoded_missing_value=-2,
            max_categories=3,
        ),
        TargetEncoder(),
    ],
    ids=repr,
)
def test_encoders_on_known_and_unknown_categories(encoder):
    data, new_data = houses(0)[DISCRETE], houses(1)[DISCRETE]
    new_data.loc[:9, ["rooms [n]", "town"]] = [99, "Atlantis"]
    assert_exports(fit(data, encoder), data, new_data)


def test_target_encoder_with_three_classes():
    data = houses()[DISCRETE]
    model = make_pipeline(TargetEncoder(), skort.ORTSGDClassifier(random_state=0))
    assert_exports(model.fit(data, CLASSES), data)


@pytest.mark.parametrize("column, unknown", [("town", "Atlantis"), ("rooms [n]", 99)])
def test_unknown_category_fails_as_in_scikit_learn(column, unknown):
    data = houses()[[column]]
    exported = skort.to_onnx(fit(data, OneHotEncoder()), data)
    with pytest.raises(Exception, match=re.escape(f"known_categories/{column}")):
        serve(exported.SerializeToString(), {column: [unknown]})


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(
    "params",
    [
        {"strategy": "median", "add_indicator": True},
        {"keep_empty_features": True},
        {"strategy": "constant", "fill_value": -3, "keep_empty_features": True},
        {"missing_values": -1.0, "add_indicator": True},
    ],
    ids=str,
)
def test_imputer_on_numbers(params):
    missing = params.get("missing_values", np.nan)
    data, new_data = np.where(X > 1, missing, X), np.where(X_NEW > 1, missing, X_NEW)
    data[:, 1] = missing
    assert_exports(fit(data, SimpleImputer(**params)), data, new_data)


def test_imputer_keeps_float64_precision():
    data = 1e9 + np.where(X > 1, np.nan, X)
    assert_exports(fit(data, SimpleImputer(), StandardScaler()), data)


@pytest.mark.parametrize("strategy", ["most_frequent", "constant"])
@pytest.mark.parametrize("as_array", [False, True])
def test_one_imputer_for_text_integers_and_bools(strategy, as_array):
    data = houses()[DISCRETE]
    data = data.to_numpy(dtype=object) if as_array else data
    imputer = SimpleImputer(strategy=strategy, add_indicator=True)
    assert_exports(fit(data, imputer, OneHotEncoder()), data)


@pytest.mark.parametrize(
    "key",
    [
        ["c", "a"],
        [-1, 0],
        slice("b", "c"),
        slice(1, None, 2),
        np.array([True, False, False, True]),
        pd.Index(["d"]),
        make_column_selector("[bd]"),
        [],
    ],
    ids=lambda key: type(key).__name__,
)
def test_ways_to_select_columns(key):
    data = pd.DataFrame(X, columns=list("abcd"))
    columns = ColumnTransformer(
        [("scale", StandardScaler(), key), ("unused", "drop", ["a"])],
        remainder="passthrough",
        transformer_weights={"scale": 0.5},
    )
    assert_exports(fit(data, columns), data[list("dcab")])


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_steps_that_pass_frames_to_each_other(output):
    data = houses()[["area (m²)", "town"]]
    fill = make_column_transformer(
        (SimpleImputer(strategy="constant"), ["town"]),
        (SimpleImputer(), ["area (m²)"]),
        verbose_feature_names_out=False,
    ).set_output(transform=output)
    encode = make_column_transformer(
        (OneHotEncoder(), ["town"]), remainder=StandardScaler()
    )
    assert_exports(fit(data, fill, encode), data)


def test_feature_union():
    union = FeatureUnion(
        [
            ("pca", PCA(2)),
            ("size", FunctionTransformer(np.abs)),
            ("same", "passthrough"),
            ("unused", "drop"),
        ],
        transformer_weights={"pca": 0.5},
    )
    assert_exports(fit(X, union), X, X_NEW)


@pytest.mark.parametrize(
    "function", [np.abs, np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.square]
)
def test_numpy_functions(function):
    data = np.abs(X) / 2 + 0.1
    assert_exports(fit(data, FunctionTransformer(function)), data)


@pytest.mark.parametrize(
    "convert",
    [
        sparse.coo_array,
        sparse.csr_matrix,
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.int32),
        lambda x: x.astype(object),
        lambda x: x > 0,
    ],
)
def test_forms_of_an_array(convert):
    data = convert(X)
    assert_exports(sgd().fit(data, Y), data)


def test_polars_frame():
    data = pl.from_pandas(houses()).drop("sold")
    fill = SimpleImputer(missing_values=None, strategy="most_frequent")
    columns = make_column_transformer(
        (make_pipeline(fill, OneHotEncoder()), ["town", "label", "has lift"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["area (m²)", "floor"]),
    )
    assert_exports(fit(data, columns), data)


def test_metadata_describes_the_columns_that_are_used():
    data = houses().astype({"area (m²)": np.float32})
    columns = make_column_transformer(
        (OneHotEncoder(), ["label", "has lift"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["area (m²)"]),
    )
    exported = skort.to_onnx(fit(data, columns), data)
    assert metadata(exported)["skort_version"] == skort.__version__
    entries = json.loads(metadata(exported)["inputs"])
    assert list(entries[1]) == ["name", "columns", "dtype", "missing", "levels"]
    assert [list(entry.values()) for entry in entries] == [
        ["area (m²)", ["area (m²)"], "float32", None],
        ["has lift", ["has lift"], "float64", None, [False, True]],
        ["label_", ["label"], "str", "nan", ["a", "b", "c"]],
    ]
    assert [x.name for x in exported.graph.input] == [e["name"] for e in entries]
    outputs = serve(exported.SerializeToString(), plain_table(data[:0]))
    assert outputs["variable"].shape == (0, 1)


def test_metadata_has_levels_ranges_and_classes():
    data = houses()[["town", "area (m²)", "rooms [n]"]]
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), [0]),
        (make_pipeline(SimpleImputer(), MinMaxScaler()), [1]),
        (make_pipeline(StandardScaler(), MinMaxScaler()), [2]),
    )
    model = make_pipeline(columns, sgd_classifier()).fit(data, CLASSES)
    described = metadata(skort.to_onnx(model, data[:1]))
    town, area, rooms = json.loads(described["inputs"])
    assert town["levels"] == ["", "None", "Oslo", "São Paulo"]
    assert area["range"] == [35.5, 120]
    assert "range" not in rooms  # that scaler's is in other units
    assert json.loads(described["classes"]) == ["low", "mid", "top"]


def test_metadata_of_a_matrix_lists_each_fact_by_column():
    data = np.c_[PICKS, Y]
    columns = make_column_transformer((OneHotEncoder(), [0]), (MinMaxScaler(), [1]))
    (entry,) = json.loads(metadata(skort.to_onnx(fit(data, columns), data))["inputs"])
    assert entry["levels"] == [[0, 1, 2, 3], None]
    assert entry["range"] == [None, [Y.min(), Y.max()]]


@pytest.mark.parametrize(
    "column, levels",
    [
        (pd.cut(Y, [-9, 0, 9]), ["(-9, 0]", "(0, 9]"]),
        (pd.cut(Y, [-9, 0, 5]), ["(-9.0, 0.0]", "(0.0, 5.0]"]),
        (pd.Series(column_of([b"a", "é".encode(), b"a", b"a"])), ["a", "é"]),
        (pl.Series(column_of([b"a", b"b", b"a", b"a"])), ["a", "b"]),
    ],
    ids=["intervals", "intervals and NaN", "bytes", "polars bytes"],
)
def test_other_categories_are_fed_as_text(column, levels):
    data = (pl if isinstance(column, pl.Series) else pd).DataFrame({"a": column})
    model = fit(data, OneHotEncoder(handle_unknown="ignore"))
    exported = skort.to_onnx(model, data[:3])
    assert json.loads(metadata(exported)["inputs"])[0]["levels"] == levels
    texts = [
        x.decode() if isinstance(x, bytes) else None if pd.isna(x) else str(x)
        for x in column
    ]
    assert_same_answers(serve(exported.SerializeToString(), {"a": texts}), model, data)


def test_column_of_mixed_types_that_a_function_makes_text():
    data = pd.DataFrame({"a": column_of([1, 2.5, "3+", "none"])})
    model = fit(data, FunctionTransformer(lambda x: x.astype(str)), OneHotEncoder())
    exported = skort.to_onnx(model, data).SerializeToString()
    assert_same_answers(serve(exported, {"a": list(map(str, data["a"]))}), model, data)


@pytest.mark.parametrize("rows", [slice(1), slice(None)], ids=["in fit", "in X"])
@pytest.mark.parametrize("is_document", [False, True])
def test_lone_surrogate_names_its_column(is_document, rows):
    data = pd.DataFrame({"a": "x", "b": 60 * ["tea", "caf\udce9"]}, dtype=object)
    words = make_column_transformer((CountVectorizer(token_pattern=r"\S+"), "b"))
    model = fit(data, words if is_document else OneHotEncoder())
    with pytest.raises(ValueError, match=r"column 'b' holds .* not valid Unicode"):
        skort.to_onnx(model, data[rows])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "step",
    [Binarizer(), MaxAbsScaler(clip=True), *map(Normalizer, ["l1", "l2", "max"])],
    ids=repr,
)
def test_scalers_on_zero_negative_and_large_values_that_the_sample_lacks(step, dtype):
    sample = np.abs(X).astype(dtype)
    unseen = np.vstack([10 * X_NEW, np.zeros(4)]).astype(dtype)
    assert_exports(fit(sample, step), sample, unseen)


@pytest.mark.parametrize("step", [MaxAbsScaler(clip=True), PowerTransformer()], ids=str)
def test_scalers_hand_on_missing_values_that_the_sample_lacks(step):
    model = fit(X, step, SimpleImputer(strategy="constant", fill_value=5))
    assert_exports(model, X, np.where(X_NEW > 1, np.nan, X_NEW))


def test_steps_that_work_in_place_leave_X_alone():
    data = np.where(X > 1, np.nan, 3 * X)
    model = fit(data.copy(), SimpleImputer(copy=False), StandardScaler(copy=False))
    before = data.copy()
    assert_exports(model, data, data.copy())
    assert np.array_equal(data, before, equal_nan=True)


def test_columns_named_by_numbers_are_listed_by_name():
    frame = pd.DataFrame(X, columns=[3, 2, 1, 0])
    assert_exports(fit(frame), frame)


def test_a_tree_that_splits_off_missing_values_exports():
    data = np.where(Y[:, None] > 1, np.nan, X[:, :1])
    tree = DecisionTreeRegressor(max_depth=2).fit(data, Y)
    assert_exports(tree, X[:, :1])
    assert np.isinf(tree.tree_.threshold[0])
