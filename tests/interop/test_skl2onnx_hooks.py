"""skl2onnx.to_onnx on skort's estimators, with nothing registered."""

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
    assert_same_answers,
    graph,
    graph_classifier,
    mlp,
    mlp_classifier,
    run,
    sgd,
    sgd_classifier,
)
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skort


class Subclass(skort.ORTSGDRegressor):
    pass


CASES = {
    "mlp, two targets": (mlp(), Y2),
    "mlp, poisson": (mlp(loss="poisson"), np.abs(Y)),
    "sgd": (sgd(), Y),
    "gelu, scaled target": (mlp(activation="gelu", scale_target=True), Y2),
    "leaky, dropout": (mlp_classifier(activation="leaky_relu", dropout=0.5), CLASSES),
    "modified huber": (sgd_classifier(loss="modified_huber"), CLASSES),
    "graph pipeline": (make_pipeline(StandardScaler(), graph(2)), Y2),
    "graph classifier": (make_pipeline(StandardScaler(), graph_classifier(2)), BINARY),
    "subclass": (Subclass(), Y),
    "text labels": (mlp_classifier(), CLASSES),
    "bool labels": (mlp_classifier(), Y > 0),
    "two labels": (mlp_classifier(), (Y2 > 0).astype(int)),
    "big labels": (sgd_classifier(loss="log_loss"), (Y > 0) * 2**40),
    "scores": (sgd_classifier(), BINARY),
    "pipeline": (make_pipeline(StandardScaler(), PCA(3), mlp()), Y),
    "classifier pipeline": (make_pipeline(StandardScaler(), mlp_classifier()), BINARY),
}


@pytest.mark.parametrize("fit_dtype, dtype", [("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("name", CASES)
def test_conversion_follows_the_type_of_its_input(name, fit_dtype, dtype):
    model, y = CASES[name]
    model.fit(X.astype(fit_dtype), y)
    data = X_NEW.astype(dtype)
    outputs = run(skl2onnx.to_onnx(model, data[:1]), {"X": data})
    assert_same_answers(outputs, model, data)
    assert list(outputs.values())[-1].dtype == dtype


@pytest.mark.parametrize("opset", [16, 21])
@pytest.mark.parametrize("name", CASES)
def test_target_opset(name, opset):
    model, y = CASES[name]
    exported = skl2onnx.to_onnx(model.fit(X, y), X[:1], target_opset=opset)
    assert {o.domain: o.version for o in exported.opset_import}[""] == opset
    assert_same_answers(run(exported, {"X": X_NEW}), model, X_NEW)


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("key", [None, id, type])
def test_zipmap_option(key, in_pipeline):
    classifier = mlp_classifier()
    model = make_pipeline(StandardScaler(), classifier) if in_pipeline else classifier
    options = {"zipmap": False} if key is None else {key(classifier): {"zipmap": False}}
    exported = skl2onnx.to_onnx(model.fit(X, CLASSES), X[:1], options=options)
    assert_same_answers(run(exported, {"X": X_NEW}), model, X_NEW)


def test_options_of_other_steps():
    model = make_pipeline(StandardScaler(), mlp_classifier()).fit(X, CLASSES)
    exported = skl2onnx.to_onnx(model, X[:1], options={StandardScaler: {"div": "div"}})
    assert_same_answers(run(exported, {"X": X_NEW}), model, X_NEW)


def test_option_that_would_change_the_answers_is_refused():
    model = mlp_classifier().fit(X, CLASSES)
    with pytest.raises(ValueError, match="does not support the skl2onnx option 'nocl'"):
        skl2onnx.to_onnx(model, X[:1], options={"nocl": True})


@pytest.mark.parametrize("encode", [False, True])
def test_frame_feeds_an_input_per_column(encode):
    data = pd.DataFrame({"a": X[:, 0].astype(np.float32), "n": np.arange(len(X)) % 3})
    columns = make_column_transformer(
        (OneHotEncoder(), ["n"]), (StandardScaler(), ["a"])
    )
    model = (make_pipeline(columns, mlp()) if encode else mlp()).fit(data, Y)
    feeds = {name: data[[name]].to_numpy() for name in data}
    assert_same_answers(run(skl2onnx.to_onnx(model, data[:1]), feeds), model, data)


def test_bad_input():
    with pytest.raises(NotFittedError):
        skl2onnx.to_onnx(sgd(), X[:1])
    with pytest.raises(ValueError, match="X has 2 features, but ORTSGDRegressor"):
        skl2onnx.to_onnx(sgd().fit(X, Y), X[:1, :2])
    with pytest.raises(ValueError, match="takes numbers, but its input 'X' is text"):
        skl2onnx.to_onnx(sgd().fit(X, Y), X[:1].astype(str).astype(object))


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="order that ORTSGDRegressor had in fit"):
        skl2onnx.to_onnx(sgd().fit(frame, Y), frame[list("dcba")])
