import gc
import importlib
import os
import tempfile

import numpy as np
import pytest

# Before anything imports onnxruntime, in this process or in its children.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
# Idle threads of OpenMP and OpenBLAS sleep, and leave the cores to the other workers.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# The run's processes share one cache of compiled code, which is not the user's.
if "SKORT_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ["SKORT_CACHE_DIR"] = _cache.name

# The imports and the collected tests are many objects that never become garbage.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


# Tests import skl2onnx, which can't load by itself beside scikit-learn 1.10.
importlib.import_module("skort._models.skl2onnx_import")

# `random_state=None` draws from numpy's global generator, as many of scikit-learn's own
# tests do. It is seeded for the modules' data, for fixtures and for each test, so that
# no result depends on chance or on which tests ran before.
np.random.seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    np.random.seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    np.random.seed(0)


@pytest.fixture(params=["fused", "standard"])
def engine(request, monkeypatch):
    """Each engine in turn, as the default of every estimator."""
    import skort

    for name in skort.__all__:
        if name.startswith("ORT"):
            defaults = getattr(skort, name).__init__.__kwdefaults__
            monkeypatch.setitem(defaults, "engine", request.param)
    return request.param
