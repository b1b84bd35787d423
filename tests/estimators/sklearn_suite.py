"""Running the installed scikit-learn's own tests on skort's estimators."""

import importlib
import importlib.util
import re
import sys
from types import ModuleType
from unittest import mock

import pytest
import sklearn


def borrow_tests(module, swaps, *, expected_failures=None, leave_out=None):
    """Return the tests of one of scikit-learn's test modules, for `globals().update`.

    `swaps` maps names in the subpackage under test to what stands in for them. Only
    the borrowed tests see the swap.

    `expected_failures` maps regular expressions to reasons. A test whose name, with or
    without its `[parameters]`, matches one in full must fail. `leave_out` is a regular
    expression that is searched for in the same names: those tests are skipped.
    """
    tests = {
        name: value
        for name, value in vars(_import_swapped(module, swaps)).items()
        if name.startswith("test_") and callable(value)
    }

    @pytest.fixture(autouse=True)
    def expectations(request):
        names = (request.node.name, request.node.originalname)
        if names[1] not in tests:
            return
        if leave_out and re.search(leave_out, names[0]):
            pytest.skip("not about an estimator that skort has")
        for pattern, reason in (expected_failures or {}).items():
            if any(re.fullmatch(pattern, name) for name in names):
                request.applymarker(pytest.mark.xfail(reason=reason, strict=True))

    @pytest.fixture
    def global_random_seed():
        return 42

    return tests | {
        "expectations": expectations,
        "global_random_seed": global_random_seed,
    }


def _import_swapped(module, swaps):
    """Execute a private copy of `module`, whose imports find a patched subpackage."""
    name = module.split(".")[1]
    real = importlib.import_module(f"sklearn.{name}")
    patched = ModuleType(real.__name__)
    vars(patched).update(vars(real), **swaps)

    origin = importlib.util.find_spec(module).origin
    spec = importlib.util.spec_from_file_location(f"swapped_{name}_tests", origin)
    # Registered, so that the classes which it defines can be pickled.
    copy = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.modules[real.__name__] = patched
    try:
        with mock.patch.object(sklearn, name, patched):
            spec.loader.exec_module(copy)
    finally:
        sys.modules[real.__name__] = real
    return copy
