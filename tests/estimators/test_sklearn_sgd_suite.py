"""scikit-learn's own tests of its SGD estimators, with skort's in their place."""

import os
from types import FunctionType
from unittest import mock

import pytest
from sklearn_suite import borrow_tests

from skort import ORTSGDClassifier, ORTSGDRegressor


def one_row_a_step(base):
    """Return a subclass whose constructor has the default `batch_size=1`."""
    constructor = FunctionType(base.__init__.__code__, base.__init__.__globals__)
    constructor.__defaults__ = base.__init__.__defaults__
    constructor.__kwdefaults__ = base.__init__.__kwdefaults__ | {"batch_size": 1}
    name = base.__name__.removeprefix("ORT")
    members = {
        "__init__": constructor,
        "__module__": __name__,
        "loss_functions": dict.fromkeys(base._losses),  # a test lists the losses by it
    }
    return type(name, (base,), members)


SGDClassifier = one_row_a_step(ORTSGDClassifier)
SGDRegressor = one_row_a_step(ORTSGDRegressor)

EXPECTED_FAILURES = {
    "test_plain_has_no_average_attr": "reads the private _average_coef",
    "test_validation_mask_correctly_subsets": "mocks a private scoring class",
    "test_loss_function_epsilon": "reads the undocumented table of Cython losses",
    "test_tol_parameter": "needs a lucky order: SGDClassifier fails on 43 seeds of 100",
    "test_multi_thread_multi_class_and_early_stopping": (
        "bounds n_iter_, which is larger when early stopping scores the true weights"
    ),
}
LONG = {
    "test_balanced_weight",
    "test_elasticnet_convergence",
    "test_SGDClassifier_fit_for_all_backends",
}


@pytest.fixture(autouse=True)
def skip_long_tests(request):
    if request.node.originalname in LONG and not os.environ.get("SKORT_LONG_TESTS"):
        pytest.skip("very many steps of one row; SKORT_LONG_TESTS=1 runs it")


# The tests use a marker that only scikit-learn's own configuration declares.
with mock.patch.dict(vars(pytest.mark), no_check_spmatrix=lambda test: test):
    globals().update(
        borrow_tests(
            "sklearn.linear_model.tests.test_sgd",
            {"SGDClassifier": SGDClassifier, "SGDRegressor": SGDRegressor},
            expected_failures=EXPECTED_FAILURES,
            leave_out="OneClass|oneclass|ocsvm|one_class",
        )
    )
