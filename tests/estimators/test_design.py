"""What the estimators promise about their classes, warnings, engines and threads."""

import pickle
import sys
import threading
import warnings

import numpy as np
import onnx.parser
import pytest
from every_estimator import NETWORKS, answers, assert_same, data, every, make, weights
from new_process import run_script
from sklearn.exceptions import ConvergenceWarning

import skort
from skort._graph.tensor import ROWS, placeholder
from skort._graph.walk import nodes_of
from skort._models.dense import Linear, Perceptron
from skort._runtime import kernels
from skort._steps.trainer import Trainer


@pytest.mark.parametrize("name", [x for x in skort.__all__ if x.startswith("ORT")])
def test_a_class_has_its_public_name_and_few_ancestors(name):
    cls = getattr(skort, name)
    assert (cls.__module__, cls.__qualname__) == ("skort", name)
    assert sum(base.__module__.startswith("skort") for base in cls.__mro__) <= 5


@pytest.mark.parametrize(
    "name, params",
    [(name, {"solver": x}) for name in NETWORKS for x in ("adam", "lbfgs")]
    + [("ORTSGDRegressor", {"tol": 0}), ("ORTSGDClassifier", {"tol": 0})],
)
def test_a_warning_points_at_the_callers_line(name, params):
    with pytest.warns(ConvergenceWarning) as caught:
        make(name, **params).fit(*data(name))
    assert [warning.filename for warning in caught] == [__file__]


def test_scikit_learns_classes_may_be_replaced_by_skorts():
    script = """
import numpy as np, sklearn.linear_model, sklearn.neural_network, skort
sklearn.neural_network.MLPRegressor = skort.ORTMLPRegressor
sklearn.linear_model.SGDRegressor = skort.ORTSGDRegressor
X = np.random.default_rng(0).normal(size=(500, 3))
for cls in sklearn.neural_network.MLPRegressor, sklearn.linear_model.SGDRegressor:
    assert cls(random_state=0).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
"""
    run_script(script)


@pytest.mark.parametrize(
    "network",
    [
        Linear((4, 2), np.dtype("f4")),
        *(
            Perceptron((4, 3, 5, 2), np.dtype("f4"), x)
            for x in ("relu", "tanh", "gelu")
        ),
    ],
)
def test_predictions_use_the_graph_that_skl2onnx_gives_training(network):
    X = placeholder("X", network.dtype, (ROWS, 4))
    inputs = [placeholder(w.name, network.dtype, w.shape) for w in network.weights]

    def described(raw):
        nodes = [x for x in nodes_of([raw]) if x.op_type not in ("Cast", "Identity")]
        return [
            (x.op_type, [y.name for y in x.inputs if y in set(inputs)]) for x in nodes
        ]

    training = network.training_forward(X, inputs, ())
    assert described(network.forward(X, inputs)) == described(training)


@every
def test_another_thread_sees_only_whole_models(name):
    X, y = data(name)
    twin, model = (make(name).fit(X, y) for _ in range(2))
    whole = {(twin.t_, weights(twin).tobytes())}
    predictions = {answers(twin, X).tobytes()}
    for _ in range(40):
        whole.add((twin.partial_fit(X, y).t_, weights(twin).tobytes()))
        predictions.add(answers(twin, X).tobytes())

    def train():
        for _ in range(40):
            model.partial_fit(X, y)
            with pytest.raises(ValueError, match="sum to zero"):
                model.fit(
                    X[:, :2] if "Graph" not in name else X,
                    y,
                    sample_weight=np.arange(45) - 22,
                )

    interval, thread = sys.getswitchinterval(), threading.Thread(target=train)
    sys.setswitchinterval(1e-5)
    try:
        thread.start()
        while thread.is_alive():
            copy = pickle.loads(pickle.dumps(model))
            assert (copy.t_, weights(copy).tobytes()) in whole
            assert answers(model, X).tobytes() in predictions
    finally:
        thread.join()
        sys.setswitchinterval(interval)
    assert_same(weights(model), weights(twin))


@every
def test_what_is_set_while_a_fit_runs_is_kept(name, monkeypatch):
    model, call = make(name), Trainer._call

    def meddling(*args):
        model.set_params(alpha=0.5).note = "mine"
        return call(*args)

    monkeypatch.setattr(Trainer, "_call", meddling)
    model.fit(*data(name))
    assert (model.alpha, model.note) == (0.5, "mine")
    monkeypatch.undo()
    assert_same(weights(model), weights(make(name).fit(*data(name))))


def test_a_subclass_is_finalized_only_at_its_end():
    ended = []

    class Logged(skort.ORTMLPRegressor):
        def __del__(self):
            ended.append(type(self).__name__)

    X, y = data("ORTMLPRegressor")
    model = Logged(max_iter=1)
    model.fit(X, y).predict(X)
    assert ended == []
    del model
    assert ended == ["Logged"]


@every
def test_both_engines_give_one_model_and_say_which_ran(name):
    X, y = data(name)
    auto, standard = (make(name, engine=x).fit(X, y) for x in ("auto", "standard"))
    assert (auto.engine_, standard.engine_) == ("fused", "standard")
    assert_same(weights(auto), weights(standard))
    assert b"RunPlan" not in pickle.dumps(auto) + auto.to_onnx().SerializeToString()
    with pytest.raises(ValueError, match="engine='fused' can't take device='cuda:0'"):
        make(name, engine="fused", device="cuda").fit(X, y)


def test_an_operator_that_the_kernels_lack():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        f (double[N, 4] x) => (double[N] y)
        <double[4] w = {1, 1, 1, 1}, int64 one = {1}> {
            sums = CumSum(x, one)
            y = MatMul(sums, w)
        }""")
    X, y = data("ORTGraphRegressor")
    assert skort.ORTGraphRegressor(model, max_iter=1).fit(X, y).engine_ == "standard"
    with pytest.raises(
        ValueError, match="engine='fused' can't take the operator CumSum"
    ):
        skort.ORTGraphRegressor(model, engine="fused").fit(X, y)


def test_without_the_library_auto_warns_once(monkeypatch, tmp_path):
    X, y = data("ORTMLPRegressor")
    monkeypatch.setattr(kernels, "_PATH", tmp_path / "missing")
    try:
        for function in (kernels._library, kernels.is_available):
            function.cache_clear()
        with warnings.catch_warnings(
            record=True, action="always", category=RuntimeWarning
        ) as caught:
            engines = [
                make("ORTMLPRegressor", n_hidden=n).fit(X, y).engine_ for n in (71, 72)
            ]
        assert engines == ["standard"] * 2
        assert ["can't be loaded" in str(x.message) for x in caught] == [True]
        with pytest.raises(ValueError, match="engine='fused' is not available"):
            make("ORTMLPRegressor", n_hidden=73, engine="fused").fit(X, y)
    finally:
        kernels.is_available.cache_clear()
