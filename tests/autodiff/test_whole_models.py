"""Gradients of models as users give them, against differences of the model itself."""

import numpy as np
import onnx.parser
import pytest
from node_cases import NodeCase, runner
from numpy.testing import assert_allclose, assert_array_equal

import skort
from skort._runtime.opsets import check_opset

LARGEST = np.iinfo(np.int64).max


def parse(text, opset=18):
    try:
        check_opset(opset)
    except ValueError as error:
        pytest.skip(str(error))
    imports = f'["" : {opset}, "ai.onnx.ml" : 1]'
    return onnx.parser.parse_model(f"<ir_version: 9, opset_import: {imports}> {text}")


def check(model, **shapes):
    """Check the gradient of each input that is given as a shape, and not as data."""
    rng = np.random.default_rng(0)
    wrt = [name for name, shape in shapes.items() if isinstance(shape, tuple)]
    feeds = shapes | {x: rng.normal(size=shapes[x]).astype(np.float32) for x in wrt}
    NodeCase("", model, feeds).check(wrt, skort.gradient(model, wrt))


def test_transformer_block_of_operators_that_have_only_a_function_body():
    model = parse(
        """g (float[N, T, 8] x, float[8] gain, float[9, 2] cos, float[9, 2] sin,
              int64[N, T] at, bool[N, 1, T, T] mask) => (float[N, T, 8] y) {
            h = RMSNormalization(x, gain)
            q = RotaryEmbedding <num_heads = 2> (h, cos, sin, at)
            y = Attention <q_num_heads = 2, kv_num_heads = 2> (q, q, h, mask)
        }""",
        opset=23,
    )
    at, mask = np.array([[0, 1, 2], [4, 5, 6]]), np.tri(3, dtype=bool)[None, None]
    mask = np.repeat(mask, 2, axis=0)
    check(model, x=(2, 3, 8), gain=(8,), cos=(9, 2), sin=(9, 2), at=at, mask=mask)


def test_tables_of_positions_and_class_weights_do_not_train_by_default():
    model = parse(
        """g (float[N, 1, 2] x, int64[N, 1] at, int64[N, 2] labels) => (float y)
        <float[2] w = {1, 2}, float[1, 1] cos = {0.6}, float[1, 1] sin = {0.8},
        float[1] balance = {2}> {
            h = Mul(x, w)
            q = RotaryEmbedding <num_heads = 1> (h, cos, sin, at)
            y = SoftmaxCrossEntropyLoss(q, labels, balance)
        }""",
        opset=23,
    )
    assert [w.name for w in skort.list_weights(model) if w.trainable] == ["w"]


def test_group_normalization_and_a_loss_with_ignored_rows():
    model = parse(
        """g (float[N, 4, 3] x, float[4] gain, float[4] bias, int64[N, 3] labels)
        => (float y) {
            h = GroupNormalization <num_groups = 2> (x, gain, bias)
            y = SoftmaxCrossEntropyLoss <ignore_index = -100> (h, labels)
        }""",
        opset=21,
    )
    labels = np.array([[0, -100, 3], [1, 1, -100]])
    check(model, x=(2, 4, 3), gain=(4,), bias=(4,), labels=labels)


def test_one_tensor_as_several_inputs_of_a_function():
    model = parse(
        """g (float[3] x) => (float[3] y, float[1] mean) {
            y, mean = LayerNormalization(x, x, x)
        }"""
    )
    check(model, x=(3,))


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        ", scan_input_axes = [1], scan_input_directions = [1]",
        ", scan_output_axes = [-1], scan_output_directions = [1]",
    ],
)
def test_scan_whose_body_declares_no_types(attributes):
    model = parse(
        f"""g (float[3] start, float[3, 3] x, float[3] w)
        => (float[3] last, float[3, 3] y) <int64 zero = {{0}}, int64 one = {{1}}> {{
            last, count, y = Scan(start, zero, x) <num_scan_inputs = 1 {attributes},
                body = b (state, i, row) => (next, j, out) {{
                    scaled = Mul(state, w)
                    sum = Add(scaled, row)
                    next = Tanh(sum)
                    j = Add(i, one)
                    factor = Cast <to = 1> (j)
                    out = Mul(sum, factor)
                }}>
        }}"""
    )
    check(model, start=(3,), x=(3, 3), w=(3,))


LOOP = """g (float[2] x, float[2] w) => (float[2] y) <int64 n = {2}, bool go = {1}> {
    h = Loop(n, go, x) <body = b (int64 i, bool c, s) => (more, t) {
        more = Identity(c)
        t = Mul(s, s)
    }>
    y = Mul(h, w)
}"""


def test_loop_that_declares_no_type_for_what_it_carries():
    check(parse(LOOP), x=np.float32([1, 2]), w=(2,))
    with pytest.raises(ValueError, match="operator Loop, at the node 'h/Loop'"):
        skort.gradient(parse(LOOP), ["x"])


def test_refusal_inside_a_body_names_both_nodes():
    model = parse(
        """g (float[4, 2, 2] x) => (float[4] y) {
            y = Scan(x) <num_scan_inputs = 1, body = b (m) => (d) { d = Det(m) }>
        }"""
    )
    with pytest.raises(ValueError, match=r"Scan node 'y/Scan'.*Det, at .*d/Det"):
        skort.gradient(model, ["x"])


@pytest.mark.parametrize("size", ["5", "N"])
@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (3, 0, -2),
        (-1, -LARGEST, -1),
        (-2, LARGEST, -1),
        (9, 2**31 - 1, -2),
        (-9, -9, -1),
    ],
)
def test_slice_with_a_negative_step(size, start, end, step):
    model = parse(
        f"""g (float[{size}] x) => (float y) <int64[1] start = {{{start}}},
        int64[1] end = {{{end}}}, int64[1] axis = {{0}}, int64[1] step = {{{step}}},
        int64[5] counts = {{1, 2, 3, 4, 5}}> {{
            part = Slice(x, start, end, axis, step)
            picked = Slice(counts, start, end, axis, step)
            factors = Cast <to = 1> (picked)
            factor = ReduceSum <keepdims = 0> (factors)
            terms = Mul(part, factor)
            y = ReduceSum <keepdims = 0> (terms)
        }}"""
    )
    check(model, x=(5,))


def test_reflection_along_axes_that_are_fed():
    model = parse(
        """g (float[2, 3] x, int64[1] axes) => (float[A, B] y) <int64[2] n = {2, 1}> {
            y = Pad <mode = "reflect"> (x, n, "", axes)
        }"""
    )
    check(model, x=(2, 3), axes=np.array([1]))


@pytest.mark.parametrize("shape", ["2, 0", "A, B"])
def test_reshape_of_an_empty_tensor(shape):
    model = parse(
        f"""g (float[{shape}] x, float[3] w) => (float[3] y) <int64[1] flat = {{-1}}> {{
            none = Reshape(x, flat)
            y = Concat <axis = 0> (none, w)
        }}"""
    )
    check(model, x=(2, 0), w=(3,))


def test_zero_vector_has_no_gradient_through_its_normalization():
    model = parse("g (float[2, 2] x) => (float[2, 2] y) { y = LpNormalization(x) }")
    feeds = {"x": np.float32([[0, 0], [0, 2]]), "y_grad": np.ones((2, 2), np.float32)}
    found = runner(skort.gradient(model, ["x"]))(feeds)["x_grad"]
    assert_array_equal(found, [[0, 0], [0.5, 0]])


def test_resize_to_computed_sizes_leaves_the_batch_axis_alone():
    model = parse(
        """g (float[N, 2, 3] x) => (float[N, 2, 7] y) <int64[1] length = {7}> {
            kept = Shape <end = 2> (x)
            sizes = Concat <axis = 0> (kept, length)
            y = Resize <mode = "linear"> (x, "", "", sizes)
        }"""
    )
    check(model, x=(4, 2, 3))
    operators = [node.op_type for node in skort.gradient(model, ["x"]).graph.node]
    assert operators.count("MatMul") == 1


@pytest.mark.parametrize(
    ("n_in", "n_out"), [(100_000, 150_001), (100_000, 7), (311, 100), (40, 1000)]
)
@pytest.mark.parametrize(
    "settings",
    [
        'mode = "nearest"',
        'mode = "linear", coordinate_transformation_mode = "align_corners"',
        'mode = "cubic", exclude_outside = 1',
        'mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"',
        'mode = "linear", antialias = 1',
        'mode = "cubic", antialias = 1',
    ],
)
def test_resize_of_a_long_axis(settings, n_in, n_out):
    """A dense matrix for the longest would take 60 GB."""
    if "antialias" in settings and n_out == 7:
        n_in = 500
    width = n_in if n_in > 1000 else "W"
    model = parse(
        f"""g (float[N, 1, 1, {width}] x) => (float[N, 1, 1, {n_out}] y) <
            float[8] roi = {{0, 0, 0, 1.2, 1, 1, 1, 0.3}},
            int64[4] sizes = {{2, 1, 1, {n_out}}}
        > {{ y = Resize <{settings}> (x, roi, "", sizes) }}"""
    )
    rng = np.random.default_rng(0)
    x, g = (rng.standard_normal((2, 1, 1, n), np.float32) for n in (n_in, n_out))
    found = runner(skort.gradient(model, ["x"]))({"x": x, "y_grad": g})
    # Resize is linear, so its gradient is its transpose.
    products = (found["y"] * g).astype(float), (x * found["x_grad"]).astype(float)
    assert products[0].sum() == pytest.approx(products[1].sum(), abs=1e-3)


@pytest.mark.parametrize("scales", ["1, 1.1, 2, 1", "1, 2, 1.1, 1", "1, 1, 1.1, 2"])
def test_cubic_resize_with_a_scale_that_changes_no_size(scales):
    model = parse(
        f"""g (float[N, 4, 4, 3] x) => (float[N, H, W, C] y)
        <float[4] scales = {{{scales}}}> {{
            y = Resize <mode = "cubic"> (x, "", scales)
        }}"""
    )
    try:
        runner(model)({"x": np.ones((1, 4, 4, 3), np.float32)})
    except Exception as error:
        if "'Cubic' mode only support" not in str(error):
            raise
        pytest.skip("This runtime has no cubic Resize of channels-last images.")
    check(model, x=(2, 4, 4, 3))


@pytest.mark.parametrize("mode", ['"cubic"', '"linear", antialias = 1'])
def test_crop_by_the_antialiasing_kernel_is_refused(mode):
    model = parse(
        f"""g (float[N, 4, 4, 3] x) => (float[N, 8, 4, 3] y)
        <float[8] roi = {{0, 0.2, 0.1, 0, 1, 0.9, 1.2, 1}}, float[4] s = {{1, 2, 1, 1}}>
        {{
            y = Resize <
                mode = {mode}, coordinate_transformation_mode = "tf_crop_and_resize"
            > (x, roi, s)
        }}"""
    )
    with pytest.raises(ValueError, match="Resize with tf_crop_and_resize"):
        skort.gradient(model, ["x"])


@pytest.mark.parametrize(("layer", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_estimator_trains_a_recurrent_layer(layer, gates):
    model = parse(
        f"""g (float[N, 5, 1] x) => (float[N, 1] y) <int64[1] first = {{0}}> {{
            steps = Transpose <perm = [1, 0, 2]> (x)
            all, last = {layer} <hidden_size = 6> (steps, w, r)
            h = Squeeze(last, first)
            y = MatMul(h, head)
        }}"""
    )
    rng = np.random.default_rng(0)
    shapes = {"w": (1, 6 * gates, 1), "r": (1, 6 * gates, 6), "head": (6, 1)}
    for name, shape in shapes.items():
        values = rng.normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    X = rng.uniform(-1, 1, (100, 5))
    y = X[:, 2] - X[:, 4]  # it takes a memory of two steps
    est = skort.ORTGraphRegressor(
        model, learning_rate_init=0.03, batch_size=32, max_iter=60, random_state=0
    )
    assert est.fit(X, y).score(X, y) > 0.95


def assert_same_outputs(model, x):
    expected = runner(model)({"x": x})
    found = skort.ForwardBackward(model, ["x"]).forward({"x": x})
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=1e-5, strict=True)


SCORES = np.float32([[0.25], [-0.125], [0], [0.375]])


@pytest.mark.parametrize(
    "transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
)
def test_linear_regressor_with_one_target(transform):
    model = parse(
        f"""g (float[N, 1] x) => (float[N, 1] y) {{
            y = ai.onnx.ml.LinearRegressor <coefficients = [1.5], intercepts = [0.25],
                post_transform = "{transform}"> (x)
        }}"""
    )
    assert_same_outputs(model, SCORES)
    NodeCase("", model, {"x": SCORES}).check(["x"], skort.gradient(model, ["x"]))


def classifier(transform, labels="[5, 7]"):
    return parse(
        f"""g (float[N, 1] x) => (int64[N] label, float[N, 2] y) {{
            label, y = ai.onnx.ml.LinearClassifier <coefficients = [1.5],
                intercepts = [0.0], classlabels_ints = {labels},
                post_transform = "{transform}"> (x)
        }}"""
    )


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"])
def test_linear_classifier_with_one_score(transform):
    assert_same_outputs(classifier(transform), SCORES)
    check(classifier(transform), x=(4, 1))


def test_linear_classifier_that_onnxruntime_has_no_answer_for():
    with pytest.raises(ValueError, match="one score can't have post_transform=PROBIT"):
        skort.gradient(classifier("PROBIT"))
    with pytest.raises(ValueError, match=r"two class labels\. Got 3"):
        skort.gradient(classifier("NONE", "[1, 2, 3]"))


def test_scaler_keeps_the_digits_of_a_double():
    model = parse(
        """g (double[N, 1] x) => (float[N, 1] y) {
            positive = Abs(x)
            y = ai.onnx.ml.Scaler <offset = [1073741824.0], scale = [0.5]> (positive)
        }"""
    )
    assert_same_outputs(model, 2.0**30 + np.array([[1], [-2.5]]))
