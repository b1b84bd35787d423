"""What a model computes and then leaves unused must not reach its gradient."""

import numpy as np
import pytest
from finite_differences import Function, check_gradients
from numpy.testing import assert_array_equal

from skort._autodiff.backward import backward
from skort._graph.tensor import apply, op, placeholder
from skort._graph.walk import nodes_of

SIGNED = np.float32([-3, -0.5, 0.25, 0.5, 2])
PADDING = np.array([[True, True, False], [False] * 3])  # the last row is all padding


@pytest.mark.parametrize(
    ("op_type", "inputs", "unused"),
    [
        ("Where", lambda v: [v > 0, v, 0.0], [0, 1]),
        ("Where", lambda v: [v > 0, 0.0, v], [2, 3, 4]),
        ("Clip", lambda v: [v, -1.0, 1.0], [0, 4]),
        ("Max", lambda v: [v, 0.0], [0, 1]),
        ("Min", lambda v: [v, 0.0], [2, 3, 4]),
        ("ReduceMax", lambda v: [v], [0, 1, 2, 3]),
        ("ReduceMin", lambda v: [v], [1, 2, 3, 4]),
        ("ThresholdedRelu", lambda v: [v], [0, 1, 2, 3]),
        ("HardSigmoid", lambda v: [v], [0]),
        ("HardSwish", lambda v: [v * 2], [0]),
        ("LeakyRelu", lambda v: [v], []),
        ("PRelu", lambda v: [v, np.float32([0.5])], []),
        ("Elu", lambda v: [v], []),
    ],
)
def test_infinite_gradient_reaches_only_the_entries_in_use(op_type, inputs, unused):
    traced = Function(lambda v: apply(op_type, inputs(v), {})[0], [SIGNED])
    traced.seed[:] = np.inf
    expected = np.full(5, np.inf)
    expected[unused] = 0
    assert_array_equal(traced.gradients()[0], expected)


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize(
    "function",
    [
        lambda v, w: op("Acos", op("Clip", v * w, -1.0, 1.0)),
        lambda v, w: op("Where", v > 0, op("Sqrt", v), v * w),
        lambda v, w: op("Where", v > 0, op("Tanh", op("Log", v) * w), 0.0),
        lambda v, w: op("Where", v > 0, w / op("Relu", v), 0.0),
        lambda v, w: op("Where", v > 0, op("Transpose", v**w), 0.0),
        lambda v, w: op("Max", op("Log", op("Relu", v) * w), -100.0),
        lambda v, w: op("Clip", op("Exp", 200 * v + w), None, 1.0),
    ],
)
def test_unused_entries_may_be_nan_or_infinite(function, static):
    check_gradients(function, SIGNED, np.float32([0.75]), static=static)


def test_missing_values_that_are_filled_after_scaling():
    data = np.array([[1, np.nan], [np.nan, 2], [3, 4]])
    check_gradients(lambda w: op("Where", np.isnan(data), 0.0, w * data), np.ones(2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "masked",
    [
        lambda scores: op("Where", PADDING, scores, -np.inf),
        lambda scores: scores + np.where(PADDING, 0, -np.inf),
    ],
    ids=["selected", "added"],
)
def test_attention_row_that_is_all_padding(masked, dtype):
    def attention(queries, keys):
        weights = op("Softmax", masked(queries @ keys))
        return op("Where", weights == weights, weights, 0.0)

    rng = np.random.default_rng(0)
    shapes = (2, 4), (4, 3)
    check_gradients(attention, *(rng.normal(size=s).astype(dtype) for s in shapes))


def test_nan_in_use_still_shows():
    traced = Function(lambda v: op("Where", v < 1, op("Sqrt", v), v), [SIGNED])
    assert_array_equal(np.isnan(traced.gradients()[0]), SIGNED < 0)


def test_guard_ends_at_a_matrix_product_and_skips_constant_factors():
    v = placeholder("v", np.float32, (3, 3))
    out = op("Clip", (op("Tanh", v) @ v) / 2 + v, 0.0, 6.0)
    nodes = nodes_of(backward([out], [v], [v]))
    assert sum(node.op_type == "Where" for node in nodes) == 1
