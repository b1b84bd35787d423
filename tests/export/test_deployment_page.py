"""The examples of docs/deployment.md are true."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.experimental import enable_iterative_imputer  # noqa: F401

PAGE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text("utf-8")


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
