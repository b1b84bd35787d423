import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from graph_examples import dense, parse, quadratic, run
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_softmax, xlogy

import skort
from skort import ops
from skort._runtime.profiler import profiling

X = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [2, 2]], float)
Y = np.array([-1, -2.5, 1.66667, 0.16667, 1.66668])
TWO_OUTPUTS = """
    pair (double[N, 2] x) => (double[N, 2] u, double[N, 2] v, int64[N, 1] best)
    <double[2] w = {1, 2}> {
        u = Mul(x, w)
        v = Exp(u)
        best = ArgMax <axis = 1> (v)
    }"""


def identity(width):
    return parse(
        f"same (double[N, {width}] x) => (double[N, {width}] y) {{ y = Identity(x) }}"
    )


def names(values):
    return [value.name for value in values]


def test_known_answer():
    with_loss = skort.add_loss(quadratic(), reduction="sum")
    derived = skort.gradient(with_loss, ["a", "b", "c"], "loss")
    onnx.checker.check_model(derived, full_check=True)
    assert names(derived.graph.input) == ["x", "y_true"]
    results = run(derived, x=X, y_true=Y)
    assert list(results) == ["y", "loss", "a_grad", "b_grad", "c_grad"]
    assert_allclose(results["loss"], 266.277, atol=1e-3)
    assert_allclose(results["a_grad"], [96.667, 93.333], atol=1e-3)
    assert_allclose(results["b_grad"], [54.667, 51.333], atol=1e-3)
    assert_allclose(results["c_grad"], 38.333, atol=1e-3)


@pytest.mark.parametrize(
    "tool", [skort.add_loss, skort.gradient, skort.list_weights, skort.ForwardBackward]
)
def test_model_is_not_changed(tool):
    model = quadratic()
    before = model.SerializeToString()
    tool(model)
    assert model.SerializeToString() == before


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_reductions(reduction, weighted):
    weight = np.arange(5.0) if weighted else np.ones(5)
    model = skort.add_loss(quadratic(), reduction=reduction, weighted=weighted)
    onnx.checker.check_model(model, full_check=True)
    results = run(model, x=X, y_true=Y, **{"sample_weight": weight} if weighted else {})
    rows = weight * (results["y"] - Y) ** 2 / 2
    expected = {"none": rows, "sum": rows.sum(), "mean": rows.sum() / weight.sum()}
    assert_allclose(results["loss"], expected[reduction], strict=True)


@pytest.mark.parametrize(
    ("loss", "width", "formula"),
    [
        ("squared_error", 3, lambda y, z: np.mean((y - z) ** 2 / 2, axis=1)),
        ("absolute_error", 3, lambda y, z: np.mean(abs(y - z), axis=1)),
        ("poisson", 1, lambda y, z: (np.exp(z) - y * z + xlogy(y, y) - y)[:, 0]),
        ("log_loss", 1, lambda y, z: (np.logaddexp(0, z) - y * z)[:, 0]),
        ("log_loss", 3, lambda y, z: -np.sum(y * log_softmax(z, axis=1), axis=1)),
        (lambda y, z: ops.exp(y - z), 3, lambda y, z: np.mean(np.exp(y - z), axis=1)),
    ],
)
def test_losses(loss, width, formula):
    z = np.random.default_rng(0).normal(size=(4, width))
    y = np.eye(3)[[0, 2, 1, 0], :width]
    model = skort.add_loss(identity(width), loss, "none")
    assert_allclose(run(model, x=z, y_true=y)["loss"], formula(y, z))


def test_log_loss_has_its_gradient_at_zero_and_in_the_tails():
    z, y = np.array([[0.0], [0], [60], [-60]]), np.array([[0.0], [1], [0], [1]])
    derived = skort.gradient(
        skort.add_loss(identity(1), "log_loss", "sum"), "x", "loss"
    )
    assert_allclose(run(derived, x=z, y_true=y)["x_grad"], expit(z) - y)


def test_constants_of_a_loss_do_not_train():
    model = skort.add_loss(
        dense(n_outputs=2), lambda y, z: np.array([1, 2]) * abs(y - z)
    )
    assert names(skort.list_weights(model)) == ["w1", "b1", "w2", "b2"]


def test_output_picks_among_several():
    model = parse(TWO_OUTPUTS)
    results = run(skort.add_loss(model, output="v"), x=X, y_true=X)
    assert_allclose(results["loss"], np.mean((results["v"] - X) ** 2) / 2)
    with pytest.raises(ValueError, match=r"\['u', 'v'\].*output="):
        skort.add_loss(model)
    with pytest.raises(ValueError, match="no float output 'best'"):
        skort.add_loss(model, output="best")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: skort.add_loss(m, "mse"), "loss must be a function or one of"),
        (lambda m: skort.add_loss(m, reduction="max"), "reduction must be one of"),
        (
            lambda m: skort.add_loss(skort.add_loss(m), output="y"),
            "'loss' is already in",
        ),
        (lambda m: skort.gradient(m, loss="y"), "must name a scalar output"),
        (lambda m: skort.gradient(m, loss="cost"), "no float output 'cost'"),
        (lambda m: skort.gradient(m, gradients="torch"), "gradients must be one of"),
        (lambda m: skort.gradient(m, ["axes"]), "'axes' holds int64"),
        (lambda m: skort.gradient(m, []), "list of names is empty"),
        (lambda m: skort.gradient(m, ["t*"]), "Give their full names"),
        (lambda m: skort.gradient(skort.gradient(m)), "'a_grad' is already in use"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(quadratic())


def test_gradient_without_a_loss_takes_one_for_each_float_output():
    derived = skort.gradient(parse(TWO_OUTPUTS), ["w", "x"])
    assert names(derived.graph.input) == ["x", "u_grad", "v_grad"]
    results = run(derived, x=X, u_grad=X + 1, v_grad=X - 1)
    du = (X + 1) + (X - 1) * results["v"]
    assert_allclose(results["w_grad"], np.sum(du * X, axis=0))
    assert_allclose(results["x_grad"], du * [1, 2])


def test_initializer_that_is_an_input_can_still_be_fed():
    model = parse(
        "line (double[N] x, double[1] w) => (double[N] y) { y = Mul(x, w) }", w=[2.0]
    )
    derived, feeds = skort.gradient(model, ["x"]), {"x": Y, "y_grad": np.ones(5)}
    assert_array_equal(run(derived, **feeds)["x_grad"], 2)
    assert_array_equal(run(derived, **feeds, w=np.array([3.0]))["x_grad"], 3)


def test_axes_that_are_an_input_stay_constant():
    model = quadratic()
    model.graph.input.append(onnx.helper.make_tensor_value_info("axes", 7, [1]))
    derived = skort.gradient(skort.add_loss(model, reduction="sum"), loss="loss")
    assert names(derived.graph.input) == ["x", "y_true"]
    assert_allclose(run(derived, x=X, y_true=Y)["a_grad"], [96.667, 93.333], atol=1e-3)


def test_weight_that_is_an_output_needs_a_loss():
    model = parse(
        "line (double[N] x) => (double[N] y, double[1] w) { y = Mul(x, w) }", w=[2.0]
    )
    with pytest.raises(ValueError, match="'w_grad' would be both"):
        skort.gradient(model)


def test_output_without_a_declared_type():
    model = quadratic()
    model.graph.output[0].ClearField("type")
    results = run(skort.add_loss(model, reduction="sum"), x=X, y_true=Y)
    assert_allclose(results["loss"], 266.277, atol=1e-3)
    est = skort.ORTGraphRegressor(model, scale_target=True).partial_fit(X, Y)
    assert_allclose(run(est.to_onnx(), x=X)["y"], est.predict(X))


@pytest.mark.parametrize("width", [1, 3])
def test_log_loss_of_an_output_whose_width_is_open(width):
    z = np.random.default_rng(0).normal(size=(4, width))
    y = np.eye(3)[[0, 2, 1, 0], :width]
    found, expected = (
        run(
            skort.gradient(skort.add_loss(model, "log_loss"), "x", "loss"),
            x=z,
            y_true=y,
        )
        for model in (identity("K"), identity(width))
    )
    for name in ("loss", "x_grad"):
        assert_allclose(found[name], expected[name])


def test_list_weights():
    model = quadratic()
    model.graph.node[1].name = "curve"
    assert skort.list_weights(model) == [
        ("axes", (1,), "ReduceSum", False),
        ("a", (2,), "Mul curve", True),
        ("b", (2,), "Mul", True),
        ("c", (), "Add", False),
        ("two", (), "Pow", False),
    ]


@pytest.mark.parametrize("wrap", [np.asarray, onnxruntime.OrtValue.ortvalue_from_numpy])
def test_forward_backward_equals_gradient(wrap):
    model, wrt = parse(TWO_OUTPUTS), ["w", "x"]
    expected = run(skort.gradient(model, wrt), x=X, u_grad=0 * X, v_grad=X)
    passes = skort.ForwardBackward(model, wrt)
    outputs = passes.forward({"x": wrap(X)})
    assert list(outputs) == ["u", "v", "best"]
    assert_array_equal(outputs["v"], expected["v"])
    for name, found in passes.backward({"v": wrap(X)}).items():
        assert_allclose(found, expected[f"{name}_grad"])


def test_backward_does_not_run_the_forward_pass_again():
    passes = skort.ForwardBackward(dense())
    outputs = passes.forward({"x": np.ones((2, 3))})
    with profiling() as recorded:
        passes.backward(outputs)
    ran = [
        event["args"]["op_name"]
        for event in recorded.events
        if event["name"].endswith("kernel_time")
    ]
    assert "Tanh" not in ran
    assert ran.count("Gemm") == 3


def test_arrays_can_be_overwritten_between_the_passes():
    passes = skort.ForwardBackward(parse(TWO_OUTPUTS), ["w", "x"])
    passes.forward({"x": X})
    expected = passes.backward({"v": X})
    x = X.copy()
    for array in (x, *passes.forward({"x": x}).values(), *passes.weights.values()):
        array[...] = 0
    for name, found in passes.backward({"v": X}).items():
        assert_array_equal(found, expected[name])


def test_forward_takes_other_weights():
    passes = skort.ForwardBackward(parse(TWO_OUTPUTS))
    assert_array_equal(passes.forward({"x": X, "w": [3, 4]})["u"], X * [3, 4])
    assert_array_equal(passes.forward({"x": X.astype(">f8")})["u"], X * [1, 2])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_forward_refuses_an_empty_input(shape):
    model = """scale (float[N, M] x) => (float[N, M] y) <float[1] w = {2}> {
        y = Mul(x, w)
    }"""
    passes = skort.ForwardBackward(parse(model))
    with pytest.raises(ValueError, match="'x' is empty"):
        passes.forward({"x": np.ones(shape)})


def test_forward_takes_an_input_that_is_declared_empty():
    model = """join (float[N] x, float[0] none) => (float[N] y) <float[1] w = {2}> {
        joined = Concat<axis = 0>(x, none)
        y = Mul(joined, w)
    }"""
    passes = skort.ForwardBackward(parse(model))
    assert_array_equal(passes.forward({"x": [1, 2], "none": []})["y"], [2, 4])
    assert_array_equal(passes.backward({"y": [1, 1]})["w"], [3])


def test_forward_backward_errors():
    passes = skort.ForwardBackward(quadratic())
    with pytest.raises(ValueError, match="forward before backward"):
        passes.backward({"y": Y})
    with pytest.raises(ValueError, match=r"lack the model's inputs \['x'\]"):
        passes.forward({})
    with pytest.raises(ValueError, match="'X' is no input"):
        passes.forward({"X": X})
    with pytest.raises(ValueError, match=r"'x' must have the shape \('N', 2\)"):
        passes.forward({"x": X.T})
    passes.forward({"x": X})
    with pytest.raises(ValueError, match=r"that output's shape \(5,\)"):
        passes.backward({"y": Y[:1]})
    with pytest.raises(TypeError, match=r"output_grads must be a dict.*\['y'\]"):
        passes.backward(Y)
    with pytest.raises(TypeError, match=r"feeds must be a dict.*\['x'\]. Got ndarray"):
        passes.forward(X)
    with pytest.raises(TypeError, match="Keep its `weights`"):
        pickle.dumps(passes)


@pytest.mark.parametrize(
    ("link", "loss"),
    [("Sigmoid", "log_loss"), ("Softmax", "log_loss"), ("Exp", "gamma")],
)
def test_add_loss_applies_no_link_twice(link, loss):
    model = parse(f"f (double[N, 3] x) => (double[N, 3] y) {{ y = {link}(x) }}")
    with pytest.raises(ValueError, match=f"comes from {link}"):
        skort.add_loss(model, loss)
    assert skort.add_loss(model).graph.output[-1].name == "loss"
