"""Drawn data, parameters and sequences of calls, compared with scikit-learn."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from every_estimator import NAMES, answers, data, make, partial_fit, rate_name, weights
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from mlp_twins import TASKS, assert_same_model, make_data, make_weights, twins
from numpy.testing import assert_array_equal
from sklearn import clone

pytestmark = pytest.mark.filterwarnings("ignore:Got `batch_size`")

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    max_examples=40,
    stateful_step_count=15,
)
CONTAINERS = [
    np.asarray,
    np.asfortranarray,
    lambda X: X.repeat(2, axis=1)[:, ::2],
    pd.DataFrame,
    sp.csr_matrix,
    sp.csc_array,
]
PARAMETERS = st.fixed_dictionaries(
    {
        "hidden_layer_sizes": st.lists(st.integers(1, 9), max_size=3),
        "activation": st.sampled_from(["tanh", "relu", "logistic", "identity"]),
        "solver": st.sampled_from(["adam", "sgd", "lbfgs"]),
        "alpha": st.sampled_from([0, 1e-4, 1]),
        "batch_size": st.just("auto") | st.integers(1, 40),
        "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
        "learning_rate_init": st.floats(1e-4, 0.003),
        "momentum": st.floats(0, 0.9),
        "nesterovs_momentum": st.booleans(),
        "shuffle": st.booleans(),
        "early_stopping": st.booleans(),
        "validation_fraction": st.floats(0.1, 0.5),
        "n_iter_no_change": st.integers(1, 3),
        "max_iter": st.integers(1, 5),
        "random_state": st.integers(0, 2**32 - 1),
    }
)


@pytest.fixture(autouse=True, scope="module")
def same_draws_whatever_is_imported():
    """Even when derandomised, Hypothesis draws literals from the imported source."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "is_local_module_file", lambda _: False, raising=False)
        yield


@SEEDED
@given(
    task=st.sampled_from(TASKS),
    shape=st.tuples(st.integers(1, 60), st.integers(1, 12)),
    dtype=st.sampled_from(["float64", "float32", "int16"]),
    container=st.sampled_from(CONTAINERS),
    weighted=st.booleans(),
    params=PARAMETERS,
)
def test_any_fit_is_scikit_learns(task, shape, dtype, container, weighted, params):
    n_samples, n_features = shape
    X, y = (array[:n_samples] for array in make_data(task, 60, n_features))
    if params["solver"] == "lbfgs" and dtype == "float32":
        dtype = "float64"  # scikit-learn's would leave float32 after its first step
    X = container(X.astype(dtype))
    weight = make_weights(n_samples) if weighted else None
    ours, theirs = twins(task, **params)
    try:
        theirs.fit(X, y, weight)
    except ValueError as error:
        with pytest.raises(ValueError) as ours_raised:
            ours.fit(X, y, weight)
        assert str(ours_raised.value) == str(error)
    else:
        atol = 1e-3 if dtype == "float32" else 1e-6
        assert_same_model(ours.fit(X, y, weight), theirs, X, atol)


def fail(model, X, y, incremental, fault):
    """Make a call that fails, at a depth that depends on `fault`."""
    rate, weight = rate_name(type(model).__name__), None
    params = {"parameter": {"max_iter": 0}, "overflow": {rate: 1e308}}.get(fault, {})
    if fault == "nan":
        X = X * np.nan
    elif fault == "weights":
        X, weight = X[:, 1:], np.zeros(len(y))
    before = model.get_params()
    call = partial_fit if incremental else type(model).fit
    with pytest.raises(ValueError):
        call(model.set_params(**params), X, y, sample_weight=weight)
    model.set_params(**before)


FAULTS = st.sampled_from(["parameter", "nan", "weights", "overflow"])
ROWS = st.builds(lambda a, n: slice(a, a + n), st.integers(0, 20), st.integers(1, 25))
DUPLICATES = st.sampled_from([copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])


class BesideScikitLearn(RuleBasedStateMachine):
    """Both MLPs get the calls that succeed. Only skort's is copied, or made to fail."""

    @initialize(
        task=st.sampled_from(["regression", "multiclass"]),
        solver=st.sampled_from(["adam", "sgd"]),
    )
    def start(self, task, solver):
        self.X, self.y = make_data(task, 45)
        self.ours, self.theirs = twins(task, solver=solver, batch_size=8, max_iter=2)
        self.fit(False)

    def on_both(self, call):
        call(self.ours)
        call(self.theirs)
        assert_same_model(self.ours, self.theirs, self.X)

    @rule(warm_start=st.booleans())
    def fit(self, warm_start):
        def call(model):
            model.set_params(warm_start=warm_start).fit(self.X, self.y)
            model.set_params(warm_start=False)

        self.on_both(call)

    @rule(rows=ROWS, weighted=st.booleans())
    def partial_fit(self, rows, weighted):
        weight = make_weights(45)[rows] if weighted else None
        self.on_both(lambda m: m.partial_fit(self.X[rows], self.y[rows], weight))

    @rule(
        alpha=st.floats(0, 2),
        batch_size=st.sampled_from([8, 20]),
        shuffle=st.booleans(),
    )
    def set_params(self, **params):
        self.on_both(lambda model: model.set_params(**params))

    @rule(factor=st.floats(0.5, 1.5))
    def edit(self, factor):
        self.on_both(lambda m: np.multiply(m.coefs_[0], factor, out=m.coefs_[0]))

    @rule(duplicate=DUPLICATES)
    def copy(self, duplicate):
        self.ours = duplicate(self.ours)

    @rule(incremental=st.booleans(), fault=FAULTS)
    def fail(self, incremental, fault):
        fail(self.ours, self.X, self.y, incremental, fault)
        assert_same_model(self.ours, self.theirs, self.X)


class BesideAnUndisturbedTwin(RuleBasedStateMachine):
    """In any estimator, copies, predictions and failed calls leave no trace."""

    fitted = False

    @initialize(name=st.sampled_from(NAMES))
    def start(self, name):
        self.name, (self.X, self.y) = name, data(name)
        self.model = make(name, max_iter=2)
        extras = {"dropout": 0.2, "scale_target": True, "average": True}
        known = self.model.get_params()
        self.model.set_params(**{k: x for k, x in extras.items() if k in known})
        self.twin = clone(self.model)

    def on_both(self, call):
        call(self.model)
        call(self.twin)
        self.fitted = True
        assert_array_equal(weights(self.model), weights(self.twin))
        assert self.model.loss_curve_ == self.twin.loss_curve_

    @rule(warm_start=st.booleans(), early_stopping=st.booleans())
    def fit(self, **params):
        def call(model):
            model.set_params(**params).fit(self.X, self.y)
            model.set_params(early_stopping=False)

        self.on_both(call)

    @rule(rows=ROWS, rate=st.sampled_from([0.01, 0.002]))
    def partial_fit(self, rows, rate):
        params = {rate_name(self.name): rate}
        self.on_both(
            lambda m: partial_fit(m.set_params(**params), self.X[rows], self.y[rows])
        )

    @precondition(lambda self: self.fitted)
    @rule(rows=ROWS, container=st.sampled_from(CONTAINERS))
    def predict(self, rows, container):
        found = answers(self.model, container(self.X[rows]))
        assert found == pytest.approx(answers(copy.copy(self.twin), self.X[rows]))

    @rule(duplicate=DUPLICATES)
    def copy(self, duplicate):
        self.model = duplicate(self.model)

    @rule(incremental=st.booleans(), fault=FAULTS)
    def fail(self, incremental, fault):
        fail(self.model, self.X, self.y, incremental, fault)


TestBesideScikitLearn = BesideScikitLearn.TestCase
TestBesideScikitLearn.settings = settings(SEEDED, max_examples=15)
TestBesideAnUndisturbedTwin = BesideAnUndisturbedTwin.TestCase
TestBesideAnUndisturbedTwin.settings = settings(SEEDED, max_examples=30)
