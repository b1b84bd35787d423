"""Turning the switch on and off: in a process, its workers, the command and IPython."""

import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skort

CLASSES = MLPRegressor, MLPClassifier, SGDRegressor, SGDClassifier
X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > 0).astype(int)
FIT = """
from sklearn.linear_model import SGDRegressor
model = SGDRegressor().fit([[0.0], [1.0]], [0.0, 1.0])
"""


@pytest.fixture(autouse=True)
def switch_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    skort.unpatch_sklearn()


def python(*arguments):
    run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    return run.returncode, run.stdout, run.stderr


def trains_in_skort():
    return hasattr(SGDRegressor().fit(X, Y), "engine_")


def test_patching_twice_and_undoing_it():
    def methods():
        return [dict(vars(cls)) for cls in (*CLASSES, joblib.Parallel)]

    assert not trains_in_skort()
    before = methods()
    skort.unpatch_sklearn()
    skort.patch_sklearn()
    once = methods()
    skort.patch_sklearn()
    assert methods() == once != before
    assert trains_in_skort()
    skort.unpatch_sklearn()
    assert methods() == before
    assert not trains_in_skort()


def test_a_wrapper_that_came_later_outlives_the_switch(monkeypatch):
    monkeypatch.setattr(SGDRegressor, "_fit", SGDRegressor._fit)
    skort.patch_sklearn()
    ours, calls = SGDRegressor._fit, []
    SGDRegressor._fit = lambda *args, **kwargs: calls.append(1) or ours(*args, **kwargs)
    skort.unpatch_sklearn()
    assert not trains_in_skort()
    assert calls == [1]


def test_workers_follow_the_switch_though_they_outlive_it():
    def score(model, X, y):
        return model.decision_function(X).mean()

    def search():
        scoring = {
            "score": score,
            "skort": lambda model, X, y: hasattr(model[-1], "engine_"),
            "pid": lambda model, X, y: os.getpid(),
        }
        model = make_pipeline(StandardScaler(), SGDClassifier(random_state=0))
        grid = {"sgdclassifier__alpha": [0.01, 0.1]}
        found = GridSearchCV(model, grid, scoring=scoring, refit=False, cv=2, n_jobs=2)
        results = found.fit(X, Y).cv_results_
        assert os.getpid() not in results["split0_test_pid"]
        return results["mean_test_score"], results["mean_test_skort"].tolist()

    expected, in_skort = search()
    assert in_skort == [0, 0]
    skort.patch_sklearn()
    scores, in_skort = search()
    assert in_skort == [1, 1]
    assert_allclose(scores, expected, atol=1e-9)

    def task(function=None):  # it makes its own model
        return hasattr(SGDRegressor().fit(X, Y), "engine_")

    tasks = [joblib.delayed(task)(function=0)] * 2
    assert joblib.Parallel(2)(tasks) == joblib.Parallel(2, "threading")(tasks) == [1, 1]
    skort.unpatch_sklearn()
    assert search()[1] == [0, 0]


def test_a_pickle_loads_and_trains_on_without_skort(tmp_path):
    skort.patch_sklearn()
    models = [cls(max_iter=3, random_state=0).fit(X, Y) for cls in CLASSES]
    assert {model.engine_ for model in models} == {"fused"}
    (tmp_path / "in").write_bytes(pickle.dumps((models, X, Y)))
    script = """
import pickle, sys
sys.modules["skort"] = None
models, X, y = pickle.load(open("in", "rb"))
pickle.dump([model.partial_fit(X, y).predict(X) for model in models], open("out", "wb"))
"""
    assert python("-c", script) == (0, "", "")
    expected = [model.partial_fit(X, Y).predict(X) for model in models]
    assert_allclose(pickle.loads((tmp_path / "out").read_bytes()), expected, atol=1e-9)


PROGRAM = """\
import atexit, pickle, sys

def function(x: int): ...

print(sys.argv, sys.path[0], __name__, __file__, __spec__ and __spec__.name)
print(sorted(x for x in globals() if x != "__annotations__"), function.__annotations__)
print([x for x in ("numpy", "sklearn", "onnx", "joblib") if x in sys.modules])
atexit.register(lambda: print(pickle.loads(pickle.dumps(function)) is function))
"""


@pytest.mark.parametrize(
    "ending", ["", "sys.exit(3)", "int('x')", "raise KeyboardInterrupt", "def ("]
)
@pytest.mark.parametrize("program", ["app/__main__.py", "app", "-m app"])
def test_a_program_runs_as_under_python(program, ending, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(PROGRAM + ending)
    arguments = [*program.split(), "--verbose", "-m", "--", "a b"]
    assert python("-m", "skort", *arguments) == python(*arguments)


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("missing.py", 2, "can't open file"),
        ("-m missing", 1, "No module named missing"),
        ("-m", 2, "needs the name"),
        ("--verbose", 2, "name a script"),
        ("-u train.py", 2, "unknown option -u"),
        ("--help", 0, "usage: python -m skort"),
    ],
)
def test_other_arguments(arguments, status, message):
    found, out, err = python("-m", "skort", *arguments.split())
    assert found == status
    assert message in (err if status else out)


def test_the_command_loads_the_engine_at_the_first_fit_and_reports(tmp_path):
    script = f"""
import sys, sklearn.linear_model, sklearn.neural_network
assert "onnxruntime" not in sys.modules
{FIT}{FIT}
SGDRegressor(early_stopping=True).fit([[0.0], [1.0]] * 10, [0.0, 1.0] * 10)
"""
    (tmp_path / "train.py").write_text(script)
    status, out, err = python("-W", "ignore", "-m", "skort", "--verbose", "train.py")
    assert (status, out) == (0, ""), err
    assert [line.partition(": ")[2] for line in err.splitlines()] == [
        "SGDRegressor trains in skort, on the fused engine",
        "SGDRegressor trains in scikit-learn, because it has early_stopping",
    ]


def test_ipython(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    check = FIT + "print(hasattr(model, 'engine_'))\n"
    cells = [check, "%load_ext skort\n", check, "%unload_ext skort\n", check]
    (tmp_path / "cells.ipy").write_text("".join(cells))
    status, out, err = python("-m", "IPython", "--quick", "cells.ipy")
    assert (status, out.split()) == (0, ["False", "True", "False"]), err
