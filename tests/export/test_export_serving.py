"""Exports on a server: behind MLflow, and given an empty batch."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import plain_serving
import pytest
from awkward_rows import training_rows
from export_helpers import X, Y, assert_same_answers, mlp, mlp_classifier, plain_table
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    KBinsDiscretizer,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    SplineTransformer,
)

import skort

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE = training_rows(np.random.default_rng(0), len(Y))


def table_model(model, y):
    columns = make_column_transformer(
        (SimpleImputer(), ["size", "visits"]),
        (OneHotEncoder(), ["town"]),
        (TfidfVectorizer(), "note"),
    )
    return make_pipeline(columns, model).fit(TABLE, y)


@pytest.fixture
def behind_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.chdir(tmp_path)
    import mlflow.onnx

    def load(exported):
        mlflow.onnx.save_model(exported, "model", pip_requirements=[])
        return mlflow.pyfunc.load_model("model")

    return load


def as_mlflow_needs(rows):
    types = {"visits": float, "town": object, "note": object}
    return rows.fillna({"town": "nan"}).astype(types)


def test_mlflow_serves_a_frame(behind_mlflow):
    model = table_model(mlp(), Y)
    served = behind_mlflow(skort.to_onnx(model, TABLE[:3], flat_inputs=True))
    answers = served.predict(as_mlflow_needs(TABLE))
    assert_allclose(answers["variable"], model.predict(TABLE))


def test_mlflow_serves_a_classifier_from_a_dict(behind_mlflow):
    model = table_model(mlp_classifier(), np.where(Y > 0, "yes", "no"))
    served = behind_mlflow(skort.to_onnx(model, TABLE[:3], flat_inputs=True))
    rows = as_mlflow_needs(TABLE)[["size", "visits", "town", "note"]]
    answers = served.predict({name: rows[name].to_numpy() for name in rows})
    assert_same_answers(answers, model, TABLE)


def test_mlflow_serves_a_single_column_as_a_matrix(behind_mlflow):
    rows = TABLE[["weight"]]
    model = mlp().fit(rows, Y)
    answers = behind_mlflow(skort.to_onnx(model, rows)).predict(rows)
    assert_allclose(answers["variable"], model.predict(rows))


def test_array_of_numbers_stays_a_matrix():
    (only,) = skort.to_onnx(mlp().fit(X, Y), X, flat_inputs=True).graph.input
    assert [size.dim_value for size in only.type.tensor_type.shape.dim] == [0, 4]


def pairwise_products():
    """Return a network with an operator that divides by the number of rows."""
    return onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        network (float[N, 4] X) => (float[N, 1] y)
        <float[4, 1] w = {1, 2, 3, 4}, int64[3] shape = {-1, 2, 2}> {
            pairs = Reshape(X, shape)
            products = Einsum <equation = "bij,bkj->bik"> (pairs, pairs)
            flat = Flatten(products)
            y = MatMul(flat, w)
        }""")


def test_empty_batch_gives_empty_outputs(tmp_path):
    steps = make_union(
        KBinsDiscretizer(encode="onehot-dense"),
        Normalizer("max"),
        PCA(),
        PolynomialFeatures(),
        QuantileTransformer(),
        SplineTransformer(),
    )
    members = [
        CalibratedClassifierCV(LogisticRegression(), method="isotonic", cv=2),
        GradientBoostingClassifier(n_estimators=2),
        KNeighborsClassifier(),
        RandomForestClassifier(2),
    ]
    vote = VotingClassifier([*zip("abcd", members)], voting="soft")
    graph = skort.ORTGraphRegressor(pairwise_products(), max_iter=1)
    cases = {
        "graph": (graph.fit(X, Y), X),
        "numbers": (make_pipeline(KNNImputer(), steps, vote).fit(X, Y // 9), X),
        "table": (table_model(mlp_classifier(), Y > 0), TABLE),
    }
    for name, (model, data) in cases.items():
        onnx.save(skort.to_onnx(model, data), tmp_path / f"{name}.onnx")
        (tmp_path / f"{name}.table").write_bytes(pickle.dumps(plain_table(data[:0])))
    server = plain_serving.__file__
    subprocess.run([sys.executable, server, tmp_path], check=True)
    shapes = {
        name: [x.shape for x in pickle.loads(path.read_bytes()).values()]
        for name in cases
        for path in [tmp_path / f"{name}.outputs"]
    }
    assert shapes == {
        "graph": [(0, 1)],
        "numbers": [(0,), (0, 2)],
        "table": [(0,), (0, 2)],
    }
