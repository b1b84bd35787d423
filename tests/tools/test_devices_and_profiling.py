import os
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
import sklearn
from graph_examples import dense, parse, run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from small_fits import (
    KINDS,
    VALUES,
    X,
    assert_same_model,
    fit,
    make,
    target_of,
)

import skort
from skort._autodiff.table import RULES
from skort._runtime.gradient_builder import _without_info_lines, has_gradient_builder
from skort._tools import profile as profile_module

BUILDER = "onnxruntime-training"
needs_builder = pytest.mark.skipif(
    not has_gradient_builder(), reason=f"needs {BUILDER}"
)
lacks_builder = pytest.mark.skipif(has_gradient_builder(), reason=f"has {BUILDER}")
lacks_cuda = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has CUDA"
)


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


@needs_builder
@pytest.mark.parametrize("kind", KINDS)
def test_trains_through_either_source_of_gradients(kind, tmp_path):
    theirs, ours = (
        fit(kind, dtype=np.float32, gradients=x) for x in (BUILDER, "builtin")
    )
    assert_same_model(theirs, ours, 1e-5)
    graphs = [
        skort.save_graphs(est, tmp_path)["training"].read_bytes()
        for est in (theirs, ours)
    ]
    assert graphs[0] != graphs[1]
    with pytest.raises(ValueError, match="only in float32"):
        fit(kind, gradients=BUILDER)


@needs_builder
def test_builder_prints_nothing(capfd):
    skort.gradient(dense(), gradients=BUILDER)
    est = skort.ORTMLPRegressor(hidden_layer_sizes=13, max_iter=1, gradients=BUILDER)
    est.fit(np.float32(X), VALUES)
    assert capfd.readouterr() == ("", "")


def test_other_messages_survive_the_silencing_of_the_builder(capfd):
    with pytest.raises(KeyError), _without_info_lines():
        os.write(2, b"noon [I:onnxruntime:Default] progress\nduring\n")
        raise KeyError
    os.write(2, b"after\n")
    assert capfd.readouterr().err == "during\nafter\n"


@needs_builder
def test_auto_trains_an_operator_that_only_the_builder_knows(monkeypatch):
    monkeypatch.delitem(RULES, "ScatterND")
    model = parse(
        """f (float[N, 3] x) => (float[N] y)
        <float[3] zeros = {0, 0, 0}, int64[1, 1] places = {1}> {
            coef = ScatterND(zeros, places, w)
            y = MatMul(x, coef)
        }""",
        w=np.zeros(1, np.float32),
    )
    est = skort.ORTGraphRegressor(model, trainable="w", solver="lbfgs")
    assert_allclose(est.fit(X, 2 * X[:, 1]).weights_["w"], 2, atol=1e-3)


@lacks_builder
@pytest.mark.parametrize("kind", KINDS)
def test_missing_builder_stops_training_but_not_predicting(kind):
    est = fit(kind)
    expected = est.predict(X)
    loaded = pickle.loads(pickle.dumps(est.set_params(gradients=BUILDER)))
    with pytest.raises(ValueError, match="pip install onnxruntime-training-cpu"):
        loaded.fit(X, target_of(est))
    assert_array_equal(loaded.predict(X), expected)


@lacks_cuda
@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
@pytest.mark.parametrize("kind", KINDS)
def test_missing_provider_is_an_error_in_training(kind, device):
    with pytest.raises(RuntimeError, match=r"CUDAExecutionProvider.*onnxruntime-gpu"):
        fit(kind, device=device)


@lacks_cuda
def test_missing_provider_is_an_error_in_lbfgs():
    with pytest.raises(RuntimeError, match=r"CUDAExecutionProvider.*onnxruntime-gpu"):
        fit("MLPRegressor", solver="lbfgs", device="cuda")


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "CPU", 0])
def test_unknown_device(device):
    with pytest.raises(ValueError, match="device"):
        fit("SGDRegressor", device=device)


@lacks_cuda
@pytest.mark.parametrize("kind", KINDS)
def test_pickle_made_for_cuda_predicts_on_the_cpu_with_a_warning(kind):
    est = fit(kind)
    expected = est.predict(X)
    loaded = pickle.loads(pickle.dumps(est.set_params(device="cuda")))
    with pytest.warns(UserWarning, match="predicting on the CPU"):
        assert_array_equal(loaded.predict(X), expected)
    with pytest.raises(RuntimeError, match="CUDAExecutionProvider"):
        loaded.partial_fit(X, target_of(est))
    assert_same_model(loaded, est, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_saved_graphs_are_valid_and_named(kind, tmp_path):
    params = {"class_weight": "balanced"} if kind.endswith("Classifier") else {}
    folder = tmp_path / "new" / "folder"
    paths = skort.save_graphs(fit(kind, **params), str(folder))
    assert list(paths) == ["forward", "gradient", "training"]
    assert {*paths.values(), folder / "plan.txt"} == set(folder.iterdir())
    assert "update: map" in (folder / "plan.txt").read_text()
    for name, path in paths.items():
        onnx.checker.check_model(path, full_check=True)
        nodes = list(nodes_in(onnx.load(path).graph))
        assert len({node.name for node in nodes} - {""}) == len(nodes)
        assert any(n.name.startswith("gradient/") for n in nodes) == (name != "forward")
        assert any(n.op_type == "Loop" for n in nodes) == (name != "forward")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plan.txt", lambda est: b"buy milk"),
        ("forward.onnx", lambda est: b"not a model"),
        ("forward.onnx", lambda est: est.to_onnx().SerializeToString()),
        ("training.onnx", lambda est: dense().SerializeToString()),
    ],
)
def test_save_graphs_replaces_no_file_of_the_users(name, content, tmp_path):
    est, path = fit("MLPRegressor"), tmp_path / name
    path.write_bytes(before := content(est))
    with pytest.raises(FileExistsError, match=f"{name} exists"):
        skort.save_graphs(est, tmp_path)
    assert {x: x.read_bytes() for x in tmp_path.iterdir()} == {path: before}


def test_save_graphs_removes_only_its_own_earlier_files(tmp_path):
    fewer = fit("MLPRegressor", solver="lbfgs", engine="standard")
    skort.save_graphs(fit("MLPRegressor"), tmp_path)
    paths = skort.save_graphs(fewer, tmp_path)
    assert set(tmp_path.iterdir()) == set(paths.values())
    mine = [tmp_path / "plan.txt", tmp_path / "training.onnx"]
    for path in mine:
        path.write_text("mine")
    skort.save_graphs(fewer, tmp_path)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_saved_forward_graph_predicts(tmp_path):
    est = fit("GraphRegressor", solver="lbfgs")
    paths = skort.save_graphs(est, tmp_path)
    assert list(paths) == ["forward", "gradient"]
    weights = {f"weight/{name}": weight for name, weight in est.weights_.items()}
    results = run(onnx.load(paths["forward"]), X=X, **weights)
    assert_allclose(results["prediction"].ravel(), est.predict(X))


def test_tools_refuse_what_they_cannot_look_into(tmp_path):
    with pytest.raises(NotFittedError):
        skort.save_graphs(make("MLPRegressor"), tmp_path)
    with pytest.raises(TypeError, match="skort estimator"):
        skort.save_graphs(StandardScaler(), tmp_path)
    with pytest.raises(TypeError, match="skort estimator"):
        skort.profile(StandardScaler(), X, VALUES)


@pytest.mark.parametrize("kind", KINDS)
def test_profile_leaves_the_estimator_as_it_was(kind, engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    est = fit(kind)
    before = pickle.dumps(est)
    times = skort.profile(est, X, target_of(est))
    assert pickle.dumps(est) == before
    assert not list(tmp_path.iterdir())
    seconds = [row.seconds for row in times]
    assert seconds == sorted(seconds, reverse=True)
    assert seconds[0] > 0
    names = {row.operator for row in times}
    assert ("Loop" in names) == (engine == "standard")
    assert ("data: rows" in names) == (engine == "fused")


def test_profile_leaves_a_frozen_part_as_it_was():
    init = fit("MLPRegressor", max_iter=2)
    skort.profile(make("MLPRegressor", init=FrozenEstimator(init)), X, VALUES)
    assert init.max_iter == 2


def test_profile_takes_a_subclass_without_max_iter():
    class Small(skort.ORTGraphRegressor):
        def __init__(self):
            super().__init__(dense(dtype=np.float64), batch_size=20, engine="standard")

    one, two = (
        {
            row.operator: row.calls
            for row in skort.profile(Small(), X, VALUES, max_iter=n)
        }
        for n in (1, 2)
    )
    assert two["Tanh"] - one["Tanh"] == len(X) // 20


def test_profile_counts_the_nodes_of_every_step():
    def tanh_calls(batch_size, max_iter):
        est = skort.ORTGraphRegressor(
            dense(dtype=np.float64), batch_size=batch_size, engine="standard"
        )
        pipeline = make_pipeline(StandardScaler(), est)
        times = skort.profile(pipeline, X, VALUES, max_iter=max_iter)
        return {row.operator: row.calls for row in times}["Tanh"]

    assert tanh_calls(4, 3) - tanh_calls(20, 1) == 30 - 2


def test_profile_sees_the_fits_of_a_parallel_wrapper():
    def calls(n_jobs):
        bag = BaggingRegressor(make("SGDRegressor"), 2, n_jobs=n_jobs, random_state=0)
        return {row.operator: row.calls for row in skort.profile(bag, X, VALUES)}

    assert calls(2)["data: rows"] == calls(None)["data: rows"]


def test_time_of_a_loop_leaves_out_its_body():
    def node(operator, start, duration):
        timing = {"ts": start, "dur": duration, "args": {"op_name": operator}}
        return {"cat": "Node", "name": "n_kernel_time", **timing}

    events = [
        node("Neg", 500, 1),
        {"cat": "Session", "name": "model_run"},
        *(node("Add", 0, 5), node("Mul", 11, 7), node("Mul", 21, 2)),
        *(node("If", 20, 5), node("Loop", 10, 30)),
    ]
    times = dict(profile_module._own_times(events))
    assert (times["If"], times["Loop"]) == (5 - 2, 30 - 7 - 5)


def test_profile_warns_when_events_are_dropped(monkeypatch):
    monkeypatch.setattr(profile_module, "_MAX_EVENTS", 10)
    with pytest.warns(UserWarning, match="end of the fit is missing"):
        skort.profile(make("SGDRegressor", engine="standard"), X, VALUES)


def test_profile_counts_the_instructions_of_every_step():
    est = skort.ORTMLPRegressor(hidden_layer_sizes=(5, 3), batch_size=8)
    calls = {
        row.operator: row.calls for row in skort.profile(est, X, VALUES, max_iter=3)
    }
    assert calls["forward: product"] == 2 * 3 * len(X) // 8


def test_show_versions(capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    skort.show_versions()
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    found = dict(line.split(": ") for line in lines if ": " in line)
    assert found["skort"] == skort.__version__
    assert found["scikit-learn"] == sklearn.__version__
    assert found["build"].endswith(onnxruntime.__version__)
    assert "CPUExecutionProvider" in found["providers"]
    assert (found["gradient builder"] == "yes") == ("training" in found["build"])
    assert found["fused kernels"] in ("avx512", "avx2", "baseline")
    assert found["allowed"] == "1"
