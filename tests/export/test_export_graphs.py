"""Pipelines that end in a network which PyTorch exported."""

from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from export_helpers import CLASSES, X, Y, assert_exports, assert_same_answers, run
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import skort

TORCH = Path(__file__).parents[1] / "data" / "torch"


def estimator_and_target(name, **params):
    model = onnx.load(TORCH / f"{name}.onnx")
    _, *sizes = model.graph.output[0].type.tensor_type.shape.dim
    width = sizes[0].dim_value if sizes else 1
    if width == 1:
        return skort.ORTGraphRegressor(model, max_iter=1, **params), Y
    labels = np.array(list("abcdefgh"))[np.arange(len(Y)) % width]
    return skort.ORTGraphClassifier(model, max_iter=1, **params), labels


@pytest.mark.parametrize(
    "name, n_features",
    [
        ("residual_dynamo", 6),
        ("residual_fixed_batch", 6),
        ("convolutional_legacy", 128),
        ("transformer_dynamo", 12),
    ],
)
def test_network_after_steps_that_skl2onnx_converts(name, n_features):
    data = np.random.default_rng(0).normal(size=(len(Y), n_features))
    estimator, y = estimator_and_target(name)
    steps = [StandardScaler(), *([PCA()] if n_features < len(Y) else [])]
    model = make_pipeline(*steps, estimator).fit(data, y)
    assert_exports(model, data[:50], data[50:])
    exported = skl2onnx.to_onnx(model, data[:1], target_opset=21)
    assert_same_answers(run(exported, {"X": data}), model, data)


def test_embedding_of_text_columns():
    data = pd.DataFrame(np.where(X > 2, np.nan, X), columns=list("abcd"))
    data = data.assign(size=CLASSES, town=np.where(Y > 0, "Oslo", "Lima"))
    columns = make_column_transformer(
        (OrdinalEncoder(), ["size", "town"]), remainder=SimpleImputer()
    )
    inputs = {"codes": [0, 1], "numbers": slice(2, 6)}
    estimator, y = estimator_and_target("embedding_dynamo", inputs=inputs)
    assert_exports(make_pipeline(columns, estimator).fit(data, y), data)


def test_opset_that_is_too_old_for_the_graph():
    data = np.random.default_rng(0).normal(size=(len(Y), 12))
    estimator, y = estimator_and_target("transformer_dynamo")
    with pytest.raises(ValueError, match=r"opset 13\. Pass target_opset=\d+ or more"):
        skl2onnx.to_onnx(estimator.fit(data, y), data[:1], target_opset=13)
