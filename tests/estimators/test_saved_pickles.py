"""The pickles in tests/data/pickles load, predict and train on in a new process."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from awkward_table import awkward_table
from new_process import run_script
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.base import is_classifier

import skort

FOLDER = Path(__file__).parents[1] / "data" / "pickles"
SAVED = sorted(f"{x.parent.name}/{x.stem}" for x in FOLDER.glob("*/*.pickle"))

SCRIPT = """
import pickle, sys
from pathlib import Path
import numpy as np

output, folder, *names = sys.argv[1:]
models = {k: pickle.loads(Path(folder, f"{k}.pickle").read_bytes()) for k in names}
data = {k: dict(np.load(Path(folder, f"{k}.npz"))) for k in names}

def numbers(k):
    return getattr(models[k], "predict_proba", models[k].predict)(data[k]["X"])

results = {
    k: {"predictions": models[k].predict(data[k]["X"]), "numbers": numbers(k)}
    for k in names
}
imported = [name for name in sys.modules if name.startswith("skl2onnx")]
for k in names:
    models[k].partial_fit(data[k]["X"], data[k]["y"])
    results[k]["numbers_after_partial_fit"] = numbers(k)
Path(output).write_bytes(pickle.dumps((results, imported)))
"""


@pytest.fixture(scope="module")
def new_process(tmp_path_factory):
    output = tmp_path_factory.mktemp("pickles") / "results"
    run_script(SCRIPT, output, FOLDER, *SAVED)
    return pickle.loads(output.read_bytes())


@pytest.mark.parametrize("name", SAVED)
def test_predicts_and_trains_on_as_when_it_was_saved(name, new_process):
    results = new_process[0][name]
    with np.load(FOLDER / f"{name}.npz") as expected:
        for key, actual in results.items():
            if actual.dtype.kind == "f":
                assert_allclose(actual, expected[key], rtol=0, atol=1e-9, err_msg=key)
            else:
                assert_array_equal(actual, expected[key])
    assert not np.allclose(results["numbers"], results["numbers_after_partial_fit"])


def test_loading_and_predicting_do_not_import_skl2onnx(new_process):
    assert new_process[1] == []


@pytest.mark.parametrize("name", SAVED)
def test_clone_fits_the_same_model_again(name):
    model = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    with np.load(FOLDER / f"{name}.npz") as saved:
        new = clone(model).fit(saved["X"], saved["y"])
        method = new.predict_proba if is_classifier(new) else new.predict
        assert_allclose(method(saved["X"]), saved["numbers"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", [name for name in SAVED if "format_1" in name])
def test_format_1_gains_the_engine(name):
    model = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert (vars(model)["engine"], model.engine_) == ("auto", "standard")
    with np.load(FOLDER / f"{name}.npz") as saved:
        assert model.partial_fit(saved["X"], saved["y"]).engine_ == "fused"


@pytest.mark.parametrize("name", ["ORTSGDRegressor", "ORTSGDClassifier"])
def test_format_1_with_automatic_batches_trains_on_as_scikit_learn(name):
    path = FOLDER / "format_1" / "default_batch" / name
    model = pickle.loads(path.with_suffix(".pickle").read_bytes())
    saved = dict(np.load(path.with_suffix(".npz")))
    method = model.decision_function if is_classifier(model) else model.predict
    assert_allclose(method(saved["X"]), saved["numbers"], rtol=0, atol=1e-9)

    theirs = model.to_sklearn().partial_fit(saved["X"], saved["y"])
    model.partial_fit(saved["X"], saved["y"])
    assert_allclose(model.coef_, theirs.coef_, rtol=0, atol=1e-8)
    assert model.t_ == theirs.t_


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/tables/*.pickle")), ids=lambda path: path.stem
)
def test_tabular_model_predicts_and_exports_as_when_it_was_saved(path):
    model = pickle.loads(path.read_bytes())
    X = pd.DataFrame(dict(np.load(path.with_name("X.npz"))))
    saved = dict(np.load(path.with_suffix(".npz")))
    method = model.predict_proba if is_classifier(model) else model.predict
    # The columns are encoded in float32.
    assert_allclose(method(X), saved["numbers"], rtol=0, atol=1e-6)
    assert [x.name for x in skort.to_onnx(model, X).graph.input] == list(X)
    refitted = clone(model).fit(X, saved["y"])
    assert refitted.score(X, saved["y"]) > model.score(X, saved["y"]) - 0.05


@pytest.mark.parametrize("format", ["format_2", "format_3"])
def test_a_saved_tabular_model_has_contributions_but_no_importances(format):
    folder = FOLDER / format / "tables"
    model = pickle.loads((folder / "ORTTabularRegressor.pickle").read_bytes())
    X = pd.DataFrame(dict(np.load(folder / "X.npz")))
    assert_allclose(model.predict_contributions(X).sum(axis=1), model.predict(X))
    with pytest.raises(AttributeError, match=r"earlier skort.* Fit it again"):
        _ = model.feature_importances_


def test_format_2_reads_a_table_as_it_did():
    folder = FOLDER / "format_2" / "awkward_table"
    model = pickle.loads((folder / "model.pickle").read_bytes())
    X, _, tables = awkward_table()
    for twin in (model, pickle.loads(pickle.dumps(model))):
        found = [twin.predict(table) for table in tables]
        assert_allclose(found, np.load(folder / "predictions.npy"), rtol=0, atol=1e-6)
    assert [x["name"] for x in model.columns_ if x["kind"] == "ignored"] == ["key"]
    assert len(skort.to_onnx(model, X).graph.input) == X.shape[1] - 1


def test_predicting_single_rows_does_not_load_llvm():
    script = """
import pickle, sys, numpy as np
for name in "ORTMLPClassifier", "ORTSGDRegressor":
    with open(f"{sys.argv[1]}/{name}.pickle", "rb") as file:
        model = pickle.load(file)
    model.predict(np.zeros((1, model.n_features_in_)))
assert not {"llvmlite", "skl2onnx", "skort._engines.fused"} & set(sys.modules)
"""
    run_script(script, FOLDER / "format_2")
