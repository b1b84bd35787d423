"""scikit-learn's own tests of its SGD estimators, with skort's in their place."""

from unittest import mock

import pytest
from sklearn_suite import borrow_tests
from sweeps import sweep

from skort import ORTSGDClassifier, ORTSGDRegressor


class SGDClassifier(ORTSGDClassifier):
    loss_functions = dict.fromkeys(ORTSGDClassifier._losses)  # a test lists them by it


class SGDRegressor(ORTSGDRegressor):
    loss_functions = dict.fromkeys(ORTSGDRegressor._losses)


EXPECTED_FAILURES = {
    "test_plain_has_no_average_attr": "reads the private _average_coef",
    "test_validation_mask_correctly_subsets": "mocks a private scoring class",
    "test_loss_function_epsilon": "reads the undocumented table of Cython losses",
    "test_multi_thread_multi_class_and_early_stopping": (
        "bounds n_iter_, which is larger when early stopping scores the true weights"
    ),
}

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

# It makes 20 million steps for each backend, and skort hands its classes to none.
_test = globals()["test_SGDClassifier_fit_for_all_backends"]
_test.pytestmark.clear()
pytest.mark.parametrize("backend", sweep(["loky", "multiprocessing", "threading"], 3))(
    _test
)
