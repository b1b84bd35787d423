"""A new process loads only what its first call needs."""

import gc
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from skort._models import dense
from skort._runtime.imports import importing

FIT = """
import json, sys
import numpy as np, skort
X = np.random.default_rng(0).normal(size=(30, 3))
model = skort.ORTMLPRegressor(random_state=0).partial_fit(X, X[:, 0])
print(json.dumps([model.predict(X).tolist(), list(sys.modules)]))
"""
OTHER_FAMILIES = {
    "skort._estimators.graph",
    "skort._estimators.tabular",
    "sklearn.linear_model",
}


def run(cache):
    environment = os.environ | {"SKORT_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", FIT]
    result, modules = json.loads(subprocess.check_output(command, env=environment))
    return result, set(modules)


def test_a_second_process_fits_the_same_model_without_skl2onnx(tmp_path):
    (first, cold), (second, warm) = run(tmp_path), run(tmp_path)
    assert first == second
    assert "skl2onnx" in cold
    assert not warm & {"skl2onnx", "skort._export", *OTHER_FAMILIES}


def test_a_converted_graph_is_kept_by_all_that_shaped_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SKORT_CACHE_DIR", str(tmp_path))

    def count(convert=dense._convert_mlp, n_layers=1, dtype="float32"):
        dense._converted.__wrapped__(convert, n_layers, np.dtype(dtype))
        return len(list(tmp_path.iterdir()))

    counts = [count(), count(), count(dense._convert_linear)]
    counts += [count(n_layers=2), count(dtype="float64")]
    for module in (dense, dense.onnx, dense.sklearn):
        monkeypatch.setattr(module, "__version__", f"{module.__version__}.post1")
        counts.append(count())
    assert counts == [1, 1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("is_enabled", [False, True])
def test_an_import_leaves_the_garbage_collector_as_it_was(is_enabled):
    try:
        gc.enable() if is_enabled else gc.disable()
        with pytest.raises(ImportError), importing():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


@pytest.mark.parametrize("is_frozen", [False, True])
def test_an_import_ages_its_objects_and_leaves_frozen_ones_frozen(
    is_frozen, monkeypatch
):
    try:
        gc.freeze() if is_frozen else gc.unfreeze()
        with importing():
            monkeypatch.setitem(sys.modules, "newly_imported", made := [])
        assert (gc.get_freeze_count() > 0) == is_frozen
        assert any(x is made for x in gc.get_objects(generation=2)) != is_frozen
    finally:
        gc.unfreeze()
