import numpy as np
import pytest
from finite_differences import Function, check_gradients
from numpy.testing import assert_allclose
from rule_cases import CASES, Case, positive, recurrent, x

from skort._autodiff.axes import with_shape
from skort._autodiff.builder import TESTED, builder_refusal
from skort._autodiff.table import RULES
from skort._graph.tensor import apply, op, placeholder
from skort._runtime.gradient_builder import has_gradient_builder

BUILDER = "onnxruntime-training"
needs_builder = pytest.mark.skipif(
    not has_gradient_builder(), reason=f"needs {BUILDER}"
)
lacks_builder = pytest.mark.skipif(has_gradient_builder(), reason=f"has {BUILDER}")

SCATTER = Case("ScatterND", x(4, 2), [[2], [0]], x(2, 2))


@pytest.fixture
def without_scatter_rule(monkeypatch):
    monkeypatch.delitem(RULES, "ScatterND")


def is_given_to_builder(case):
    inputs = [placeholder("x", a.dtype, a.shape) for a in case.arrays(np.float32)]
    return case.op_type in TESTED and not builder_refusal(case(*inputs).node, {*inputs})


SHARED = [case for case in CASES if is_given_to_builder(case)]


def test_every_operator_given_to_the_builder_has_a_case():
    assert {case.op_type for case in SHARED} == set(TESTED)


@needs_builder
@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("case", SHARED, ids=repr)
def test_sources_agree(case, static):
    arrays = case.arrays(np.float32)
    found = Function(case, arrays, static).gradients(BUILDER)
    for gradient, expected in zip(found, Function(case, arrays).gradients()):
        assert_allclose(gradient, expected, rtol=1e-5, atol=1e-5, strict=True)


@needs_builder
@pytest.mark.parametrize(
    "case",
    [
        *(Case(name, x(1, 3), x(2, 3)) for name in ("Add", "Sub", "Mul", "Div")),
        Case("Expand", x(1, 3), [2, 3]),
        Case("Gemm", x(2, 3), x(3, 4), x(1)),
        Case("MatMul", x(1, 2, 3), x(2, 3, 2)),
    ],
    ids=repr,
)
def test_builder_sums_over_a_named_size_that_is_one(case):
    def function(*tensors):
        shapes = [["N" if n == 1 else n for n in a.shape] for a in arrays]
        return case(*map(with_shape, tensors, shapes))

    arrays = case.arrays(np.float32)
    check_gradients(function, *arrays, static=False, source=BUILDER)


@needs_builder
def test_sources_agree_on_a_large_gather_on_two_threads():
    index = np.random.default_rng(0).integers(50, size=(2000, 20))
    traced = Function(lambda v: op("Gather", v, index), [np.zeros((50, 8), np.float32)])
    assert_allclose(traced.gradients(BUILDER, 2)[0], traced.gradients()[0], atol=1e-3)


@needs_builder
def test_auto_turns_to_the_builder_for_what_the_table_lacks(without_scatter_rule):
    def function(*tensors):
        return op("Softplus", SCATTER(*tensors))  # which the builder lacks

    check_gradients(function, *SCATTER.arrays(np.float32), source="auto")
    with pytest.raises(ValueError, match=r"operator ScatterND.*gradients='auto'"):
        check_gradients(function, *SCATTER.arrays(np.float32), source="builtin")


@needs_builder
@pytest.mark.parametrize(
    ("case", "dtype", "reason"),
    [
        (
            Case("AveragePool", x(1, 1, 4), kernel_shape=[2]),
            np.float32,
            "that operator",
        ),
        (Case("Gelu", x(3), approximate="tanh"), np.float32, "inputs or attributes"),
        (Case("LeakyRelu", x(3), alpha=-0.5), np.float32, "inputs or attributes"),
        (Case("Relu", x(3)), np.float64, "only in float32"),
    ],
)
def test_builder_is_kept_from_what_it_gets_wrong(case, dtype, reason):
    with pytest.raises(ValueError, match=f"{case.op_type} node.*{reason}"):
        Function(case, case.arrays(dtype)).gradients(BUILDER)


@lacks_builder
@pytest.mark.parametrize("source", ["auto", BUILDER])
def test_error_names_the_build_to_install(source, without_scatter_rule):
    with pytest.raises(ValueError, match="pip install onnxruntime-training-cpu"):
        Function(SCATTER, SCATTER.arrays(np.float32)).gradients(source)


@pytest.mark.parametrize(
    ("case", "operator"),
    [
        (Case("Det", x(2, 2)), "Det"),
        (Case("Resize", x(2, 2), None, positive(2)), "Resize by its input number 3"),
        (recurrent("RNN", activations=["Elu"]), "RNN with the activation Elu"),
        (Case("Einsum", x(2, 2), equation="ii->i"), "Einsum with a subscript repeated"),
        (
            Case("Conv", x(1, 1, 8), x(1, 1, 1), auto_pad="SAME_UPPER", strides=[4]),
            "Conv with auto_pad and strides",
        ),
        *(
            (
                Case(name, x(1, 1, 8), kernel_shape=[2], dilations=[2], auto_pad=mode),
                f"{name} with auto_pad and dilations",
            )
            for name, mode in [("AveragePool", "SAME_UPPER"), ("MaxPool", "SAME_LOWER")]
        ),
    ],
)
def test_error_names_the_missing_operator_and_the_remedy(case, operator):
    with pytest.raises(ValueError, match=f"operator {operator}.*other operators"):
        Function(case, case.arrays(np.float32)).gradients("auto")


def test_gradient_through_an_optional_output_is_refused():
    def mean(v, one):
        attrs = {"training_mode": 1}
        return apply("BatchNormalization", [v, *[one] * 4], attrs, n_outputs=3)[1]

    traced = Function(mean, [np.ones((2, 3), np.float32), np.ones(3, np.float32)])
    with pytest.raises(ValueError, match="BatchNormalization through its optional"):
        traced.gradients()


def test_node_off_the_path_needs_no_rule():
    matrix = np.array([[1, 2], [3, 5]], np.float32)
    check_gradients(lambda v: v * op("Det", matrix), np.ones(3, np.float32))
