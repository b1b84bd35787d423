"""skort on a Dask cluster whose workers are other processes."""

import importlib
import os

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

import skort

# In CI a missing Dask is a failure.
_require = importlib.import_module if os.environ.get("CI") else pytest.importorskip
dask = _require("dask")
da = _require("dask.array")
distributed = _require("distributed")
wrappers = _require("dask_ml.wrappers")

BLOCK = 150
_rng = np.random.default_rng(0)
X = _rng.normal(size=(500, 4))
Y = X @ [1.0, -2.0, 0.5, 0.0] + 0.1 * _rng.normal(size=500)
CLASSES = np.digitize(Y, [-1, 1])

NET = {"hidden_layer_sizes": (8,), "batch_size": 50, "max_iter": 5, "random_state": 0}
GRAPH = skort.ORTMLPRegressor(**NET).fit(X, Y).to_onnx()
CASES = {
    "mlp": (skort.ORTMLPRegressor(**NET, dropout=0.1), Y),
    "mlp classifier": (skort.ORTMLPClassifier(**NET), CLASSES),
    "sgd": (skort.ORTSGDRegressor(max_iter=5, random_state=0), Y),
    "sgd classifier": (skort.ORTSGDClassifier("log_loss", random_state=0), Y > 0),
    "graph": (skort.ORTGraphRegressor(GRAPH, max_iter=5, random_state=0), Y),
}


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard the scheduler still serves HTTP, on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def in_blocks(array):
    return da.from_array(array, chunks=(BLOCK, *array.shape[1:]))


@pytest.mark.parametrize("name", CASES)
def test_search_runs_on_the_workers(client, name):
    model, y = CASES[name]
    scoring = {
        "score": lambda model, X, y: model.score(X, y),
        "process": lambda model, X, y: os.getpid(),
    }
    grid = {"alpha": [1e-4, 1.0]}
    local = GridSearchCV(model, grid, scoring=scoring, refit="score", cv=2).fit(X, y)
    with joblib.parallel_config(backend="dask"):
        remote = clone(local).set_params(n_jobs=-1, error_score="raise").fit(X, y)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (remote, local)))
    workers = set(client.run(os.getpid).values())
    assert set(remote.cv_results_["split0_test_process"]) <= workers - {os.getpid()}


@pytest.mark.parametrize("name", CASES)
def test_incremental_equals_a_loop_over_the_blocks(client, name):
    model, y = CASES[name]
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    remote = wrappers.Incremental(model, shuffle_blocks=False)
    local = clone(model)
    with distributed.get_task_stream(client) as stream:
        for _ in range(2):
            remote.partial_fit(in_blocks(X), in_blocks(y), **classes)
            for rows in np.split(np.arange(len(X)), range(BLOCK, len(X), BLOCK)):
                local.partial_fit(X[rows], y[rows], **classes)
    assert sum("fit" in str(task["key"]) for task in stream.data) >= 8
    assert_allclose(remote.estimator_.loss_curve_, local.loss_curve_)
    assert_allclose(remote.predict(in_blocks(X)).compute(), local.predict(X))


def test_incremental_goes_on_from_init(client):
    base = skort.ORTMLPRegressor(**NET).fit(X, Y)
    tuning = skort.ORTMLPRegressor(**NET, init=base, learning_rate_init=1e-12)
    remote = wrappers.Incremental(tuning).fit(in_blocks(X), in_blocks(Y))
    assert_allclose(remote.estimator_.predict(X), base.predict(X), atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_parallel_post_fit_predicts_lazily(client, name):
    model, y = CASES[name]
    # dask-ml's own r2_score fails on Dask arrays, whatever the estimator.
    scoring = "accuracy" if is_classifier(model) else "neg_mean_squared_error"
    wrapper = wrappers.ParallelPostFit(clone(model), scoring=scoring).fit(X, y)
    fitted = clone(model).fit(X, y)
    for method in ("predict", "predict_proba")[: 1 + is_classifier(model)]:
        lazy = getattr(wrapper, method)(in_blocks(X))
        assert isinstance(lazy, da.Array) and lazy.numblocks[0] == 4
        assert_allclose(lazy.compute(), getattr(fitted, method)(X))
    score = wrapper.score(in_blocks(X), in_blocks(y))
    assert_allclose(score, get_scorer(scoring)(fitted, X, y))


def test_parallel_post_fit_with_text_labels_and_a_frame(client):
    dd = _require("dask.dataframe")
    frame = dd.from_dask_array(in_blocks(X), columns=list("abcd"))
    labels = np.array(["low", "mid", "top"])[CLASSES]
    model = skort.ORTMLPClassifier(**NET).fit(frame.compute(), labels)
    predicted = wrappers.ParallelPostFit(model).predict(frame).compute()
    assert_array_equal(predicted, model.predict(frame.compute()))


def test_tabular_members_train_on_the_workers(client):
    def local_loss(y_true, raw_prediction):
        return (raw_prediction - y_true) ** 2

    model = skort.ORTTabularRegressor(
        n_estimators=3, max_iter=3, loss=local_loss, random_state=0
    )
    expected = model.fit(X, Y).predict(X)
    with joblib.parallel_config("dask"), distributed.get_task_stream(client) as stream:
        model.set_params(n_jobs=3).fit(X, Y)
    assert any("train" in str(task["key"]) for task in stream.data)
    assert_array_equal(model.predict(X), expected)
