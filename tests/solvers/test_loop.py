"""How epochs fall into calls changes nothing, and a small fit makes few calls."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from every_estimator import NAMES, data, make, weights
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import SGDClassifier, SGDRegressor

import skort
from skort._steps.trainer import Trainer

try:
    from sklearn import callback
except ImportError:
    callback = None

CURVES = "loss_curve_", "validation_scores_", "validation_loss_curve_", "n_iter_", "t_"
NETWORK_CHOICES = {
    "solver": ["adam", "sgd"],
    "learning_rate": ["constant", "adaptive", "adaptive", "invscaling"],
    "batch_size": [8, 13],
    "dropout": [0.0, 0.3],
    "n_iter_no_change": [1, 4, 9],
    "tol": [0, 0.01, 1],
    "shuffle": [True, True, False],
}
LINEAR_CHOICES = {
    "learning_rate": ["constant", "adaptive", "invscaling"],
    "penalty": ["l2", "l2", "elasticnet"],
    "average": [False, False, 60],
    "n_iter_no_change": [1, 3, 6],
    "tol": [None, 1e-3, 0.1],
    "shuffle": [True, True, False],
}


def drawn(choices, generator):
    return {name: x[generator.integers(len(x))] for name, x in choices.items()}


def draw_calls(generator, X, y, validates=True, **fit_params):
    """Yield functions that each do to a model what a user might, after a first fit."""

    def fit(warm_start, early_stopping):
        def call(model):
            model.set_params(warm_start=warm_start, early_stopping=early_stopping)
            return model.fit(X, y, **fit_params).set_params(early_stopping=False)

        return call

    def edit(model):
        if hasattr(model, "weights_"):
            next(iter(model.weights_.values()))[...] *= 0.9
        else:
            (model.coefs_[0] if hasattr(model, "coefs_") else model.coef_)[...] *= 0.9
        return model

    calls = [
        fit(False, False),
        fit(False, validates),
        fit(True, False),
        fit(True, validates),
        lambda model: model.partial_fit(X[:20], y[:20]),
        lambda model: pickle.loads(pickle.dumps(model)),
        edit,
    ]
    yield calls[generator.integers(2)]
    for i in generator.integers(len(calls), size=5):
        yield calls[i]


def assert_same_bits(a, b):
    assert_array_equal(weights(a), weights(b))
    for name in CURVES:
        assert getattr(a, name, None) == getattr(b, name, None), name


@pytest.fixture(params=["callback", "verbose"])
def watched(request):
    """Return a function that makes a model's fits take one epoch a call."""
    if request.param == "verbose":
        return lambda model: model.set_params(verbose=1)
    if callback is None:
        pytest.skip("new in scikit-learn 1.9")
    return lambda model: model.set_callbacks(Idle())


class Idle(object if callback is None else callback.FitCallback):
    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context): ...


@pytest.mark.parametrize("seed", range(36))
def test_an_epoch_a_call_gives_the_same_bits(seed, watched):
    generator, name = np.random.default_rng(seed), NAMES[seed % len(NAMES)]
    X, y = data(name)
    many = make(name, max_iter=25, random_state=np.random.RandomState(seed))
    params = drawn(LINEAR_CHOICES if "SGD" in name else NETWORK_CHOICES, generator)
    if "SGD" in name:
        params["batch_size"] = [1, 1, 8][generator.integers(3)]
        X = sp.csr_array(X) if generator.random() < 0.3 else X
    elif "Graph" in name:
        del params["dropout"]
    many.set_params(**params, validation_fraction=0.3)
    many.set_params(engine="standard" if seed >= 30 else "auto")
    one = watched(copy.deepcopy(many))
    # With these weights, some epochs drop a batch and others don't.
    weight = [None, 1.0 * (np.arange(45) % 3 == 0)][generator.integers(2)]
    for call in draw_calls(generator, X, y, sample_weight=weight):
        many, one = call(many), watched(call(one))
        assert_same_bits(many, one)
    assert many.random_state.rand() == one.random_state.rand()


@pytest.mark.parametrize("cls", [skort.ORTTabularRegressor, skort.ORTTabularClassifier])
def test_an_ensemble_too(cls, watched):
    X, y = data("ORTMLP" + cls.__name__.removeprefix("ORTTabular"))
    many = cls(n_estimators=3, hidden_layer_sizes=5, max_iter=6, random_state=0)
    one = watched(copy.deepcopy(many)).fit(X, y)
    assert many.fit(X, y).loss_curve_ == one.loss_curve_
    assert many.validation_loss_curve_ == one.validation_loss_curve_
    for ours, theirs in zip(many.weights_, one.weights_, strict=True):
        np.testing.assert_equal(ours, theirs)


def widened(X, n_columns=1 << 15):
    """Return sparse rows whose columns are far apart."""
    X = sp.csr_array(X)
    return sp.csr_array((X.data, 1000 * X.indices + 7, X.indptr), (45, n_columns))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, widened])
@pytest.mark.parametrize("seed", range(12))
def test_linear_sequences_are_scikit_learns(seed, container):
    generator = np.random.default_rng(seed)
    cls = SGDClassifier if seed % 2 else SGDRegressor
    X, y = data(f"ORT{cls.__name__}")
    X = container(X + 0.1 * generator.normal(size=X.shape) * (X > 0))
    # docs/differences.md has the cases that are left out: averages, validation scores.
    params = drawn(LINEAR_CHOICES, generator) | {"average": False, "eta0": 0.01}
    theirs = cls(
        **params, alpha=0.01, max_iter=40, random_state=np.random.RandomState(0)
    )
    ours = skort.from_sklearn(theirs.fit(X, y))
    for call in draw_calls(generator, X, y, validates=False):
        ours, theirs = call(ours), call(theirs)
        assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
        assert_allclose(weights(ours), weights(theirs), atol=1e-9)
    assert ours.random_state.rand() == theirs.random_state.rand()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"average": True},
        {"average": 250, "penalty": "elasticnet"},
        {"batch_size": 8, "penalty": "elasticnet"},
        {"early_stopping": True, "tol": 1e-3, "average": True},
        {"alpha": 30.0, "average": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["ORTSGDRegressor", "ORTSGDClassifier"])
def test_weights_of_columns_that_no_row_has(name, params, monkeypatch):
    X, y = data(name)
    X, other = widened(X), widened(X)[:, ::-1].tocsr()
    start = np.random.default_rng(0).normal(
        size=(len(set(y)) if "Cl" in name else 1, X.shape[1])
    )
    validation = {"X_val": other, "y_val": y} if "early_stopping" in params else {}

    def train():
        model = make(name, **{"alpha": 0.01, "batch_size": 1} | params)
        fresh = weights(model.fit(X, y, **validation))
        curve = model.fit(X, y, coef_init=start, **validation).loss_curve_
        held = model.set_params(early_stopping=False).coef_
        before = held.copy()
        for rows in other, X, other:
            model.partial_fit(rows, y)
        assert_array_equal(held, before)
        return np.concatenate([fresh, curve, weights(model)])

    narrowed = train()
    monkeypatch.setattr("skort._solvers.linear.used_columns", lambda call: None)
    assert_allclose(narrowed, train(), rtol=1e-9, atol=1e-10)


@pytest.fixture
def calls(monkeypatch):
    """Note the state that each call starts from."""
    states, call = [], Trainer._call
    monkeypatch.setattr(Trainer, "_call", lambda *x: states.append(x[1]) or call(*x))
    return states


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_call_takes_the_epochs_that_are_sure_to_come(calls, early_stopping):
    model = make("ORTMLPRegressor", max_iter=44, n_iter_no_change=10, tol=0)
    model.set_params(early_stopping=early_stopping, learning_rate_init=1e-4)
    assert model.fit(*data("ORTMLPRegressor")).n_iter_ == 44
    assert len(calls) == 4


def test_a_wide_sparse_fit_steps_on_few_weights(calls):
    X, y = data("ORTSGDClassifier")
    make("ORTSGDClassifier").fit(X := widened(X, 1 << 20), y).partial_fit(X, y)
    assert max(state["coef"].size for state in calls) <= 4096


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    "hold", [lambda x: x, lambda x: x[1, ::2], np.ravel, memoryview, np.from_dlpack]
)
def test_a_wide_stream_leaves_earlier_weights_to_their_holder(hold, average):
    X, y = data("ORTSGDClassifier")
    model = make("ORTSGDClassifier", average=average, batch_size=1)
    model.fit(X := widened(X), y)
    held = []
    for i in range(12):
        model.partial_fit(X, y)
        if i % 3 == 0:
            held.append((hold(model.coef_), np.array(hold(model.coef_))))
    for weights_then, expected in held:
        assert_array_equal(weights_then, expected)


def test_a_wide_stream_reuses_its_memory_and_frees_it_with_the_model():
    X, y = data("ORTSGDClassifier")
    model = make("ORTSGDClassifier").fit(X := widened(X, 1 << 20), y)
    size = model.coef_.nbytes
    tracemalloc.start()
    try:
        model.partial_fit(X, y).partial_fit(X, y)
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        model.partial_fit(X, y).partial_fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        del model
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert max(peak - before, left) < size / 2


@pytest.mark.parametrize("index", [-1, 1 << 15])
def test_a_bad_index_in_wide_rows_is_refused(index):
    X, y = data("ORTSGDRegressor")
    model = make("ORTSGDRegressor").fit(X := widened(X), y)
    before, X.indices[0] = weights(model), index
    with pytest.raises(ValueError, match="sparse matrix is malformed"):
        model.partial_fit(X, y)
    assert_array_equal(weights(model), before)
