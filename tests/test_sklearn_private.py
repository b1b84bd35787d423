"""What skort relies on in scikit-learn's private names, one name at a time."""

import ast
import inspect
from importlib import import_module
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import SGDRegressor
from sklearn.neural_network import MLPRegressor

import skort
from skort import _sklearn_private as private
from skort._switch.patch import _METHODS

X = np.random.default_rng(0).normal(size=(20, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])


def private_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
                if name.startswith("sklearn.") and "._" in name:
                    yield alias.name


def test_one_file_imports_them_and_this_one_tests_each():
    files = Path(skort.__file__).parent.rglob("*.py")
    found = {path.name: names for path in files if (names := [*private_imports(path)])}
    assert list(found) == ["_sklearn_private.py"]
    tests = Path(__file__).read_text(encoding="utf-8")
    assert [
        x for x in found["_sklearn_private.py"] if f"private.{x}" not in tests
    ] == []


@pytest.mark.parametrize(
    ("table", "key"),
    [
        (private.ACTIVATIONS, "tanh"),
        (private.DERIVATIVES, "tanh"),
        (private.LOSS_FUNCTIONS, "squared_error"),
    ],
)
def test_a_network_trains_through_these_tables(monkeypatch, table, key):
    monkeypatch.setitem(table, key, lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        MLPRegressor(activation="tanh").fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("solver", "cls", "state"),
    [
        ("adam", private.AdamOptimizer, {"ms", "vs", "t", "beta_1", "epsilon"}),
        ("sgd", private.SGDOptimizer, {"velocities", "lr_schedule", "nesterov"}),
    ],
)
def test_a_network_keeps_its_state_in_these_optimizers(solver, cls, state):
    optimizer = MLPRegressor(solver=solver).partial_fit(X, X[:, 0])._optimizer
    assert type(optimizer) is cls
    assert state | {"learning_rate", "learning_rate_init"} <= vars(optimizer).keys()


def test_safe_indexing_takes_rows_by_position_and_columns_by_name():
    frame = FRAME.set_index(FRAME.index[::-1])
    assert_array_equal(private._safe_indexing(frame, [3, 0]), X[[3, 0]])
    assert_array_equal(private._safe_indexing(frame, ["b"], axis=1), X[:, 1:])


@pytest.mark.parametrize(
    ("constraint", "good", "bad"),
    [
        (private.HasMethods("fit"), SGDRegressor(), 1),
        (private.Interval(Real, 0, 1, closed="left"), 0, 1),
        (private.Options(Real, {0.5}), 0.5, 1),
        (private.StrOptions({"a"}), "a", "b"),
    ],
)
def test_constraints_name_the_parameter(constraint, good, bad):
    private.validate_parameter_constraints({"p": [constraint]}, {"p": good}, "M")
    with pytest.raises(ValueError, match="The 'p' parameter of M must be"):
        private.validate_parameter_constraints({"p": [constraint]}, {"p": bad}, "M")


def test_approximate_mode_shares_draws_in_proportion():
    shares = private._approximate_mode(np.array([6, 3]), 3, np.random.RandomState(0))
    assert shares.tolist() == [2, 1]


def test_check_monotonic_cst_gives_a_sign_for_each_column():
    model = SGDRegressor().fit(FRAME, X[:, 0])
    assert private._check_monotonic_cst(model, {"b": -1}).tolist() == [0, -1]
    assert private._check_monotonic_cst(model, None).tolist() == [0, 0]


def test_check_sample_weight_gives_a_weight_for_each_row():
    weight = private._check_sample_weight(2, X, dtype=np.float32)
    assert_array_equal(weight, np.full(20, 2, np.float32), strict=True)
    with pytest.raises(ValueError, match="Negative values"):
        private._check_sample_weight(-weight, X, ensure_non_negative=True)


def test_check_y_takes_several_outputs_and_refuses_nan():
    assert_allclose(private._check_y(FRAME, True, estimator=SGDRegressor()), X)
    with pytest.raises(ValueError, match="NaN"):
        private._check_y([np.nan], True)


def test_get_feature_names_gives_a_frames_names():
    assert private._get_feature_names(FRAME).tolist() == ["a", "b"]
    assert private._get_feature_names(X) is None


def test_the_private_methods_that_skorts_estimators_inherit():
    model = skort.ORTSGDRegressor(alpha=-1)
    assert model._get_param_names() == sorted(model.get_params())
    with pytest.raises(ValueError, match="'alpha' parameter"):
        model._validate_params()
    with config_context(enable_metadata_routing=True):
        request = model.set_fit_request(sample_weight=True)._get_metadata_request()
    assert request.fit.requests["sample_weight"] is True


@pytest.mark.parametrize(
    ("module", "name", "method"),
    [
        (module, name, method)
        for module, methods in _METHODS.items()
        for name, method, _ in methods
        if module.startswith("sklearn")
    ],
)
def test_the_switch_takes_the_arguments_of_each_method_that_it_replaces(
    module, name, method
):
    theirs = inspect.signature(getattr(getattr(import_module(module), name), method))
    family = "calls" if method == "score" else name[:3].lower()
    function = "_score" if method == "score" else method.removeprefix("_")
    ours = getattr(import_module(f"skort._switch.{family}"), function)
    positional = [None] * (1 if method == "score" else 2)
    names = list(theirs.parameters)[1:]
    assert inspect.signature(ours).bind(*positional, **dict.fromkeys(names))
