"""The examples and tables of docs/deployment.md are true."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export_helpers import X, Y, assert_portable, sgd
from numpy.testing import assert_allclose
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators

import skort

PAGE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text("utf-8")
SECTION = PAGE.partition("### What doesn't export")[2].partition("\n#")[0]
TABLE = re.findall(r"^\| (`.*) \| (.*) \|$", SECTION, re.MULTILINE)


def calls_in(side):
    return sorted({call for row in TABLE for call in re.findall("`(.*?)`", row[side])})


def fit(call):
    transformer = eval(call, {"np": np, **dict(all_estimators("transformer"))})
    data = np.abs(X)
    if "Imputer" in call or "Missing" in call:
        data[::7, 1] = np.nan
    return make_pipeline(transformer, sgd()).fit(data, Y), data


def test_examples_give_the_models_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall("```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, names)
    rows = pd.DataFrame({"area (m2)": [80.0, np.nan], "town": [np.nan, "Oslo"]})
    expected = names["model"].predict(rows)
    assert_allclose(names["answers"][:, 0], expected, rtol=1e-5)
    assert_allclose(names["restored"].predict(rows), expected)
    assert_allclose(names["plain"].predict(rows), expected, rtol=1e-5)


def test_table_is_found():
    assert "SplineTransformer()" in calls_in(0)
    assert "PolynomialFeatures()" in calls_in(1)


@pytest.mark.parametrize("call", calls_in(0))
def test_listed_transformer_does_not_export(call):
    kind = call.partition("(")[0]
    with pytest.raises(ValueError, match=rf"step '{kind.lower()}' \({kind}\)"):
        skort.to_onnx(*fit(call))


@pytest.mark.parametrize("call", calls_in(1))
def test_recommended_transformer_exports(call):
    assert_portable(skort.to_onnx(*fit(call)))
