"""scikit-learn's own tests of its SGD estimators, with skort's in their place."""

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
}
#: Up to a million steps of one row, which take a minute. These run in batches.
LONG = {"test_balanced_weight", "test_elasticnet_convergence"}


@pytest.fixture(autouse=True)
def batches_for_long_tests(request, monkeypatch):
    if request.node.originalname in LONG:
        for cls in (SGDClassifier, SGDRegressor):
            monkeypatch.setitem(cls.__init__.__kwdefaults__, "batch_size", "auto")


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
