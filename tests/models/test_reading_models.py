import numpy as np
import onnx
import pytest
from graph_examples import dense, initializers_of, parse, quadratic, run
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skort
from skort._graph.inline import inline
from skort._graph.tensor import ROWS, placeholder
from skort._graph.walk import nodes_of

X = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)


def trainable(model):
    return [weight.name for weight in skort.list_weights(model) if weight.trainable]


def gradients(model, x=X, wrt=None):
    """Return the outputs, and the gradients of the sum of the output `y`."""
    passes = skort.ForwardBackward(model, wrt)
    outputs = passes.forward({"x": x})
    return outputs["y"], passes.backward({"y": np.ones_like(outputs["y"])})


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(
        dense(), path, save_as_external_data=True, location="data", size_threshold=0
    )
    return path


def test_sources(external):
    expected = skort.gradient(dense())
    feeds = {"x": X, "y_grad": X[:, :1].copy()}
    for source in (dense().SerializeToString(), external, str(external)):
        found = run(skort.gradient(source), **feeds)
        assert_array_equal(found["w1_grad"], run(expected, **feeds)["w1_grad"])
    with pytest.raises(TypeError, match="ModelProto, its bytes or a path"):
        skort.gradient({})


def test_every_truncation_is_reported(tmp_path):
    data = quadratic().SerializeToString()
    for size in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            skort.list_weights(data[:size])
    (tmp_path / "cut.onnx").write_bytes(data[:50])
    with pytest.raises(ValueError, match=r"cut\.onnx' is truncated"):
        skort.list_weights(tmp_path / "cut.onnx")


def test_external_data_errors(external):
    with pytest.raises(ValueError, match=r"external data \['data'\].*model's path"):
        skort.gradient(external.read_bytes())
    data = external.with_name("data")
    data.write_bytes(data.read_bytes()[:-10])
    with pytest.raises(ValueError, match="truncated"):
        skort.gradient(external)
    data.unlink()
    with pytest.raises(FileNotFoundError, match=r"external data \['data'\].*missing"):
        skort.gradient(external)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Mul(x, v)", "reads 'v' before it is made"),
        ("y = Times(x, w)", "ONNX has no operator Times"),
        ("z = Mul(x, w)", "nothing makes its output 'y'"),
        ("y = MatMul(w, x)", "MatMul cannot be applied"),
        ("y = Relu(x)", "nothing to train"),
    ],
)
def test_faulty_graphs(body, message):
    model = parse(f"g (float[2, 3] x) => (float[2, 3] y) {{ {body} }}", w=X[0])
    with pytest.raises(ValueError, match=message):
        skort.gradient(model)


def test_weight_errors():
    model = parse(
        """g (float[N, 3] x) => (float[N, 3] y) {
            s = Sign(flat)
            z = Mul(x, s)
            y = Add(z, w)
        }""",
        w=X[0],
        flat=X[1],
        unused=X[2],
    )
    assert trainable(model) == ["w"]
    with pytest.raises(ValueError, match=r"Unknown weight name 'W'.*'w'"):
        skort.gradient(model, ["W"])
    for name in ("flat", "unused"):
        with pytest.raises(ValueError, match=f"'{name}' has no differentiable path"):
            skort.gradient(model, [name])


def test_opset_13():
    model = parse(
        """g (float[N, 4] x) => (float[N] y) {
            z = Mul(x, w)
            left, right = Split <axis = 1> (z)
            y = ReduceMean <axes = [1], keepdims = 0> (right)
        }""",
        opset=13,
        w=np.ones(4, np.float32),
    )
    assert_allclose(gradients(model, np.ones((3, 4)))[1]["w"], [0, 0, 1.5, 1.5])
    with_loss = run(
        skort.add_loss(model), x=np.ones((3, 4), "f4"), y_true=np.zeros(3, "f4")
    )
    assert with_loss["loss"] == 0.5


def test_opset_newer_than_the_runtime():
    model = dense()
    model.opset_import[0].version = 99
    with pytest.raises(
        ValueError, match=r"opset 99, but onnxruntime .* at opset \d\d\."
    ):
        skort.gradient(model)


def test_ir_version_newer_than_the_runtime():
    model = dense()
    model.ir_version = 99
    assert run(skort.add_loss(model), x=X, y_true=X[:, :1].copy())["loss"] > 0


def test_local_functions():
    model = parse(
        """g (float[N, 3] x) => (float[N, 3] y) {
            h = local.scale(x, w)
            y = local.scale(h, w)
        }
        <domain: "local", opset_import: ["" : 18]>
        scale (a, b) => (c) { c = Mul(a, b) }""",
        w=X[0],
    )
    assert_allclose(gradients(model)[1]["w"], 2 * X[0] * X.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_dropout_is_switched_off(training, recwarn):
    model = parse(
        """g (float[N, 3] x) => (float[N, 3] y) {
            z = Mul(x, w)
            y, mask = Dropout(z, p, on)
        }""",
        w=X[0],
        p=np.float32(0.5),
        on=training,
    )
    y, found = gradients(model)
    assert ["Dropout in training mode" in str(w.message) for w in recwarn] == [
        True
    ] * training
    assert_array_equal(y, X * X[0])
    assert_allclose(found["w"], X.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("variance", ["ones", "alias"])
def test_tensor_in_a_trainable_and_a_fixed_role_is_split(variance):
    model = parse(
        f"""g (float[N, 3] x) => (float[N, 3] y) {{
            alias = Identity(ones)
            y = BatchNormalization <epsilon = 0.0> (x, ones, zeros, zeros, {variance})
        }}""",
        ones=np.ones(3, np.float32),
        zeros=np.zeros(3, np.float32),
    )
    assert trainable(model) == ["ones", "zeros"]
    found = gradients(model)[1]
    assert_allclose(found["ones"], X.sum(axis=0), rtol=1e-5)
    assert_allclose(found["zeros"], len(X))


def test_tensor_shared_by_normalisation_layers_warns():
    model = parse(
        """g (float[N, 3] x) => (float[N, 3] y) {
            h = LayerNormalization(x, gain)
            alias = Identity(gain)
            z = LayerNormalization(h, alias)
            y = Mul(z, w)
        }""",
        gain=np.ones(3, np.float32),
        w=X[0],
    )
    with pytest.warns(UserWarning, match=r"\['gain'\] is shared by several normal"):
        skort.gradient(model)


def test_settings_do_not_train_by_default():
    model = parse(
        """g (float[N, 3] x) => (float[N, 3] y) {
            z = Mul(x, w)
            p = Pow(z, power)
            y = Clip(p, low)
        }""",
        w=X[0],
        power=np.float32([2, 2, 2]),
        low=np.float32([0.1]),
    )
    assert trainable(model) == ["w"]


def test_squeeze_behind_a_condition_on_a_size():
    model = parse(
        """g (float[N, 3] x) => (float[N] y)
        <int64[1] last = {-1}, int64[1] one = {1}> {
            z = MatMul(x, w)
            shape = Shape(z)
            size = Gather(shape, last)
            is_one = Equal(size, one)
            y = If(is_one) <
                then_branch = squeeze () => (float[N] a) { a = Squeeze(z, last) },
                else_branch = keep () => (float[N, M] b) { b = Identity(z) }
            >
        }""",
        w=X[:3, :1],
    )
    assert_allclose(gradients(model)[1]["w"][:, 0], X.sum(axis=0), rtol=1e-5)


def test_control_flow_needs_no_rule_if_it_is_frozen():
    model = parse(
        """g (float[N, 3] x) => (float[N, 3] y) <int64 n = {2}, bool go = {1}> {
            h = Loop(n, go, x) <body = b (int64 i, bool c, float[N, 3] s)
                                     => (bool more, float[N, 3] t) {
                more = Identity(c)
                shifted = Add(s, x)
                t = Mul(shifted, inner)
            }>
            y = Mul(h, w)
        }""",
        inner=np.float32([2]),
        w=X[0],
    )
    y, found = gradients(model, wrt=["w"])
    assert_allclose(y, 10 * X * X[0], rtol=1e-5)
    assert_allclose(found["w"], 10 * X.sum(axis=0), rtol=1e-5)
    with pytest.raises(ValueError, match="no gradient rule for the operator Loop"):
        skort.gradient(model)


def test_shape_arithmetic_is_followed():
    model = parse(
        """g (float[N, 4, 6] x) => (float[N, 24] y)
        <int64[1] two = {2}, int64[2] tail = {4, 3}, int64[2] flat = {-1, 24}> {
            rows = Shape <end = 1> (x)
            twice = Mul(rows, two)
            target = Concat <axis = 0> (twice, tail)
            split = Reshape(x, target)
            y = Reshape(split, flat)
        }"""
    )
    y = inline(model, {"x": placeholder("x", np.float32, (ROWS, 4, 6))})["y"]
    assert y.shape == (ROWS, 24)
    assert [node.op_type for node in nodes_of([y])] == ["Reshape", "Reshape"]


def test_linear_regressor_of_skl2onnx():
    y = np.c_[X @ [1, 2, 3], X[:, 0] + 1]
    pipeline = make_pipeline(StandardScaler(), LinearRegression()).fit(X, y)
    model = to_onnx(pipeline, X, target_opset=18)
    names = ["LinearRegressor.coefficients", "LinearRegressor.intercepts"]
    assert trainable(model) == names

    derived = skort.gradient(model)
    assert_allclose(initializers_of(derived)[names[0]], pipeline[-1].coef_, atol=1e-6)
    results = run(derived, X=X, variable_grad=np.float32(y))
    assert_allclose(results["variable"], y, atol=1e-5)
    assert_allclose(
        results[f"{names[0]}_grad"], y.T @ pipeline[0].transform(X), atol=1e-4
    )


@pytest.mark.parametrize("labels", [[0, 1], ["a", "b", "c"]])
@pytest.mark.parametrize(
    "classifier",
    [LogisticRegression(), MLPClassifier((4,), max_iter=5, random_state=0)],
)
def test_classifiers_of_skl2onnx(classifier, labels):
    classifier.fit(X, np.resize(labels, len(X)))
    passes = skort.ForwardBackward(to_onnx(classifier, X, target_opset=18))
    label, probability = passes.forward({"X": X}).values()
    assert_array_equal(label, classifier.predict(X))
    assert_allclose(probability, classifier.predict_proba(X), atol=1e-6)

    seed = np.float32(probability > 0.4)
    for name, gradient in passes.backward({"output_probability": seed}).items():
        step = 1e-3 * np.sign(gradient)
        below, above = (
            passes.forward({"X": X, name: passes.weights[name] + shift})[
                "output_probability"
            ]
            for shift in (-step, step)
        )
        assert_allclose(
            np.sum(seed * (above - below)) / 2, np.sum(gradient * step), 1e-2
        )


def test_mlp_of_skl2onnx_has_scikit_learns_gradient():
    x, y = X.astype(float), X.sum(axis=1, dtype=float)
    mlp = MLPRegressor(
        hidden_layer_sizes=(4,), solver="sgd", momentum=0, alpha=0, random_state=0
    ).partial_fit(x, y)
    derived = skort.gradient(
        skort.add_loss(to_onnx(mlp, x, target_opset=18)), loss="loss"
    )
    found = run(derived, X=x, y_true=y[:, None])["coefficient_grad"]
    before = mlp.coefs_[0].copy()
    mlp.partial_fit(x, y)
    assert_allclose(
        found, (before - mlp.coefs_[0]) / mlp.learning_rate_init, atol=1e-10
    )


@pytest.mark.parametrize(
    ("pool", "attributes", "windows"),
    [
        ("MaxPool", "strides = [2], pads = [1, 1]", [[0], [1, 2], [3, 4]]),
        ("AveragePool", "strides = [2], pads = [1, 1]", [[0], [1, 2], [3, 4]]),
        ("AveragePool", "strides = [2]", [[0, 1], [2, 3], [4]]),
        ("MaxPool", "strides = [5]", [[0, 1]]),
        ("AveragePool", 'strides = [3], auto_pad = "SAME_UPPER"', [[0, 1], [3, 4]]),
    ],
)
def test_ceil_mode_adds_no_window_past_the_input(pool, attributes, windows):
    model = parse(
        f"""
        pooled (float[N, 1, 5] x) => (float[N, 1, 1] y) {{
            z = {pool} <kernel_shape = [2], ceil_mode = 1, {attributes}> (x)
            y = GlobalAveragePool(z)
        }}"""
    )
    x, expected = np.arange(5, dtype=np.float32), np.zeros(5)
    for window in windows:
        read = window[-1:] if pool == "MaxPool" else window
        expected[read] += 1 / (len(read) * len(windows))
    passes = skort.ForwardBackward(model, ["x"])
    assert_allclose(passes.forward({"x": [[x]]})["y"], x @ expected, rtol=1e-6)
    assert_allclose(passes.backward({"y": [[[1]]]})["x"][0, 0], expected, rtol=1e-6)


@pytest.mark.filterwarnings("error")
def test_float16_weights_are_listed_without_a_warning():
    model = parse(
        "half (float16[N, 2] x) => (float16[N, 2] y) { y = Mul(x, w) }",
        w=np.ones(2, np.float16),
    )
    assert [weight.trainable for weight in skort.list_weights(model)] == [True]
