"""An estimator's own `to_onnx`."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from export_helpers import (
    BINARY,
    CLASSES,
    X_NEW,
    Y2,
    X,
    Y,
    assert_exports,
    assert_portable,
    assert_same_answers,
    graph,
    metadata,
    mlp,
    mlp_classifier,
    run,
    sgd,
    sgd_classifier,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.ensemble import BaggingClassifier

import skort

INDEX = np.unique(CLASSES, return_inverse=True)[1]
ACTIVATIONS = ("identity", "logistic", "tanh", "relu", "gelu", "silu", "leaky_relu")
CASES = {
    **{name: (mlp(activation=name), Y) for name in ACTIVATIONS},
    "two targets": (mlp(), Y2),
    "poisson": (mlp(loss="poisson"), np.abs(Y2)),
    "scaled target": (mlp(scale_target=True), 100 + 5 * Y2),
    "dropout": (mlp(dropout=0.5), Y),
    "custom loss": (mlp(loss=lambda y, raw: (y - raw) ** 2), Y),
    "two classes": (mlp_classifier(dropout=0.5), BINARY),
    "three classes": (mlp_classifier(), CLASSES),
    "one class": (mlp_classifier(), np.full(len(Y), "only")),
    "two labels": (mlp_classifier(), (Y2 > 0).astype(int)),
    "linear": (sgd(average=True), Y),
    **{
        f"{loss}, {len(set(y))} classes": (sgd_classifier(loss=loss, alpha=0.1), y)
        for loss in ("hinge", "log_loss", "modified_huber")
        for y in (BINARY, CLASSES)
    },
}
LABELS = {
    "bool": Y > 0,
    "int8": (INDEX - 1).astype(np.int8),
    "above 2**53": 2**62 + INDEX,
    "uint64": np.uint64(2**63) + INDEX.astype(np.uint64),
    "float": INDEX * 2.0,
    "text": np.array(["", "naïve", "日本"])[INDEX],
    "objects": CLASSES.astype(object),
    "category": pd.Series(CLASSES, dtype="category"),
}


@pytest.mark.parametrize("fit_dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_export_answers_as_the_model_in_each_type(name, fit_dtype):
    model, y = CASES[name]
    model = clone(model).fit(X.astype(fit_dtype), y)
    for asked in (None, "float32", np.float64):
        exported, data = model.to_onnx(asked), X_NEW.astype(asked or fit_dtype)
        assert_portable(exported)
        assert {node.domain for node in exported.graph.node} == {""}
        outputs = run(exported, {"X": data})
        assert_same_answers(outputs, model, data)
        assert list(outputs.values())[-1].dtype == data.dtype


@pytest.mark.parametrize("make", [mlp_classifier, sgd_classifier])
@pytest.mark.parametrize("name", LABELS)
def test_labels_keep_their_type_and_value(name, make):
    model = make().fit(X, LABELS[name])
    outputs = run(model.to_onnx(), {"X": X_NEW})
    assert_same_answers(outputs, model, X_NEW)
    assert set(outputs["label"].tolist()) == set(LABELS[name].tolist())
    assert_exports(BaggingClassifier(model, 2, random_state=0).fit(X, LABELS[name]), X)


def test_labels_that_onnx_has_no_type_for():
    dates = np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]")[INDEX]
    with pytest.raises(ValueError, match=r"labels of type datetime64.* text"):
        mlp_classifier().fit(X, dates).to_onnx()


@pytest.mark.parametrize("n_rows", [0, 1, 7])
def test_any_number_of_rows(n_rows):
    feeds = {"X": X[:n_rows]}
    assert run(mlp().fit(X, Y2).to_onnx(), feeds)["variable"].shape == (n_rows, 2)
    outputs = run(mlp_classifier().fit(X, BINARY).to_onnx(), feeds)
    assert outputs["label"].shape == (n_rows,)
    assert outputs["probabilities"].shape == (n_rows, 2)


def test_dropout_is_off():
    model = mlp(dropout=0.5).fit(X, Y)
    (w1, w2), (b1, b2) = model.coefs_, model.intercepts_
    expected = np.maximum(X @ w1 + b1, 0) @ w2 + b2
    assert_allclose(run(model.to_onnx(), {"X": X})["variable"], expected)


def test_edited_and_sparsified_weights():
    model = sgd().fit(X, Y)
    model.coef_[:], model.intercept_ = [1, 0, 0, 2], 3
    outputs = run(model.sparsify().to_onnx(), {"X": X})
    assert_allclose(outputs["variable"][:, 0], X @ [1, 0, 0, 2] + 3)


def test_metadata():
    assert metadata(sgd().fit(X, Y).to_onnx()) == {"skort_version": skort.__version__}
    names = ["area (m²)", "a, b", '"c"', "d"]
    exported = sgd().fit(pd.DataFrame(X, columns=names), Y).to_onnx()
    assert json.loads(metadata(exported)["feature_names"]) == names
    exported = mlp_classifier().fit(X, CLASSES).to_onnx()
    assert json.loads(metadata(exported)["classes"]) == ["low", "mid", "top"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("make", [mlp_classifier, sgd_classifier])
@pytest.mark.parametrize("by_skl2onnx", [False, True])
def test_what_predict_refuses_fails_at_its_column(by_skl2onnx, make, value):
    model = make().fit(pd.DataFrame(X, columns=list("abcd")), BINARY)
    exported = skl2onnx.to_onnx(model, X[:1]) if by_skl2onnx else model.to_onnx()
    with pytest.raises(Exception, match="finite_numbers/c'"):
        run(exported, {"X": np.array([[1, 2, 3, 4], [1, 2, value, 4]])})


def on_timestamps():
    model = sgd_classifier().fit(X, BINARY)
    model.intercept_ -= 1.7e9 * model.coef_[0, 0]
    return model


@pytest.mark.parametrize(
    "fit", [lambda: mlp(scale_target=True).fit(X, 1.7e9 + 60 * Y), on_timestamps]
)
def test_float32_is_refused_where_it_would_round_the_answers_away(fit):
    model = fit()
    with pytest.raises(ValueError, match=r"float32 is too coarse .* in float64"):
        model.to_onnx("float32")
    assert_same_answers(run(model.to_onnx(), {"X": X}), model, X)


def test_label_that_is_not_unicode():
    labels = np.array(["a", "caf\udce9"], object)[(Y > 0).astype(int)]
    with pytest.raises(ValueError, match=r"The label .* is not valid Unicode"):
        sgd_classifier().fit(X, labels).to_onnx()


@pytest.mark.parametrize("dtype", ["float16", int, "text"])
def test_bad_dtype(dtype):
    with pytest.raises(ValueError, match="dtype must be 'float32' or 'float64'"):
        sgd().fit(X, Y).to_onnx(dtype)


class Narrow(skort.ORTMLPRegressor):
    """Has a parameter of its own, and fixes most of its parent's."""

    def __init__(self, width=3, max_iter=2):
        super().__init__(max_iter=max_iter, random_state=0)
        self.width = width

    def fit(self, X, y):
        self.hidden_layer_sizes = (self.width,)
        return super().fit(X, y)


def test_subclass_clones_fits_pickles_and_exports():
    model = pickle.loads(pickle.dumps(clone(Narrow(5)).fit(X, Y)))
    assert (type(model), model.coefs_[0].shape) == (Narrow, (4, 5))
    assert_same_answers(run(model.to_onnx(), {"X": X}), model, X)
    assert_exports(model, X)
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))


@pytest.mark.parametrize(
    "model, y", [(mlp(), Y2), (sgd_classifier(), CLASSES), (graph(), Y)]
)
def test_predict_from_many_threads(model, y):
    model.fit(X, y)
    parts = [X[k : 3 * k + 1].astype("fd"[k % 2]) for k in range(40)] * 5
    parts.insert(7, np.tile(X, (500, 1)))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.predict, parts))
    for result, part in zip(results, parts):
        assert_array_equal(result, model.predict(part))
