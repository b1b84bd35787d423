"""Data, small estimators and assertions for the tests of exports."""

import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from plain_serving import serve
from scipy import sparse
from sklearn.base import is_classifier

import skort

_rng = np.random.default_rng(0)
X = _rng.normal(size=(120, 4))
X_NEW = _rng.normal(size=(50, 4))
Y = X @ [1.0, -2.0, 0.5, 0.0] + 0.1 * _rng.normal(size=120)
Y2 = np.column_stack([Y, X[:, 3]])
BINARY = np.where(Y > 0, "yes", "no")
CLASSES = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]

_MLP = {"hidden_layer_sizes": (6,), "learning_rate_init": 0.05, "max_iter": 8}
_GRAPH = {"learning_rate_init": 0.05, "max_iter": 8, "random_state": 0}


def mlp(**params):
    return skort.ORTMLPRegressor(**_MLP, random_state=0, **params)


def mlp_classifier(**params):
    return skort.ORTMLPClassifier(**_MLP, random_state=0, **params)


def sgd(**params):
    return skort.ORTSGDRegressor(max_iter=5, random_state=0, **params)


def sgd_classifier(**params):
    return skort.ORTSGDClassifier(max_iter=5, random_state=0, **params)


def network(n_outputs, n_features=4):
    """Return a float32 ONNX model with one hidden layer."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        network (float[N, {n_features}] X) => (float[N, {n_outputs}] variable) {{
            z = MatMul(X, w1)
            label = Tanh(z)
            variable = MatMul(label, w2)
        }}""")
    rng = np.random.default_rng(0)
    for name, shape in {"w1": (n_features, 5), "w2": (5, n_outputs)}.items():
        values = rng.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def graph(n_outputs=1, **params):
    return skort.ORTGraphRegressor(network(n_outputs), **_GRAPH, **params)


def graph_classifier(n_outputs, **params):
    return skort.ORTGraphClassifier(network(n_outputs), **_GRAPH, **params)


def houses(seed=0):
    """Return a frame with every usual kind of column, most with missing values."""
    rng = np.random.default_rng(seed)

    def draw(values, dtype):
        picks = rng.integers(len(values), size=len(Y))
        return pd.Series([values[k] for k in picks], dtype=dtype)

    return pd.DataFrame(
        {
            "area (m²)": draw([35.5, 80.25, 120.0, 64.1, np.nan], "float64"),
            "rooms [n]": draw([1, 2, 3, 7], "int64"),
            "floor": draw([0, 1, 5, None], "Int64"),
            "has lift": draw([True, False], "bool"),
            "town": draw(["Oslo", "São Paulo", "", "None", np.nan], "str"),
            "label": draw(["a", "b", "c", np.nan], "category"),
            "heating": draw(["gas", "oil", np.nan], object),
            "sold": pd.date_range("2020-01-01", periods=len(Y)),
        }
    )


def plain_table(data):
    """Return the columns of an array or a frame as lists, with None if missing."""
    if isinstance(data, pl.DataFrame):
        return data.to_dict(as_series=False)
    frame = pd.DataFrame(data.toarray() if sparse.issparse(data) else data)
    return {
        key: [None if pd.isna(value) else value for value in column.tolist()]
        for key, column in frame.select_dtypes(exclude="datetime").items()
    }


def run(exported, feeds):
    """Check a model, and return its outputs by name."""
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds)))


def metadata(exported):
    return {entry.key: entry.value for entry in exported.metadata_props}


def assert_same_answers(outputs, model, data):
    """Check an export's outputs, by name, against all of the model's predictions."""
    predictions = model.predict(data)
    close = {"rtol": 1e-5, "atol": 1e-5}
    if not is_classifier(model):
        assert list(outputs) == ["variable"]
        expected = predictions.reshape(len(predictions), -1)
        assert outputs["variable"].shape == expected.shape
        assert_allclose(outputs["variable"], expected, **close)
        return
    assert outputs["label"].tolist() == predictions.tolist()
    assert type(outputs["label"].item(0)) is type(predictions.item(0))
    if hasattr(model, "predict_proba"):
        expected = model.predict_proba(data)
        expected = np.hstack(expected) if isinstance(expected, list) else expected
        assert_allclose(outputs["probabilities"], expected, **close)
    elif hasattr(model, "decision_function"):
        scores = model.decision_function(data).reshape(len(predictions), -1)
        assert_allclose(outputs["scores"][:, -scores.shape[1] :], scores, **close)


def assert_portable(exported):
    """Check that an export is valid, and old enough for onnxruntime 1.19.2."""
    onnx.checker.check_model(exported, full_check=True)
    assert exported.ir_version <= 10
    for opset in exported.opset_import:
        assert (
            opset.version <= {"": 21, "ai.onnx.ml": 4, "com.microsoft": 1}[opset.domain]
        )


def assert_fails_at(node, exported, model, data):
    """Check that `predict` refuses `data`, and that the run fails at this node."""
    with pytest.raises((AttributeError, ValueError)):
        model.predict(data)
    with pytest.raises(Exception, match=re.escape(f"Name:'{node}'")):
        serve(exported.SerializeToString(), plain_table(data))


def assert_exports(model, data, new_data=None):
    """Export with `data`, and check the result on `new_data`."""
    new_data = data if new_data is None else new_data
    exported = skort.to_onnx(model, data)
    assert_portable(exported)
    outputs = serve(exported.SerializeToString(), plain_table(new_data))
    assert_same_answers(outputs, model, new_data)
    return exported
