"""What depends on the environment that skort is installed in."""

import os

import pytest
from new_process import run_script

from skort._runtime import kernels
from skort._runtime.gradient_builder import has_gradient_builder


def test_the_operator_library_loads():
    # Most tests would pass without it, on the standard engine.
    assert kernels.failure() is None


@pytest.mark.skipif(
    not os.environ.get("SKORT_REQUIRE_BUILDER"), reason="for `make test-training`"
)
def test_the_training_build_has_its_gradient_builder():
    assert has_gradient_builder()


def test_importing_skl2onnx_leaves_no_trace_in_scikit_learn():
    script = """
from sklearn import linear_model
import skort

def classes():
    return {name: x for name, x in vars(linear_model).items() if isinstance(x, type)}

before, X = classes(), [[0.0], [1.0]]
skort.ORTMLPRegressor().partial_fit(X, [0.0, 1.0])
import skl2onnx
assert classes() == before
"""
    run_script(script)
