"""With the same parameters and seed, the MLPs are scikit-learn's models."""

import copy

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from mlp_twins import (
    NO,
    TASKS,
    YES,
    assert_same_model,
    assert_same_weights,
    make_data,
    make_target,
    make_weights,
    twins,
)
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

pytestmark = pytest.mark.usefixtures("engine")

SOLVERS = {
    "adam": {"solver": "adam", "learning_rate_init": 0.01},
    "nesterov": {"solver": "sgd", "learning_rate_init": 0.01},
    "momentum": {
        "solver": "sgd",
        "learning_rate_init": 0.01,
        "nesterovs_momentum": False,
    },
    "lbfgs": {"solver": "lbfgs", "max_iter": 10},
}
STOCHASTIC = ("adam", "nesterov", "momentum")
ACTIVATIONS = ("identity", "logistic", "tanh", "relu")


_references = {}


def reference(model, *data):
    """Return scikit-learn's fit, which is the same for both engines and made once."""
    if (key := joblib.hash((model, data))) not in _references:
        _references[key] = model.fit(*data)
    return copy.deepcopy(_references[key])


def fit_and_compare(task, X, y, sample_weight=None, solver="adam", **params):
    # 103 rows in batches of 16 leave a last batch of 7.
    params = {"batch_size": 16, "alpha": 0.05, **SOLVERS[solver], **params}
    ours, theirs = twins(task, **params)
    ours.fit(X, y, sample_weight)
    theirs = reference(theirs, X, y, sample_weight)
    assert_same_model(ours, theirs, X)
    return ours, theirs


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_activations(task, activation, solver):
    fit_and_compare(task, *make_data(task), solver=solver, activation=activation)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("solver", ["adam", "nesterov", "lbfgs"])
@pytest.mark.parametrize("task", TASKS)
def test_tasks_and_sample_weights(task, solver, weighted):
    X, y = make_data(task)
    fit_and_compare(task, X, y, make_weights(len(y)) if weighted else None, solver)


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize(
    ("solver", "params"),
    [
        ("adam", {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3}),
        ("adam", {"beta_1": 0.0, "beta_2": 0.0, "epsilon": 0.1}),
        ("adam", {"learning_rate": "invscaling"}),
        ("adam", {"learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 2}),
        ("adam", {"alpha": 0.0}),
        ("adam", {"alpha": 20.0}),
        ("adam", {"shuffle": False}),
        ("adam", {"batch_size": "auto"}),
        ("adam", {"batch_size": 1, "max_iter": 3}),
        ("adam", {"batch_size": 102}),
        ("adam", {"hidden_layer_sizes": ()}),
        ("adam", {"hidden_layer_sizes": 1}),
        ("adam", {"hidden_layer_sizes": [4, 1, 3, 2], "activation": "tanh"}),
        ("nesterov", {"learning_rate": "invscaling", "power_t": 0.2}),
        ("momentum", {"learning_rate": "invscaling"}),
        ("nesterov", {"momentum": 0.0}),
        ("momentum", {"momentum": 1.0, "learning_rate_init": 1e-4}),
        ("lbfgs", {"max_fun": 4}),
        ("lbfgs", {"tol": 0.1}),
        ("lbfgs", {"early_stopping": True}),
    ],
    ids=str,
)
def test_parameters(task, solver, params):
    fit_and_compare(task, *make_data(task), solver=solver, **params)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("schedule", ["constant", "adaptive"])
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_stopping_rules(task, schedule, early_stopping):
    ours, _ = fit_and_compare(
        task,
        *make_data(task),
        solver="nesterov",
        learning_rate=schedule,
        early_stopping=early_stopping,
        tol=0.02,
        n_iter_no_change=2,
        max_iter=100,
    )
    assert (20 if schedule == "adaptive" else 2) < ours.n_iter_ < 100


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_early_stopping(task, weighted):
    X, y = make_data(task)
    weight = make_weights(len(y)) if weighted else None
    fit_and_compare(task, X, y, weight, early_stopping=True, validation_fraction=0.25)


@pytest.mark.parametrize(
    ("solver", "params"),
    [
        ("adam", {}),
        ("adam", {"early_stopping": True, "validation_fraction": 0.3}),
        ("nesterov", {"learning_rate": "invscaling"}),
        ("lbfgs", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_warm_start(task, solver, params):
    X, y = make_data(task)
    ours, theirs = fit_and_compare(
        task, X, y, solver=solver, warm_start=True, max_iter=5, **params
    )
    for n_rows in (103, 80):
        ours.fit(X[:n_rows], y[:n_rows])
        theirs.fit(X[:n_rows], y[:n_rows])
        assert_same_model(ours, theirs, X)


@pytest.mark.filterwarnings("ignore:Got `batch_size`")
@pytest.mark.parametrize(
    ("solver", "params"),
    [
        ("adam", {}),
        ("momentum", {}),
        ("nesterov", {"learning_rate": "invscaling", "power_t": 0.1}),
        ("nesterov", {"learning_rate": "adaptive", "n_iter_no_change": 1}),
    ],
    ids=str,
)
@pytest.mark.parametrize("task", TASKS)
def test_partial_fit(task, solver, params):
    X, y = make_data(task)
    weight = make_weights(len(y))
    classes = {
        "binary": [NO, YES],
        "multiclass": [-3, 7, 17],
        "multilabel": [0, 1, 2],
    }
    arguments = {"classes": classes[task]} if task in classes else {}
    pair = twins(task, batch_size=16, alpha=0.05, **SOLVERS[solver], **params)
    for model in pair:
        for _ in range(5):
            model.partial_fit(X[:60], y[:60], **arguments)
            model.partial_fit(X[60:92], y[60:92], weight[60:92])
            model.partial_fit(X[92:102], y[92:102])
            model.partial_fit(X[102:], y[102:])
    assert_same_model(*pair, X)


@pytest.mark.parametrize("solver", STOCHASTIC)
def test_partial_fit_keeps_the_moments_of_fit(solver):
    X, y = make_data("regression")
    pair = fit_and_compare("regression", X, y, solver=solver)
    for model in pair:
        model.partial_fit(X, y).partial_fit(X[:40], y[:40])
    assert_same_model(*pair, X)


def test_a_shared_generator_advances_alike():
    X, y = make_data("regression")
    pair = twins("regression", batch_size=16, max_iter=3)
    for model in pair:
        model.set_params(random_state=np.random.RandomState(3))
        model.fit(X, y).fit(X, y).partial_fit(X, y).partial_fit(X[:16], y[:16])
    assert_same_model(*pair, X)
    assert len({model.random_state.randint(2**31) for model in pair}) == 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("task", "n_features", "hidden"),
    [("regression", 160, (140, 9)), ("multiclass", 6, (150, 170))],
)
def test_large_weights_beside_small_ones(task, n_features, hidden, solver):
    X, y = make_data(task, n_features=n_features)
    params = {
        "hidden_layer_sizes": hidden,
        "learning_rate_init": 1e-3,
        "batch_size": 40,
    }
    weight = make_weights(len(y)) if task == "regression" else None
    pair = fit_and_compare(task, X, y, weight, solver, **params)
    assert max(coef.size for coef in pair[0].coefs_) > 20_000
    if solver != "lbfgs":
        for model in pair:
            model.partial_fit(X, y)
        assert_same_model(*pair, X)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_threads(n_threads):
    X, y = make_data("multiclass", 300, 160)
    ours, theirs = twins("multiclass", hidden_layer_sizes=(140, 9), max_iter=4)
    ours.set_params(n_threads=n_threads)
    assert_same_model(ours.fit(X, y), theirs.fit(X, y), X)


@pytest.mark.parametrize("solver", STOCHASTIC)
@pytest.mark.parametrize(("n_samples", "epochs"), [(103, 30), (2803, 2)])
def test_many_steps(n_samples, epochs, solver):
    """Over 600 steps, in many short epochs or in a few long ones."""
    ours, _ = fit_and_compare(
        "regression",
        *make_data("regression", n_samples),
        solver=solver,
        activation="tanh",
        learning_rate_init=0.002,
        batch_size=4,
        max_iter=epochs,
        n_iter_no_change=np.inf,
    )
    assert ours.t_ / 4 > 600


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_data_of_several_chunks(order, solver):
    X, y = make_data("multioutput", 9001, 130)
    X, weight = np.asarray(X, order=order), make_weights(len(y))
    params = {"batch_size": 200, "max_iter": 2}
    fit_and_compare("multioutput", X, y, weight, solver, **params)


def sparse_data(task, density, n_features):
    X = sp.random(203, n_features, density, "csr", random_state=0)
    X = sp.diags((np.arange(203) % 29 > 0).astype(float)) @ X  # some rows are empty
    return X.tocsr(), make_target(task, X)


@pytest.mark.parametrize("solver", ["adam", "nesterov", "lbfgs"])
@pytest.mark.parametrize(
    ("density", "n_features"), [(0.004, 3000), (0.15, 40), (0.3, 40)]
)
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_sparse_input(task, density, n_features, solver):
    X, y = sparse_data(task, density, n_features)
    weight = make_weights(len(y)) if task == "regression" else None
    fit_and_compare(task, X, y, weight, solver, batch_size=48, max_iter=10)


@pytest.mark.parametrize(
    ("container", "params"),
    [
        (sp.csc_array, {"early_stopping": True}),
        (sp.coo_matrix, {"hidden_layer_sizes": ()}),
        (sp.csr_array, {"batch_size": 1, "max_iter": 2}),
    ],
    ids=["csc-early-stopping", "coo-no-hidden-layer", "csr-empty-batches"],
)
@pytest.mark.parametrize(("density", "n_features"), [(0.004, 500), (0.3, 40)])
def test_sparse_containers(density, n_features, container, params):
    X, y = sparse_data("binary", density, n_features)
    fit_and_compare("binary", container(X), y, **{"max_iter": 6, **params})


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_float32_scores(task, solver):
    X, y = (load_diabetes if task == "regression" else load_digits)(return_X_y=True)
    y = scale(y) if task == "regression" else y
    X, X_test, y, y_test = train_test_split(
        scale(X).astype("float32"), y, random_state=0
    )
    max_iter = 10 if solver == "lbfgs" else 20
    ours, theirs = twins(task, hidden_layer_sizes=(64,), batch_size=32, solver=solver)
    for model in (ours, theirs):
        model.set_params(max_iter=max_iter).fit(X, y)
    assert ours.score(X_test, y_test) == pytest.approx(
        theirs.score(X_test, y_test), abs=0.01
    )
    assert ours.coefs_[0].dtype == np.float32


@pytest.mark.parametrize("solver", STOCHASTIC)
@pytest.mark.parametrize("task", TASKS)
def test_float32_weights(task, solver):
    X, y = make_data(task)
    X = X.astype(np.float32)
    params = {"activation": "tanh", "batch_size": 16, "max_iter": 5, "alpha": 0.05}
    ours, theirs = (m.fit(X, y) for m in twins(task, **SOLVERS[solver], **params))
    assert_same_weights(ours, theirs, atol=1e-4)
    assert ours.loss_curve_ == pytest.approx(theirs.loss_curve_, rel=1e-4)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_the_reported_log_loss_is_clipped_but_its_gradient_is_not(task):
    X, y = make_data(task)
    fit_and_compare(
        task, X * 1e4, y, solver="nesterov", learning_rate_init=1e-9, max_iter=2
    )
