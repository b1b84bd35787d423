import numpy as np
import pytest
from finite_differences import Function, check_gradients
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from rule_cases import CASES, Case, x

from skort._autodiff.axes import with_shape
from skort._autodiff.backward import backward
from skort._autodiff.table import FORMULAS, RULES
from skort._graph.lowering import _FORMULAS
from skort._graph.tensor import ROWS, apply, op, placeholder
from skort._graph.walk import nodes_of


def test_every_rule_has_a_case():
    assert {case.op_type for case in CASES} == {*RULES, *FORMULAS}


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_rule(case):
    check_gradients(case, *case.arrays())


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_rule_with_unknown_sizes(case):
    arrays = case.arrays()

    def function(*tensors):
        if case.op_type.startswith("Conv"):  # a kernel's size has to be known
            tensors = (
                tensors[0],
                with_shape(tensors[1], arrays[1].shape),
                *tensors[2:],
            )
        return case(*tensors)

    found = Function(function, arrays, static=False).gradients()
    for gradient, expected in zip(found, Function(case, arrays).gradients()):
        tolerance = 100 * np.finfo(gradient.dtype).eps
        assert_allclose(gradient, expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "wrong",
    [
        lambda g, out, a, b: (g * b * 1.02, op("ReduceSum", g * a, [0], keepdims=0)),
        lambda g, out, a, b: (g * b, g * a),
        lambda g, out, a, b: (g * b, None),
    ],
    ids=["value", "shape", "missing"],
)
def test_checker_rejects_a_wrong_rule(monkeypatch, wrong, dtype):
    case = Case("Mul", x(3, 4), x(4))
    check_gradients(case, *case.arrays(dtype))
    monkeypatch.setitem(RULES, "Mul", wrong)
    with pytest.raises(AssertionError):
        check_gradients(case, *case.arrays(dtype))


@pytest.mark.parametrize(
    "case",
    [c for c in CASES if c.op_type in _FORMULAS and c.dtype == np.float64],
    ids=repr,
)
def test_float64_formula_matches_the_float32_kernel(case):
    wide, narrow = (Function(case, case.arrays(t))() for t in (np.float64, np.float32))
    assert wide.dtype == np.float64
    assert_allclose(wide, narrow, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda v: op("Relu", v), 0),
        (abs, 0),
        (lambda v: op("Softplus", v), 0.5),
        (lambda v: op("Max", v, 0.0), 0.5),
        (lambda v: op("Clip", v, 0.0, 1.0), 1),
        (lambda v: v**0, 0),
        (lambda v: v**1, 1),
        (lambda v: v ** (v + 2), 0),
        (lambda v: v**0.5, 0),
        (lambda v: v ** (v + 0.5), 0),
        (lambda v: op("Sqrt", v), 0),
        (lambda v: op("ReduceL2", v), 0),
        (lambda v: op("Sign", v), 0),
    ],
)
def test_gradient_at_zero(function, slope):
    traced = Function(function, [np.zeros(1)])
    assert_array_equal(traced.gradients()[0], slope * traced.seed)


@pytest.mark.parametrize("root", [lambda v: op("Sqrt", v), lambda v: v**0.3])
def test_root_of_entries_that_stay_zero(root):
    check_gradients(lambda w: root(w * np.arange(3.0)), np.array([2.0]))
    check_gradients(lambda v: root(op("Relu", v)), np.array([-1.0, 2.0]))


@pytest.mark.parametrize(
    ("rows", "other"), [(4, ()), (4, (1,)), (4, (2, 1)), (1, (3,)), (1, (1, 1))]
)
def test_broadcasting_of_an_unknown_rank(rows, other):
    def function(column, w):
        squeezed = apply("Squeeze", [column], {}, types=[(column.dtype, None)])[0]
        return squeezed * w

    rng = np.random.default_rng(0)
    check_gradients(function, rng.normal(size=(rows, 1)), rng.normal(size=other))


def test_gradient_passes_through_bfloat16():
    def function(v):
        return v + op("Cast", v, to=TensorProto.BFLOAT16).astype(np.float32)

    traced = Function(function, [np.ones(3, np.float32)])
    assert_allclose(traced.gradients()[0], 2 * traced.seed, rtol=2**-8)


def test_batch_normalization_of_a_vector_has_one_channel():
    # onnxruntime 1.19 can't run this node, so only the shapes are checked.
    v, one = placeholder("v", np.float32, (4,)), placeholder("one", np.float32, (1,))
    gradients = RULES["BatchNormalization"](v, v, v, one, one, one, one)
    assert [g.shape for g in gradients] == [(4,), (1,), (1,), (1,), (1,)]


def test_eye_like_has_no_gradient():
    check_gradients(lambda v: v * op("EyeLike", v), np.ones((2, 2)))


def test_product_with_zeros():
    rows = np.array([[2.0, 0, 3], [0, 0, 5], [1, 2, 3]], np.float32)
    check_gradients(lambda v: op("ReduceProd", v, [1]), rows)


@pytest.mark.parametrize("shape", [(50,), (50, 16)])
def test_large_gather_with_repeated_indices_on_two_threads(shape):
    index = np.random.default_rng(0).integers(50, size=(2000, 20))
    traced = Function(lambda table: op("Gather", table, index), [np.zeros(shape)])
    expected = np.zeros(shape)
    np.add.at(expected, index, traced.seed)
    assert_allclose(traced.gradients(n_threads=2)[0], expected, atol=1e-10)


def test_dense_layer_costs_few_nodes():
    X = placeholder("X", np.float32, (ROWS, 3))
    w, b = placeholder("w", np.float32, (3, 2)), placeholder("b", np.float32, (2,))
    out = op("Relu", X @ w + b)
    gradients = backward([out], [placeholder("g", np.float32, (ROWS, 2))], [w, b])
    added = [node.op_type for node in nodes_of(gradients)][3:]
    assert added == ["Greater", "Cast", "Mul", "Gemm", "ReduceSum"]


UNARY = [
    *(
        lambda v, name=name: op(name, v)
        for name in ("Tanh", "Sigmoid", "Sin", "Softplus")
    ),
    *(lambda v, name=name: op(name, v) for name in ("Softmax", "LogSoftmax", "Elu")),
    lambda v: v * op("Sigmoid", v),
    lambda v: op("Sqrt", v**2 + 1),
    lambda v: 0.5 * v,
    lambda v: op("Transpose", v, perm=[0, 2, 1]),
    lambda v: op("Transpose", v, perm=[1, 0, 2]),
    lambda v: v - op("ReduceMean", v, [1]),
    lambda v: v + op("ReduceSum", v, [0], keepdims=0),
    lambda v: op("Gather", v, [2, 0, 0], axis=1),
    lambda v: op("Slice", op("Concat", v, v * v, axis=2), [1], [6], [2], [2]),
    lambda v: op("Reshape", op("Transpose", op("Flatten", v)), [3, 3, 3]),
    lambda v: op("LayerNormalization", v, np.array([1.0, 2, 3]), epsilon=0.5),
]
BINARY = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (b * b + 1),
    lambda a, b: op("Tanh", a @ b) if b.ndim > 1 and 1 not in b.shape else a * b,
    lambda a, b: op("Max", a, b + 0.1),
    lambda a, b: op("Where", a > 0.05, a, b),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_composition(seed):
    rng = np.random.default_rng(seed)

    def function(cube, *weights):
        cubes = [cube]
        for _ in range(8):
            operands = [*cubes, *weights]
            other = operands[rng.integers(len(operands))]
            mixed = BINARY[rng.integers(len(BINARY))](cubes[-1], other)
            cubes.append(UNARY[rng.integers(len(UNARY))](mixed))
        return cubes[-1]

    shapes = [(3, 3, 3), (3, 3), (3,), (3, 1, 1), ()]
    check_gradients(function, *(rng.uniform(-1, 1, shape) for shape in shapes))
