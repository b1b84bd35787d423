"""What a fit leaves behind in the process."""

import gc
import pickle
import sys
import weakref

import numpy as np
import onnx.parser
import pytest
from new_process import run_script
from numpy.testing import assert_allclose

import skort
from skort._engines.standard import stepwise
from skort._graph import caches
from skort._steps import trainer

X = np.random.default_rng(0).normal(size=(20, 100)).astype(np.float32)
y = X[:, 0]


def two_layers(seed):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        f (float[N, 100] x) => (float[N] y) { h = MatMul(x, a) y = MatMul(h, b) }""")
    rng = np.random.default_rng(seed)
    for name, shape in {"a": (100, 200), "b": 200}.items():
        values = rng.normal(0, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def test_frozen_weights_are_held_once_and_go_with_their_last_estimator():
    first, second = (
        skort.ORTGraphRegressor(two_layers(1), trainable="b", solver=solver, max_iter=1)
        for solver in ("adam", "sgd")
    )
    answers = first.fit(X, y).predict(X)
    saved = pickle.dumps(first)
    estimators = first, second.fit(X, y), pickle.loads(saved)
    held = [weakref.ref(x) for est in estimators for x in est._frozen.values()]
    assert len(held) == 3
    assert len({id(x()) for x in held}) == 1
    del first, second, estimators
    gc.collect()
    assert held[0]() is None
    assert_allclose(pickle.loads(saved).predict(X), answers)


def test_models_that_differ_only_in_frozen_weights_are_told_apart():
    for model in map(two_layers, (2, 3)):
        est = skort.ORTGraphRegressor(model, trainable="b", max_iter=1).fit(X, y)
        a = onnx.numpy_helper.to_array(model.graph.initializer[0])
        assert_allclose(est.predict(X), X @ a @ est.weights_["b"], atol=1e-5)
        exported = skort.to_onnx(est, X).graph.initializer
        assert a.tobytes() in [tensor.raw_data for tensor in exported]


def test_caches_are_bounded_by_bytes(monkeypatch):
    monkeypatch.setattr(caches, "MAX_BYTES", 100_000)
    for width in range(3, 15):
        mlp = skort.ORTMLPRegressor(hidden_layer_sizes=width, engine="standard")
        mlp.partial_fit(X, y)
    assert trainer.compiled.cache_info().currsize < 6


@pytest.mark.parametrize(
    "params",
    [{"weight_decay": 0.1, "l1_ratio": 0.5}, {"solver": "sgd", "max_grad_norm": 1}],
)
def test_a_call_for_each_step_trains_as_a_loop_does(monkeypatch, params):
    def fit():
        trainer.compiled.cache_clear()
        mlp = skort.ORTMLPRegressor(hidden_layer_sizes=5, batch_size=3, dropout=0.2)
        mlp.set_params(engine="standard", max_iter=40, n_iter_no_change=99)
        mlp.set_params(random_state=0, **params)
        return mlp.fit(X.astype(np.float64), y).predict(X)

    looped = fit()
    monkeypatch.setattr(stepwise, "LARGE_STATE", 0)
    monkeypatch.setattr(stepwise, "_PIECE", 300)
    assert_allclose(fit(), looped, atol=1e-10)
    trainer.compiled.cache_clear()


def test_updates_in_place_spare_the_weights_that_were_kept(monkeypatch):
    def fit():
        trainer.compiled.cache_clear()
        mlp = skort.ORTMLPRegressor(hidden_layer_sizes=5, batch_size=3, random_state=0)
        mlp.set_params(engine="standard", early_stopping=True, validation_fraction=0.4)
        mlp.set_params(learning_rate_init=0.1).fit(X.astype(np.float64), y)
        assert np.argmax(mlp.validation_scores_) < mlp.n_iter_ - 1
        best = mlp.coefs_[0]
        mlp.set_params(early_stopping=False).partial_fit(X, y).partial_fit(X, y)
        assert type(best) is type(mlp.coefs_[0]) is np.ndarray
        return best, mlp.coefs_[0]

    looped = fit()
    monkeypatch.setattr(stepwise, "LARGE_STATE", 0)
    monkeypatch.setattr(stepwise, "_PIECE", 300)
    assert_allclose(fit(), looped, atol=1e-10)
    trainer.compiled.cache_clear()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_of_a_large_fit_is_returned():
    growths = run_script("""
        import gc, resource, numpy as np, skort
        def resident():
            pages = open("/proc/self/statm").read().split()[1]
            return int(pages) * resource.getpagesize()
        for engine in ("standard", "auto"):
            def fit(n):
                mlp = skort.ORTMLPRegressor(hidden_layer_sizes=n, engine=engine)
                mlp.set_params(max_iter=1).fit(np.ones((2, n), np.float32), [0, 1])
            fit(2)
            before = resident()
            fit(3000)
            gc.collect()
            print(resident() - before)
    """)
    assert max(map(int, growths.split())) < 3000 * 3000 * 4


@pytest.mark.parametrize("order", ["fit(), register()", "register(), fit()"])
def test_the_applications_allocator_stays_in_force(order):
    outcome = run_script(f"""
        import numpy as np, onnx.parser, onnxruntime as ort, skort
        def fit():
            mlp = skort.ORTMLPRegressor(hidden_layer_sizes=600, engine="standard")
            mlp.partial_fit(np.ones((2, 600)), [0, 1])  # more than the limit
        def register():
            kind = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
            memory = ort.OrtMemoryInfo("Cpu", kind, 0, ort.OrtMemType.DEFAULT)
            limited = ort.OrtArenaCfg(1 << 21, 1, -1, -1)
            ort.create_and_register_allocator(memory, limited)
        {order}
        options = ort.SessionOptions()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.log_severity_level = 4
        model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["" : 18]>
            f (float[N] x) => (float[N] y) {{ y = Neg(x) }}''')
        own = ort.InferenceSession(model.SerializeToString(), options)
        own.run(None, dict(x=np.ones(9, np.float32)))
        try:
            own.run(None, dict(x=np.ones(1 << 20, np.float32)))
        except Exception as error:
            print(error)
    """)
    assert "Available memory" in outcome
