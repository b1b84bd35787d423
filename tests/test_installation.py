"""What the other tests would quietly do without, if an installation lacked it."""

import os

import pytest

from skort._runtime import kernels
from skort._runtime.gradient_builder import has_gradient_builder


def test_the_operator_library_loads():
    assert kernels.failure() is None


@pytest.mark.skipif(
    not os.environ.get("SKORT_REQUIRE_BUILDER"), reason="for `make test-training`"
)
def test_the_training_build_has_its_gradient_builder():
    assert has_gradient_builder()
