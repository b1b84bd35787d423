"""Sessions are shared, and threads are counted."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from every_estimator import (
    NETWORKS,
    answers,
    assert_same,
    data,
    every,
    make,
    rate_name,
    weights,
)
from sklearn import clone

from skort._engines.fused.executable import FusedExecutable
from skort._engines.standard.executable import StandardExecutable
from skort._runtime import threads
from skort._steps import trainer


@pytest.fixture
def built(monkeypatch):
    """The thread count of each session that is built during the test."""
    trainer.compiled.cache_clear()  # of what earlier tests built
    counts = []
    build = onnxruntime.InferenceSession.__init__

    def spy(self, model, options, *args, **kwargs):
        counts.append(options.intra_op_num_threads)
        build(self, model, options, *args, **kwargs)

    monkeypatch.setattr(onnxruntime.InferenceSession, "__init__", spy)
    return counts


@every
def test_only_a_new_structure_builds_a_session(name, engine, built):
    X, y = data(name)
    model = make(name).fit(X, y)
    answers(model, X)
    answers(model, X[:1])  # which may have an engine to itself
    built.clear()

    numbers = {"alpha": 0.37, rate_name(name): 0.0123, "max_iter": 2, "random_state": 9}
    if name in NETWORKS:
        numbers.update(beta_1=0.8, beta_2=0.95, epsilon=1e-5, tol=0.1)
    answers(clone(model).fit(X, y), X[:1])
    answers(clone(model).set_params(**numbers).fit(*data(name, 83)), X[:7])
    model.partial_fit(X, y).partial_fit(X[:19], y[:19])
    pickle.loads(pickle.dumps(model)).set_params(**numbers).partial_fit(X, y)
    assert built == []

    model.set_params(n_threads=3).fit(X, y)
    # The kernels have their own threads, and each class of a linear model has one.
    assert (3 in built) == (engine == "standard" and name != "ORTSGDClassifier")


def test_the_numbers_of_the_extensions_build_no_session(built):
    names = [
        "dropout",
        "l1_ratio",
        "weight_decay",
        "max_grad_norm",
        "quantile",
        "momentum",
    ]
    X, y = data("ORTMLPRegressor")
    model = make(
        "ORTMLPRegressor", solver="sgd", loss="quantile", learning_rate="cosine"
    )
    model.set_params(**dict.fromkeys(names, 0.2)).fit(X, y)
    assert built
    built.clear()
    model.set_params(max_iter=5, **dict.fromkeys(names, 0.4)).fit(X, y)
    assert built == []


def test_lbfgs_builds_no_session_for_other_rows_or_alpha(built):
    model = make("ORTMLPRegressor", n_hidden=11, solver="lbfgs")
    model.fit(*data("ORTMLPRegressor"))
    assert built
    built.clear()
    model.set_params(alpha=0.5).fit(*data("ORTMLPRegressor", 83))
    assert built == []


@pytest.mark.parametrize("cls", [FusedExecutable, StandardExecutable])
def test_small_work_takes_one_thread(cls, monkeypatch):
    counts, run = [], cls.run
    monkeypatch.setattr(cls, "run", lambda *args: counts.append(args[-1]) or run(*args))
    monkeypatch.setattr(threads, "allowed_threads", lambda: 64)
    X, y = data("ORTMLPRegressor")
    make("ORTMLPRegressor", n_hidden=13, engine=cls.engine).fit(X, y).predict(X)
    assert set(counts) == {1}


@every
def test_predictions_from_many_threads(name):
    X, y = data(name)
    model = make(name).fit(X, y)
    inputs = [data(name, 1 + 37 * seed, seed)[0] for seed in range(16)] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda X: answers(model, X), inputs))
    for X, result in zip(inputs, results):
        assert_same(result, answers(model, X))


@every
def test_fits_from_many_threads(name):
    X, y = data(name)

    def fit(seed):
        # A width of its own, so that the threads race to build the session too.
        model = make(name, n_hidden=17, random_state=seed, alpha=seed / 10)
        return weights(model.fit(X, y).partial_fit(X, y))

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(fit, range(6)))
    for seed, result in enumerate(results):
        assert_same(result, fit(seed))


@every
@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_prediction_of_many_chunks(name, n_threads):
    X, y = data(name)
    model = make(name).fit(X, y).set_params(n_threads=n_threads)
    rows = np.random.RandomState(0).randint(len(X), size=400_003)
    assert_same(answers(model, X[rows]), answers(model, X)[rows])
