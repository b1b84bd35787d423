"""The examples of docs/deployment.md are true."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from export_helpers import CLASSES, X, Y, mlp, mlp_classifier, sgd
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.impute import KNNImputer
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skort

PAGE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text("utf-8")
EXAMPLES = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)
(SERVER,) = (code for code in EXAMPLES if "import onnxruntime" in code)


def test_examples_give_the_models_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    names = {}
    for code in EXAMPLES:
        exec(code, names)
    rows = pd.DataFrame({"area (m2)": [80.0, np.nan], "town": [np.nan, "Oslo"]})
    expected = names["model"].predict(rows)
    assert_allclose([x["variable"][0] for x in names["answers"]], expected, rtol=1e-5)
    assert_allclose(names["restored"].predict(rows), expected)
    assert_allclose(names["plain"].predict(rows), expected, rtol=1e-5)


DAYS = pd.Timestamp("2024-03-01") + pd.to_timedelta(20 * np.abs(Y), "D").round("h")
LOANS = pd.DataFrame(
    {
        "amount": X[:, 0],
        "owner": X[:, 1] > 0,
        "insured": np.where(Y > 0, "yes", "no"),
        "day": DAYS.strftime("%Y-%m-%d"),
        "signed": DAYS.tz_localize("UTC").tz_convert("Europe/Oslo"),
        "paid": DAYS.strftime("%Y-%m-%dT%H:%M:%S+09:00"),
    }
)
ROW = {
    "amount": 1,
    "owner": True,
    "insured": "yes",
    "day": "2024-04-02",
    "signed": "2024-04-02T23:30:00Z",
    "paid": "2024-03-09T04:00:00-05:00",
}
#: Changes to that row, which `predict` takes.
ANSWERED = {
    "tabular": [
        {},
        {"insured": True, "owner": False},
        {"insured": "NO "},
        {"insured": "maybe", "signed": "2024-03-09T01:00:00+03:00"},
        dict.fromkeys(ROW),
    ],
    "pipeline": [{}, {"insured": "no", "owner": False}],
}
#: Those that it refuses.
REFUSED = {
    "tabular": [
        {"day": 1712016000000},
        {"day": "2024-04-02T00:00:00Z"},
        {"signed": "2024-04-02T23:30:00"},
        {"paid": "soon"},
        {"amount": "a lot"},
        {"insured": ["yes"]},
    ],
    "pipeline": [
        {"amount": None},
        {"amount": float("inf")},
        {"owner": None},
        {"insured": True},
        {"insured": "maybe"},
        {"insured": "caf\udce9"},
    ],
}
_CLIENT = """
import importlib.util, sys
assert not any(map(importlib.util.find_spec, ["skort", "sklearn", "onnx", "pandas"]))
replies = {}
for name, requests in json.load(sys.stdin).items():
    server, replies[name] = Server(f"{name}.onnx"), []
    for rows in requests:
        try:
            replies[name].append(server.predict(rows))
        except ValueError as error:
            replies[name].append(str(error))
print(json.dumps(replies))
"""


@pytest.fixture(scope="module")
def models():
    columns = make_column_transformer(
        (StandardScaler(), ["amount", "owner"]), (OneHotEncoder(), ["insured"])
    )
    tabular = skort.ORTTabularClassifier(max_iter=3, random_state=0)
    return {
        "tabular": tabular.fit(LOANS, CLASSES),
        "pipeline": make_pipeline(columns, mlp_classifier()).fit(LOANS, CLASSES),
    }


@pytest.fixture(scope="module")
def replies(models, tmp_path_factory):
    """Run the manual's server where only numpy and onnxruntime are installed."""
    folder = tmp_path_factory.mktemp("server")
    for module in (np, onnxruntime):
        package = Path(module.__file__).parent
        for path in (package, package.with_suffix(".libs")):
            (folder / path.name).symlink_to(path, target_is_directory=True)
    requests = {}
    for name, model in models.items():
        onnx.save(skort.to_onnx(model, LOANS[:5]), folder / f"{name}.onnx")
        requests[name] = [
            [ROW | change for change in ANSWERED[name]],
            [],
            [{key: ROW[key] for key in ROW if key != "amount"}],
            *([ROW, ROW | change] for change in REFUSED[name]),
        ]
    (folder / "server.py").write_text(SERVER + _CLIENT, "utf-8")
    output = subprocess.check_output(
        [sys.executable, "-E", "-S", "server.py"],
        input=json.dumps(requests),
        text=True,
        cwd=folder,
    )
    return json.loads(output)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ANSWERED)
def test_server_answers_json_rows_as_predict_does(name, models, replies):
    answers, no_answers, *_ = replies[name]
    assert no_answers == []
    for answer, change in zip(answers, ANSWERED[name], strict=True):
        row = pd.DataFrame([ROW | change])
        assert [answer["label"]] == models[name].predict(row).tolist()
        expected = models[name].predict_proba(row)
        assert_allclose([answer["probabilities"]], expected, atol=1e-6)


@pytest.mark.parametrize("name", REFUSED)
def test_server_names_the_column_of_a_refused_row(name, models, replies):
    _, _, absent, *errors = replies[name]
    assert absent.startswith("Column 'amount'")
    for error, change in zip(errors, REFUSED[name], strict=True):
        assert error.startswith(f"Column {next(iter(change))!r}")
        with pytest.raises((TypeError, ValueError)):
            models[name].predict(pd.DataFrame([ROW | change]))


def test_server_turns_telemetry_off_before_it_imports_onnxruntime():
    before = SERVER.partition("import onnxruntime")[0]
    assert 'os.environ["ORT_DISABLE_TELEMETRY"] = "1"' in before


@pytest.mark.parametrize(
    "steps, name",
    [
        ([mlp()], None),
        ([KNNImputer(), sgd()], "`KNNImputer`"),
        ([KernelPCA(2, kernel="rbf"), sgd()], "`KernelPCA`"),
        ([KNeighborsRegressor()], "nearest neighbours"),
    ],
)
def test_page_says_which_files_hold_training_rows(steps, name):
    model = make_pipeline(*steps).fit(X, Y)
    for file in (pickle.dumps(model), skort.to_onnx(model, X).SerializeToString()):
        assert all(x.tobytes() in file for x in X[:, 1]) == bool(name)
    assert not name or re.search(rf"^\| .*{name}.* \| all training rows", PAGE, re.M)


@pytest.mark.parametrize("whole", [False, True])
def test_float32_network_has_nothing_that_the_webgpu_build_lacks(whole):
    single = X.astype(np.float32)
    model = make_pipeline(StandardScaler(), mlp()).fit(single, Y)
    exported = skort.to_onnx(model, single) if whole else model[-1].to_onnx()
    assert [opset.domain for opset in exported.opset_import] == [""]
    values = onnx.shape_inference.infer_shapes(exported).graph.value_info
    types = {value.type.tensor_type.elem_type for value in values}
    assert onnx.TensorProto.FLOAT in types
    assert onnx.TensorProto.DOUBLE not in types
    assert "WebGPU build has no float64 and no `ai.onnx.ml`" in PAGE
