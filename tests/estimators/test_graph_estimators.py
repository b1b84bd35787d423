import copy
import gc
import pickle
import pickletools
import weakref

import numpy as np
import onnx
import pytest
import skops.io
from graph_examples import dense, initializers_of, parse, quadratic, run
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skort
from skort import ORTGraphClassifier, ORTGraphRegressor
from skort._models.imported.graph_network import GraphNetwork

X = np.random.default_rng(0).normal(size=(60, 3))
Y = np.exp(X[:, :2] / 2)
y = Y[:, 0]
LABELS = np.array(["a", "b", "c"])[X.argmax(axis=1)]
NAMES = ["w1", "w2", "b1", "b2"]


def regressor(model=None, **params):
    model = dense() if model is None else model
    return ORTGraphRegressor(model, **{"max_iter": 3, "random_state": 0, **params})


def assert_same_weights(a, b):
    assert a.weights_.keys() == b.weights_.keys()
    for name, weight in a.weights_.items():
        assert_array_equal(weight, b.weights_[name], strict=True)


def started_from(model, reference, target):
    """Return scikit-learn's `reference`, set to train on from the model's weights."""
    reference.set_params(hidden_layer_sizes=8, activation="tanh", warm_start=True)
    reference.fit(X, target)
    weights = [initializers_of(model)[name].copy() for name in NAMES]
    reference.coefs_, reference.intercepts_ = weights[:2], weights[2:]
    return reference


@pytest.mark.parametrize(
    "params", [{"solver": "lbfgs"}, {"learning_rate_init": 0.02, "tol": 1e-7}]
)
def test_recovers_a_formula_from_noisy_samples(params):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (2000, 2))
    noisy = x**2 @ [2, 3] + x @ [0.5, 0.33333] + 1 + rng.normal(0, 0.1, len(x))
    model = quadratic(a=(0, 0), b=(0, 0), c=0)
    est = ORTGraphRegressor(model, trainable=["a", "b", "c"], random_state=0, **params)
    est.fit(x, noisy)
    for name, expected in {"a": [2, 3], "b": [0.5, 0.33333], "c": 1}.items():
        assert_allclose(est.weights_[name], expected, rtol=0, atol=0.02)
    assert est.weights_["c"].shape == ()


@pytest.mark.parametrize(
    ("ours", "theirs", "target", "width", "params"),
    [
        (ORTGraphRegressor, MLPRegressor, y, 1, {}),
        (ORTGraphRegressor, MLPRegressor, Y, 2, {"solver": "sgd"}),
        (ORTGraphRegressor, MLPRegressor, y, 1, {"loss": "poisson"}),
        (ORTGraphClassifier, MLPClassifier, LABELS == "a", 1, {}),
        (ORTGraphClassifier, MLPClassifier, LABELS, 3, {"solver": "sgd"}),
        (ORTGraphClassifier, MLPClassifier, (Y > 1) + 0, 2, {}),
    ],
)
def test_trains_as_scikit_learns_mlp(ours, theirs, target, width, params):
    params = {"alpha": 0.3, "batch_size": 25, "shuffle": False, "max_iter": 4, **params}
    model, weight = dense(3, width, np.float64), np.linspace(0.5, 2, len(X))
    est = ours(model, **params).fit(X, target, weight)
    reference = started_from(model, theirs(**params), target).fit(X, target, weight)
    for name, expected in zip(NAMES, reference.coefs_ + reference.intercepts_):
        assert_allclose(est.weights_[name], expected, atol=1e-9)
    assert_allclose(est.loss_curve_, reference.loss_curve_[-4:])
    method = "predict_proba" if ours is ORTGraphClassifier else "predict"
    assert_allclose(getattr(est, method)(X), getattr(reference, method)(X), strict=True)


def test_model_is_not_changed_and_every_fit_starts_from_it():
    model = dense()
    est = regressor(model).fit(X, y)
    first = copy.deepcopy(est)
    est.weights_["w1"][:] = 0
    assert_same_weights(est.fit(X, y), first)
    assert est.model is model
    assert model == dense()


def test_patterns_choose_the_weights_and_to_onnx_keeps_the_graph():
    est = regressor(trainable=["*2"]).fit(X, y)
    exported, before = est.to_onnx(), initializers_of(dense())
    onnx.checker.check_model(exported, full_check=True)
    for field in ("node", "input", "output"):
        assert getattr(exported.graph, field) == getattr(dense().graph, field)
    after = initializers_of(exported)
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == set(est.weights_) == {"w2", "b2"}


def test_more_weights_can_be_unfrozen_between_calls():
    est = regressor(trainable="*2").fit(X, y)
    expected = regressor(est.to_onnx()).partial_fit(X, y)
    assert_same_weights(est.set_params(trainable=None).partial_fit(X, y), expected)
    assert len(est.loss_curve_) == 4

    first_layer = est.weights_["w1"]
    est.set_params(trainable="b2").partial_fit(X, y)
    assert list(est.weights_) == ["b2"]
    assert_array_equal(initializers_of(est.to_onnx())["w1"], first_layer)


def test_predictions_follow_edited_weights():
    est = regressor().fit(X, y)
    before = est.predict(X)
    est.weights_["b2"] += 1
    assert_allclose(est.predict(X), before + 1, atol=1e-6)
    est.weights_["b2"] = np.zeros(2)
    with pytest.raises(ValueError, match=r"weights_\['b2'\] has the shape \(2,\)"):
        est.predict(X)
    del est.weights_["b2"]
    with pytest.raises(ValueError, match="weights_ must hold"):
        est.predict(X)


@pytest.mark.parametrize("params", [{}, {"loss": "poisson"}, {"scale_target": True}])
@pytest.mark.parametrize(
    ("model", "target"), [(dense(2, 2), Y), (dense(2, 1), y), (quadratic(), y)]
)
def test_export_gives_what_predict_gives(model, target, params):
    rows = X[:, :2] / 4
    est = regressor(model, **params).fit(rows, target)
    exported, predicted = est.to_onnx(), est.predict(rows)
    onnx.checker.check_model(exported, full_check=True)
    assert exported.graph.output == model.graph.output
    found = run(exported, x=rows.astype(predicted.dtype))["y"]
    assert_allclose(found.reshape(target.shape), predicted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exports_in_a_pipeline(dtype):
    est = ORTGraphClassifier(dense(3, 3), max_iter=3)
    pipeline = make_pipeline(StandardScaler(), est).fit(X.astype(dtype), LABELS)
    results = run(skort.to_onnx(pipeline, X.astype(dtype)), X=X.astype(dtype))
    assert_array_equal(results["label"], pipeline.predict(X))
    assert_allclose(results["probabilities"], pipeline.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "labels", [[False, True], ["no", "yes"], [1, 2**40], ["a", "b", "c"]]
)
def test_classifier_with_a_logit_for_each_class(labels):
    target = np.array(labels)[X[:, : len(labels)].argmax(axis=1)]
    model = dense(3, len(labels))
    est = ORTGraphClassifier(model, learning_rate_init=0.05, max_iter=150)
    assert_array_equal(est.fit(X, target).predict(X), target, strict=True)
    logits = run(est.to_onnx(), x=X.astype(np.float32))["y"]
    assert_allclose(est.predict_proba(X), softmax(logits, axis=1), atol=1e-5)


def test_class_weight_equals_sample_weight():
    est = ORTGraphClassifier(dense(3, 3), max_iter=3, random_state=0)
    expected = clone(est).fit(X, LABELS, np.where(LABELS == "b", 5.0, 1.0))
    assert_same_weights(est.set_params(class_weight={"b": 5}).fit(X, LABELS), expected)


def test_classifier_streams():
    est = ORTGraphClassifier(dense(3, 3), learning_rate_init=0.05)
    est.partial_fit(X[:1], LABELS[:1], classes=["a", "b", "c"])
    for _ in range(40):
        est.partial_fit(X, LABELS)
    assert est.score(X, LABELS) > 0.9


def test_grid_search():
    grid = {"trainable": ["b2", None], "model": [dense().SerializeToString()]}
    est = regressor(learning_rate_init=0.05, max_iter=50)
    assert GridSearchCV(est, grid, cv=2).fit(X, y).best_params_["trainable"] is None


def through_skops(est):
    data = skops.io.dumps(est)
    types = skops.io.get_untrusted_types(data=data)
    assert [name for name in types if "skort" in name] == ["skort.ORTGraphRegressor"]
    return skops.io.loads(data, trusted=types)


@pytest.mark.parametrize("form", ["proto", "bytes", "path"])
@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda est: pickle.loads(pickle.dumps(est)), through_skops],
)
def test_copy_trains_on_without_the_file(tmp_path, form, duplicate):
    path = tmp_path / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, size_threshold=0)
    model = {"proto": dense(), "bytes": dense().SerializeToString(), "path": path}[form]
    est = regressor(model, trainable=["w*"], inputs={"x": slice(3)}).fit(X, y)
    for file in tmp_path.iterdir():
        file.unlink()
    twin = duplicate(est)
    assert twin.get_params() == est.get_params()
    assert_array_equal(twin.predict(X), est.predict(X))
    assert_same_weights(twin.partial_fit(X, y), est.partial_fit(X, y))


def test_pickle_names_no_private_class():
    data = pickle.dumps(regressor(dense().SerializeToString()).fit(X, y), protocol=3)
    names = {arg for code, arg, _ in pickletools.genops(data) if code.name == "GLOBAL"}
    assert {name for name in names if "numpy" not in name} == {
        "skort ORTGraphRegressor"
    }


def test_large_model_is_not_written_out_for_display():
    model = dense(100_000)
    for form, summary in [(model, "ModelProto"), (model.SerializeToString(), "bytes>")]:
        est = ORTGraphRegressor(form, alpha=0.5)
        assert len(repr(est)) < 80
        assert summary in repr(est)
        assert summary.replace(">", "&gt;") in est._repr_html_()
        assert est.model is form


def test_to_onnx_needs_a_fit():
    for kind in (ORTGraphRegressor, ORTGraphClassifier):
        with pytest.raises(NotFittedError):
            kind(dense()).to_onnx()


def test_output_of_one_column_is_never_broadcast():
    flat = parse(
        "f (double[N, 3] x) => (double[N] y) { y = MatMul(x, w) }", w=np.zeros(3)
    )
    column = parse(
        "f (double[N, 3] x) => (double[N, 1] y) { y = MatMul(x, w) }",
        w=np.zeros((3, 1)),
    )
    expected = np.linalg.lstsq(X, y)[0]
    for model in (flat, column):
        est = ORTGraphRegressor(model, solver="lbfgs", tol=1e-10).fit(X, y)
        assert_allclose(est.weights_["w"].ravel(), expected, atol=1e-4)
        assert est.predict(X).shape == y.shape


def test_skl2onnx_model_with_several_targets_in_one_column():
    reference = MLPRegressor(hidden_layer_sizes=4, max_iter=2, random_state=0).fit(X, Y)
    est = regressor(to_onnx(reference, X[:1], target_opset=18), max_iter=1).fit(X, Y)
    assert_allclose(est.loss_curve_, np.mean((reference.predict(X) - Y) ** 2) / 2)


@pytest.mark.parametrize("reference", [LogisticRegression(), MLPClassifier(max_iter=1)])
@pytest.mark.parametrize("labels", [X.argmax(axis=1), X[:, :2].argmax(axis=1)])
def test_model_that_gives_probabilities_is_refused(reference, labels):
    model = to_onnx(reference.fit(X, labels), np.float32(X[:1]), target_opset=18)
    with pytest.raises(ValueError, match="must hold logits"):
        ORTGraphClassifier(model, max_iter=1).fit(X, labels)


@pytest.mark.parametrize(
    ("source", "labels"),
    [
        (skort.ORTMLPClassifier(4), LABELS == "a"),
        (skort.ORTMLPClassifier(4), (Y > 1) + 0),
        (skort.ORTSGDClassifier(loss="log_loss"), LABELS == "a"),
        (skort.ORTSGDClassifier(loss="log_loss"), LABELS),
    ],
)
def test_own_export_of_probabilities_is_refused(source, labels):
    model = source.set_params(max_iter=1, random_state=0).fit(X, labels).to_onnx()
    with pytest.raises(ValueError, match="must hold logits"):
        ORTGraphClassifier(model, max_iter=1).fit(X, labels)


def test_logits_that_start_between_0_and_1_train():
    model = parse(
        "f (double[N, 3] x) => (double[N] y) { y = MatMul(x, w) }", w=np.full(3, 0.3)
    )
    est = ORTGraphClassifier(model, solver="lbfgs").fit(X, X[:, 0] > 0)
    assert est.score(X, X[:, 0] > 0) == 1


def test_poisson_model_that_ends_in_exp_is_refused():
    first = regressor(loss="poisson").fit(X, y)
    regressor(first.to_onnx()).fit(X, y)
    mlp = skort.ORTMLPRegressor(hidden_layer_sizes=4, loss="poisson", max_iter=1)
    for source in (first, mlp.fit(X, y)):
        with pytest.raises(ValueError, match="logarithm"):
            regressor(source.to_onnx(), loss="poisson").fit(X, y)


@pytest.mark.parametrize(
    ("link", "target", "loss"),
    [
        ("Sigmoid", X[:, 0] > 0, "log_loss"),
        ("Softmax", LABELS, "log_loss"),
        ("Exp", y, "poisson"),
        ("Exp", y, "gamma"),
        ("Softplus", y, "tweedie"),
    ],
)
def test_the_remedy_for_a_last_link_works(link, target, loss):
    model = parse(
        f"""f (double[N, 3] x) => (double[N, K] y) {{
            raw = MatMul(x, w)
            linked = {link}(raw)
            y = Identity(linked)
        }}""",
        w=np.zeros((3, 3 if link == "Softmax" else 1)),
    )
    cls = ORTGraphClassifier if loss == "log_loss" else ORTGraphRegressor
    est = cls(model, loss=loss, solver="lbfgs")
    with pytest.raises(ValueError, match="cut it off with output='raw'"):
        est.fit(X, target)
    assert est.set_params(output="raw").fit(X, target).score(X, target) > 0.99


def test_logits_that_are_small_only_for_small_features_train():
    model = parse(
        """f (double[N, 3] x) => (double[N] y) {
            gate = Sigmoid(w)
            shares = Mul(gate, third)
            y = MatMul(x, shares)
        }""",
        w=np.zeros(3),
        third=np.array(1 / 3),
    )
    labels = X.sum(axis=1) > 0
    assert ORTGraphClassifier(model).fit(X, labels).score(X, labels) > 0.95


def test_target_statistics_of_an_export_do_not_train():
    mlp = skort.ORTMLPRegressor(hidden_layer_sizes=4, scale_target=True, max_iter=1)
    mlp.fit(X, y)
    for model in (mlp.to_onnx(), skort.to_onnx(mlp, X)):
        assert len(regressor(model).fit(X, y).weights_) == 4


def test_loaded_estimator_does_not_compare_models_to_predict(monkeypatch):
    est = regressor().fit(X, y)
    expected = est.predict(X)
    loaded = pickle.loads(pickle.dumps(est))
    assert loaded._fitted_network is est._fitted_network
    monkeypatch.delattr(GraphNetwork, "from_builtins")
    assert_array_equal(loaded.predict(X), expected)


def test_network_is_freed_with_its_last_user():
    state = regressor().fit(X, y)._graph
    network = weakref.ref(GraphNetwork.from_builtins(**{**state, "width": 99}))
    gc.collect()
    assert network() is None


def test_float64_swish_is_not_fused_into_a_float32_operator():
    model = parse(
        """f (double[N, 3] x) => (double[N] y) {
            z = MatMul(x, w)
            gate = Sigmoid(z)
            y = Mul(z, gate)
        }""",
        w=np.ones(3),
    )
    est = regressor(model).fit(X, y)
    z = X @ est.weights_["w"]
    assert_allclose(est.predict(X), z / (1 + np.exp(-z)))
