"""The switch leaves a model as scikit-learn alone does, in every attribute."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron, SGDClassifier, SGDRegressor
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.neural_network._base import ACTIVATIONS

import skort
from skort._estimators.base import BaseORTEstimator

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4))
Y = X @ [1, -2, 0.5, 0] + 0.1 * RNG.normal(size=60)
TWO, THREE = (Y > 0).astype(int), np.array(["a", "b", "c"])[np.digitize(Y, [-1, 1])]
LABELS = (X[:, :3] > 0).astype(int)
FRAME = pd.DataFrame(X, columns=list("pqrs"))
NET = {"hidden_layer_sizes": (5,), "max_iter": 4, "batch_size": 20, "random_state": 0}
LINEAR = {"max_iter": 4, "alpha": 0.01, "random_state": 0}
SGD = NET | {"solver": "sgd"}
CASES = {
    "adam": (MLPRegressor(**NET), Y),
    "two outputs": (MLPRegressor(**SGD), X[:, :2]),
    "poisson": (MLPRegressor(loss="poisson", **NET), abs(Y)),
    "invscaling": (MLPClassifier(learning_rate="invscaling", **SGD), TWO),
    "adaptive": (
        MLPClassifier(learning_rate="adaptive", tol=9, n_iter_no_change=1, **SGD),
        THREE,
    ),
    "multilabel": (MLPClassifier(**NET), LABELS),
    "early stopping": (MLPRegressor(early_stopping=True, **NET), Y),
    "lbfgs": (MLPClassifier(solver="lbfgs", **NET), THREE),
    "global generator": (MLPRegressor(**NET | {"random_state": None}), Y),
    "linear": (SGDRegressor(penalty="elasticnet", **LINEAR), Y),
    "two classes": (SGDClassifier(class_weight={0: 2}, **LINEAR), TWO),
    "three classes": (SGDClassifier(**LINEAR | {"random_state": None}), THREE),
    "average": (SGDRegressor(average=True, **LINEAR), Y),
    "late average": (SGDRegressor(average=270, **LINEAR), Y),
    "two averaged classes": (SGDClassifier(average=True, **LINEAR), TWO),
    "three averaged classes": (SGDClassifier(average=5, **LINEAR), THREE),
}


@contextmanager
def switch(**options):
    skort.patch_sklearn(**options)
    try:
        yield
    finally:
        skort.unpatch_sklearn()


def assert_alike(ours, theirs, path="model", tol=1e-9):
    if isinstance(theirs, np.random.RandomState):
        assert isinstance(ours, np.random.RandomState)
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), path
        for i, pair in enumerate(zip(ours, theirs)):
            assert_alike(*pair, f"{path}[{i}]", tol)
    elif sparse.issparse(theirs):
        assert_alike(ours.toarray(), theirs.toarray(), path, tol)
    elif isinstance(theirs, np.ndarray | float):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape, path
        # scikit-learn's moments take the type of `y`.
        assert ours.dtype == theirs.dtype or "_optimizer" in path or not ours.ndim, path
        if theirs.dtype.kind == "f":
            assert_allclose(ours, theirs, tol, tol, err_msg=path)
        else:
            assert_array_equal(ours, theirs, err_msg=path)
    elif hasattr(theirs, "__dict__"):
        assert type(ours) is type(theirs), path
        assert vars(ours).keys() - {"engine_"} == vars(theirs).keys(), path
        # Without early stopping they are the first weights, which nothing reads.
        unused = not getattr(theirs, "early_stopping", True)
        for name, value in vars(theirs).items():
            if not (unused and name in ("_best_coefs", "_best_intercepts")):
                assert_alike(getattr(ours, name), value, f"{path}.{name}", tol)
    elif "loss_function" in path:
        assert type(ours) is type(theirs)
    else:
        assert ours == theirs, path


def both(program, model, tol=1e-9):
    """Run `program` on a clone with and without the switch; return the first."""
    np.random.seed(0)
    theirs = clone(model)
    expected, draw = program(theirs), np.random.rand()
    np.random.seed(0)
    ours = clone(model)
    with switch():
        found = program(ours)
    assert np.random.rand() == draw
    assert_alike(ours, theirs, tol=tol)
    assert_alike(found, expected, "result", tol)
    return ours


def answers(model, X):
    methods = "predict", "predict_proba", "decision_function"
    return [getattr(model, name)(X) for name in methods if hasattr(model, name)]


def step(model, X, y):
    if not is_classifier(model):
        return model.partial_fit(X, y)
    return model.partial_fit(X, y, classes=range(3) if y.ndim == 2 else np.unique(y))


def streams(model):
    return hasattr(model, "partial_fit") and not model.early_stopping


@pytest.mark.parametrize("name", CASES)
def test_a_fit_is_made_by_skort(name):
    model, y = CASES[name]
    weight = 1 + np.arange(60) % 3
    for rows in FRAME, sparse.csr_array(X):
        ours = both(
            lambda m, x=rows: answers(m.fit(x, y, sample_weight=weight), x), model
        )
        assert ours.engine_ == "fused"


@pytest.mark.parametrize("name", CASES)
def test_random_sequences_of_calls(name):
    model, y = CASES[name]

    def edit(model):
        weights = model.coefs_[0] if hasattr(model, "coefs_") else model.coef_
        weights *= 0.5

    def reload(model):
        model.__dict__ = vars(pickle.loads(pickle.dumps(model)))

    actions = [
        lambda m: m.set_params(warm_start=False).fit(X, y),
        lambda m: m.set_params(warm_start=True).fit(X[::-1], y[::-1]),
        *[lambda m: step(m, X[:40], y[:40])] * (3 * streams(model)),
        edit,
        reload,
    ]
    for seed in range(3):
        chosen = np.random.default_rng(seed).integers(len(actions), size=7)

        def program(model, chosen=chosen, seed=seed):
            actions[seed * streams(model)](model)
            for k in chosen:
                actions[k](model)
            return answers(model, X)

        both(program, model, tol=1e-7)


@pytest.mark.parametrize("name", ["adam", "multilabel", "three classes", "average"])
def test_partial_fit_updates_the_weights_in_place(name):
    model, y = CASES[name]

    def program(model):
        step(model, X, y)
        held = [*getattr(model, "coefs_", ()), getattr(model, "coef_", 0.0)]
        held += [*getattr(model, "intercepts_", ()), getattr(model, "intercept_", 0.0)]
        step(model, X, y)
        return held

    assert both(program, model).engine_ == "fused"


@pytest.mark.parametrize("name", ["adam", "adaptive", "linear", "three classes"])
def test_only_what_skort_trained_predicts_in_skort(name, monkeypatch):
    model, y = CASES[name]
    theirs, calls, predict = clone(model).fit(X, y), [], BaseORTEstimator._snapshot
    monkeypatch.setattr(
        BaseORTEstimator, "_snapshot", lambda self: calls.append(1) or predict(self)
    )
    with switch():
        ours = clone(model).fit(X, y)
        answers(theirs, X)
        assert not calls
        assert len(answers(ours, X)) == len(calls)


@pytest.mark.parametrize("name", ["adaptive", "three classes"])
def test_edits_after_the_fit_count_as_in_scikit_learn(name):
    def program(model):
        model.fit(X, THREE).classes_ = np.array(["x", "y", "z"])
        found = answers(model, X)
        if hasattr(model, "sparsify"):
            model.sparsify()
        else:
            model.classes_, model.out_activation_ = np.unique(THREE), "tanh"
        return found, answers(model, X)

    both(program, CASES[name][0])


@pytest.mark.parametrize("name", ["adam", "multilabel", "linear", "three classes"])
def test_scores_also_with_routed_weights(name):
    model, y = CASES[name]
    weight = 1 + np.arange(60) % 3

    def program(model):
        scores = [model.fit(X, y).score(X, y), model.score(X, y, weight)]
        with config_context(enable_metadata_routing=True):
            routed = clone(model).set_fit_request(sample_weight=True)
            routed.set_score_request(sample_weight=True)
            params = {"sample_weight": weight}
            return scores, cross_val_score(routed, X, y, cv=2, params=params)

    both(program, model)


def test_a_stream_of_wide_sparse_rows():
    rows = sparse.random_array((60, 2**15), density=2e-4, format="csr", random_state=0)

    def program(model):
        held = step(model, rows, THREE).coef_
        return step(model, rows[::-1], THREE).coef_ is held, held

    assert both(program, SGDClassifier(**LINEAR)).engine_ == "fused"


@pytest.mark.parametrize("name", ["adam", "linear", "two classes", "three classes"])
@pytest.mark.parametrize(
    "rows",
    [
        X.astype(np.float32),
        X.astype(">f4"),
        X.astype(np.float32).tolist(),
        (4 * X).astype(np.int8),
        FRAME.astype(np.float32),
        FRAME.astype({"p": np.float32}),
        pl.DataFrame(X.astype(np.float32)),
    ],
    ids=["float32", "big-endian", "list", "int8", "frame", "mixed frame", "polars"],
)
def test_types_are_scikit_learns(name, rows):
    model, y = CASES[name]
    assert both(lambda m: answers(m.fit(rows, y), rows), model, 1e-4).engine_


class OwnStart(MLPRegressor):
    def _init_coef(self, fan_in, fan_out, dtype):
        return np.full((fan_in, fan_out), 0.1), np.zeros(fan_out)


def fit(model):
    model.fit(X, TWO)


def then(**changes):
    def program(model):
        step(step(model, X, TWO).set_params(**changes), X, TWO)

    return program


def replace_coef(model):
    model.fit(X, Y).coef_ = np.ones(4)
    model.partial_fit(X, Y)


def lower_the_rate(model):
    model.partial_fit(X, Y)._optimizer.learning_rate /= 2
    model.partial_fit(X, Y)


@pytest.mark.parametrize(
    "reason, model, program",
    [
        ("early_stopping", SGDClassifier(early_stopping=True, **LINEAR), fit),
        ("L1", SGDRegressor(average=True, penalty="l1", **LINEAR), fit),
        ("pa1", SGDClassifier(average=2, learning_rate="pa1", **LINEAR), fit),
        ("after the first epoch", SGDClassifier(average=99, **LINEAR), fit),
        ("classifier with average", SGDClassifier(average=True, **LINEAR), then()),
        ("weights were changed", SGDRegressor(average=True, **LINEAR), replace_coef),
        ("optimizer", MLPRegressor(**NET), then(learning_rate_init=0.1)),
        ("optimizer", MLPRegressor(**NET), then(solver="sgd")),
        ("optimizer", MLPRegressor(**SGD), lower_the_rate),
        ("hidden_layer_sizes", MLPRegressor(**NET), then(hidden_layer_sizes=7)),
        ("overrides _init_coef", OwnStart(**NET), fit),
        ("sparse", MLPClassifier(**NET), lambda m: m.fit(X, sparse.csr_array(LABELS))),
        ("refuses", MLPClassifier(**NET), lambda m: m.fit(X, 2 * LABELS - 1)),
        (
            "float32",
            MLPRegressor(solver="lbfgs", **NET),
            lambda m: m.fit(X.astype(np.float32), Y),
        ),
    ],
)
def test_scikit_learn_trains_what_would_differ(reason, model, program, capsys):
    def verbosely(model):
        if "_fit" in vars(MLPRegressor):
            skort.patch_sklearn(verbose=True)
        program(model)

    assert not hasattr(both(verbosely, model), "engine_")
    last = capsys.readouterr().err.splitlines()[-1]
    assert f"{type(model).__name__} trains in scikit-learn, because" in last
    assert reason in last


def test_replaced_parts_of_scikit_learn_are_used(monkeypatch):
    with monkeypatch.context() as patches:
        patches.setitem(ACTIVATIONS, "relu", lambda x: np.maximum(x, x / 9, out=x))
        assert not hasattr(both(fit, MLPRegressor(**NET)), "engine_")
    with monkeypatch.context() as patches:
        patches.setattr(MLPRegressor.__mro__[2], "_init_coef", OwnStart._init_coef)
        assert not hasattr(both(fit, MLPRegressor(**NET)), "engine_")
    squared = SGDClassifier.loss_functions["squared_hinge"]
    monkeypatch.setitem(SGDClassifier.loss_functions, "hinge", squared)
    assert not hasattr(both(fit, SGDClassifier(**LINEAR)), "engine_")


class Centred(MLPRegressor):
    def __init__(self, dropout="its own", random_state=0):
        super().__init__(**NET)
        self.dropout = dropout

    def fit(self, X, y):
        return super().fit(X, y - y.mean())


def test_other_subclasses_train_in_skort_and_other_classes_do_not():
    assert both(fit, Centred()).engine_ == "fused"
    assert not hasattr(both(fit, Perceptron()), "engine_")


@pytest.mark.parametrize("name", ["adam", "three classes"])
def test_errors_and_warnings_are_scikit_learns(name):
    model, y = CASES[name]

    def program(model):
        messages = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(FRAME, y).predict(X)
            warnings.filterwarnings(
                "ignore", category=ConvergenceWarning, module="sklearn"
            )
            model.fit(FRAME, y)
        for call in (
            lambda: model.predict(FRAME.iloc[:, ::-1]),
            lambda: model.predict(FRAME * np.nan),
            lambda: model.partial_fit(FRAME, y[:5]),
            lambda: clone(model).set_params(alpha=-1).fit(X, y),
        ):
            with pytest.raises(ValueError) as error:
                call()
            assert error.value.__context__ is None
            messages.append(str(error.value))
        return messages, [str(warning.message) for warning in caught]

    assert both(program, model).engine_ == "fused"


def test_ctrl_c_stops_a_linear_fit(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("skort._solvers.loop.run_tasks", interrupt)
    with switch(), pytest.raises(KeyboardInterrupt):
        SGDRegressor().fit(X, Y)


def test_read_only_weights_are_replaced_and_copies_stay_apart():
    with switch():
        model = MLPRegressor(**NET).partial_fit(X, Y)
        other = copy.deepcopy(model)
        model.coefs_[0].flags.writeable = False
        assert_alike(model.partial_fit(X, Y).coefs_, other.partial_fit(X, Y).coefs_)


def test_calls_from_several_threads_all_count():
    with switch(), ThreadPoolExecutor(4) as pool:
        model = MLPRegressor(**NET).partial_fit(X, Y)
        list(pool.map(lambda _: model.partial_fit(X, Y), range(40)))
    assert (len(model.loss_curve_), model._optimizer.t) == (41, 3 * 41)
