"""`device="cuda"` on a real GPU, against scikit-learn and against the CPU."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from every_estimator import NAMES, NETWORKS, answers, data, every, make, partial_fit
from every_estimator import weights as weights_of
from graph_examples import EXPORTERS, TORCH, torch_reference
from mlp_twins import TASKS, assert_same_model, make_data, make_weights, twins
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import skort

GPU = "cuda"
pytestmark = pytest.mark.filterwarnings("error:.*predicting on the CPU")


def assert_as_on_the_cpu(model, X, y, atol=1e-9, **arguments):
    found, expected = (
        clone(model).set_params(device=device).fit(X, y, **arguments)
        for device in (GPU, "cpu")
    )
    assert_allclose(weights_of(found), weights_of(expected), 0, atol, strict=True)
    for rows in X, X[:1]:
        assert_allclose(
            answers(found, rows), answers(expected, rows), 0, atol, strict=True
        )


@pytest.mark.parametrize(
    "params",
    [
        {"solver": "adam", "early_stopping": True},
        {"solver": "sgd", "activation": "tanh", "learning_rate": "adaptive"},
        {"solver": "lbfgs", "activation": "logistic", "max_iter": 8},
    ],
    ids=lambda params: params["solver"],
)
@pytest.mark.parametrize("task", TASKS)
def test_networks_equal_scikit_learns(task, params):
    (X, y), (ours, theirs) = make_data(task), twins(task, batch_size=16, **params)
    ours.set_params(device=GPU).fit(X, y, make_weights(len(y)))
    assert_same_model(ours, theirs.fit(X, y, make_weights(len(y))), X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"penalty": "elasticnet", "loss": "huber"},
        {"average": True},
        {"learning_rate": "adaptive", "eta0": 0.01, "early_stopping": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["SGDRegressor", "SGDClassifier"])
def test_linear_models_equal_scikit_learns(name, params, form):
    X, y = make_data("regression" if name == "SGDRegressor" else "multiclass", 40)
    X, params = form(X.clip(0)), {"max_iter": 3, "random_state": 0, **params}
    ours = getattr(skort, f"ORT{name}")(device=GPU, **params).fit(X, y)
    theirs = getattr(linear_model, name)(**params).fit(X, y)
    assert_allclose(weights_of(ours), weights_of(theirs), 1e-6, 1e-8)
    assert_allclose(answers(ours, X), answers(theirs, X), 1e-6, 1e-8)


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-4), ("float64", 1e-9)])
@every
def test_every_estimator(name, dtype, atol):
    X, y = data(name)
    assert_as_on_the_cpu(make(name), X.astype(dtype), y, atol)


@pytest.mark.parametrize("name", [name for name in NAMES if "Graph" not in name])
@pytest.mark.parametrize("n_columns", [4, 100_000])
def test_sparse_rows(name, n_columns):
    X, y = data(name)
    X = sparse.csr_array(X)
    X.resize(len(y), n_columns)
    assert_as_on_the_cpu(make(name), X, y)


@pytest.mark.parametrize(
    "params",
    [
        {"dropout": 0.3, "activation": "gelu"},
        {"weight_decay": 0.1, "learning_rate": "cosine", "activation": "silu"},
        {"loss": "quantile", "quantile": [0.1, 0.9], "scale_target": True},
        {"loss": lambda y, raw: skort.ops.softplus(y - raw) + (y - raw) ** 2},
        {"loss": "huber", "batch_size": 1, "max_iter": 8},
    ],
    ids=lambda params: "-".join(params),
)
def test_options_that_scikit_learn_lacks(params):
    assert_as_on_the_cpu(make("ORTMLPRegressor", **params), *data("ORTMLPRegressor"))


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize(
    "network", ["residual", "embedding", "convolutional", "transformer"]
)
def test_graphs_from_pytorch(network, exporter):
    reference = torch_reference(network)
    X = np.hstack([x.reshape(len(x), -1) for x in reference["input"].values()])
    inputs = {"codes": [0, 1], "numbers": slice(2, 6)}
    model = skort.ORTGraphRegressor(
        TORCH / f"{network}_{exporter}.onnx",
        inputs=inputs if network == "embedding" else None,
        solver="sgd",
        learning_rate_init=0.01,
        batch_size=2,
        max_iter=2,
        random_state=0,
    )
    assert_as_on_the_cpu(model, X, reference["seed"].squeeze(), 1e-4)


@every
def test_a_stream_goes_on_through_a_pickle_and_between_devices(name):
    (X, y), model, expected = data(name), make(name), make(name)
    for device in GPU, GPU, "cpu", GPU:
        model = pickle.loads(pickle.dumps(model)).set_params(device=device)
        partial_fit(model, X, y), partial_fit(expected, X, y)
    assert_allclose(weights_of(model), weights_of(expected), 0, 1e-9)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_call_that_diverges_changes_nothing(name):
    X, y = data(name)
    model = partial_fit(make(name, device=GPU, solver="sgd"), X, y)
    before = weights_of(model)
    with pytest.raises(ValueError, match="finite"):
        model.set_params(learning_rate_init=1e308).partial_fit(X, y)
    assert_array_equal(weights_of(model), before)


@every
def test_threads_share_the_gpu(name):
    X, y = data(name)

    def train(device):
        return answers(make(name, device=device).fit(X, y), X)

    with ThreadPoolExecutor(4) as pool:
        expected, *others = pool.map(train, ["cpu", *[GPU] * 8])
    assert_allclose(others, [expected] * 8, 0, 1e-9)


def test_workers_share_the_gpu():
    found, expected = (
        cross_val_score(make(NAMES[0], device=device), *data(NAMES[0]), n_jobs=2)
        for device in (GPU, "cpu")
    )
    assert_allclose(found, expected, 0, 1e-9)


@every
def test_a_gpu_that_the_machine_lacks(name):
    X, y = data(name)
    model = make(name).fit(X, y)
    expected = answers(model, X)
    with pytest.raises(RuntimeError, match="device='cuda:99' needs"):
        model.set_params(device="cuda:99").fit(X, y)
    with pytest.warns(UserWarning, match="predicting on the CPU"):
        assert_allclose(answers(model, X), expected, 0, 1e-12)
    assert_as_on_the_cpu(model, X, y)


def test_profile_names_the_operators():
    rows = skort.profile(make(NAMES[0], device=GPU), *data(NAMES[0]))
    assert {"Gemm", "MatMul"} & {operator for operator, _, _ in rows}
