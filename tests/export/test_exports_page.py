"""The tables of docs/exports.md are true. Random models test most of what exports."""

import re

import numpy as np
import pytest
from awkward_rows import SENTENCES
from export_helpers import BINARY, X_NEW, X, Y, assert_exports, sgd
from manual_tables import EXPORTS, REFUSED, REMEDIES, build
from sklearn.base import is_regressor
from sklearn.pipeline import make_pipeline

import skort

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.usefixtures("one_thread"),
]


def fit(call):
    step = build(call, sgd())
    data = np.c_[np.arange(len(X)) % 3, np.abs(X)]
    if "Vectorizer" in call:
        data = np.resize(SENTENCES, len(Y)).astype(object)
    elif "Imputer" in call:
        data = np.where(X > 1, np.nan, X)
    model = step if is_regressor(step) else make_pipeline(step, sgd())
    return model.fit(data, Y), data


def test_tables_are_found():
    assert "SplineTransformer()" in EXPORTS["new columns"]
    assert "IterativeImputer()" in REFUSED
    assert "KNNImputer()" in REMEDIES


@pytest.mark.parametrize("call", EXPORTS["regressors"] + EXPORTS["classifiers"])
def test_listed_model_exports(call):
    model = build(call)
    model.fit(X, Y if is_regressor(model) else BINARY)
    assert_exports(model, X[:2], X_NEW)


@pytest.mark.parametrize("call", REFUSED)
def test_listed_step_is_refused_by_name(call):
    kind = re.escape(call.partition("(")[0])
    with pytest.raises(
        ValueError, match=rf"^(Cannot export|The export of) [^:]*{kind}"
    ):
        skort.to_onnx(*fit(call))


@pytest.mark.parametrize("call", REMEDIES)
def test_remedy_exports(call):
    model, data = fit(call)
    assert_exports(model, data[:5], data)
