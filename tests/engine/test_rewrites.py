"""Each rewrite replaces the nodes that it is meant to, and changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skort import ops
from skort._graph.serialize import to_model
from skort._graph.shapes import size_of, take
from skort._graph.tensor import ROWS, op, placeholder
from skort._graph.walk import nodes_of, transform
from skort._runtime.session import Session
from skort._training import rewrites
from skort._training.loop import loop

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
N_ROWS = 7


def inputs_of(dtype, *shapes):
    return [placeholder(f"x{i}", dtype, shape) for i, shape in enumerate(shapes)]


def run(inputs, output, *arrays):
    feeds = {x.name: array for x, array in zip(inputs, arrays)}
    return Session(to_model(inputs, {"y": output}), optimize=False).run(feeds)[0]


def rewritten(rewrite, inputs, output):
    """Check the rewrite on random values, and return the operators that are left."""
    rng = np.random.default_rng(0)
    shapes = [[N_ROWS if size == ROWS else size for size in x.shape] for x in inputs]
    arrays = [np.asarray(rng.normal(size=s), x.dtype) for s, x in zip(shapes, inputs)]
    (new,) = transform([output], rewrite)
    actual, expected = run(inputs, new, *arrays), run(inputs, output, *arrays)
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, atol=20 * np.finfo(inputs[0].dtype).eps, rtol=0)
    return [node.op_type for node in nodes_of([new])]


@DTYPES
def test_square_by_product(dtype):
    (x,) = inputs = inputs_of(dtype, (ROWS, 3))
    assert rewritten(rewrites.square_by_product, inputs, x**2) == ["Mul"]
    assert rewritten(rewrites.square_by_product, inputs, x**3) == ["Pow"]


@DTYPES
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("width", [1, 3])
def test_sum_rows_by_product(dtype, keepdims, width):
    (x,) = inputs = inputs_of(dtype, (ROWS, width))
    rewrite = rewrites.sum_rows_by_product(size_of(x, 0))
    assert "ReduceSum" not in rewritten(rewrite, inputs, ops.sum(x, 0, keepdims))
    assert rewritten(rewrite, inputs, ops.sum(x, 1, keepdims)) == ["ReduceSum"]


@DTYPES
def test_column_as_row(dtype):
    matrix, column, other = inputs = inputs_of(dtype, (ROWS, 3), (ROWS, 1), (ROWS, 2))
    rewrite = rewrites.column_as_row
    assert "Gemm" not in rewritten(
        rewrite, inputs, op("Gemm", matrix, column, transA=1)
    )
    for kept in (
        op("Gemm", matrix, other, transA=1),
        op("Gemm", matrix, column, transA=1, alpha=0.5),
    ):
        assert rewritten(rewrite, inputs, kept) == ["Gemm"]


def test_resolve_shapes():
    x, other = inputs = inputs_of(np.float32, (ROWS, 3), (ROWS,))
    rewrite = rewrites.resolve_shapes(size_of(other, 0))
    assert "Exp" not in rewritten(rewrite, inputs, ops.ones_like(ops.exp(x)))


@DTYPES
def test_mask_in_one_node(dtype):
    (x,) = inputs = inputs_of(dtype, (ROWS,))
    mask = (ops.relu(x) > 0).astype(dtype)
    assert len(rewritten(rewrites.mask_in_one_node, inputs, mask)) == 2
    limits = np.finfo(dtype)
    extremes = np.array([-limits.max, -0.0, 0, limits.tiny, 1, limits.max], dtype)
    (new,) = transform([mask], rewrites.mask_in_one_node)
    assert_array_equal(run(inputs, new, extremes), extremes > 0)
    other = (ops.relu(x) > 1).astype(dtype)
    assert "Greater" in rewritten(rewrites.mask_in_one_node, inputs, other)


def test_sigmoid_by_exp():
    for dtype, is_kept in ((np.float32, True), (np.float64, False)):
        (x,) = inputs = inputs_of(dtype, (ROWS, 30))
        left = rewritten(rewrites.sigmoid_by_exp, inputs, ops.sigmoid(x**7))
        assert ("Sigmoid" in left) == is_kept


def test_merge_reshapes():
    (x,) = inputs = inputs_of(np.float32, (1, 6))
    flat = op("Squeeze", x, [0])
    rewrite = rewrites.merge_reshapes
    assert rewritten(rewrite, inputs, op("Reshape", flat, [2, 3])) == ["Reshape"]
    assert rewritten(rewrite, inputs, -op("Reshape", flat, [1, 6])) == ["Neg"]


@DTYPES
def test_product_and_bias_in_one_node(dtype):
    shapes = (ROWS, 3), (3, 2), (1, 2), (4, 1, 2)
    x, weight, row, other = inputs = inputs_of(dtype, *shapes)
    rewrite = rewrites.product_and_bias_in_one_node
    assert rewritten(rewrite, inputs, x @ weight + op("Reshape", row, [2])) == ["Gemm"]
    assert rewritten(rewrite, inputs, x @ weight + other) == ["MatMul", "Add"]


def test_scale_and_add_in_one_node():
    number, a, b, matrix = inputs = inputs_of(np.float32, (), (1, 9), (1, 9), (2, 9))
    rewrite = rewrites.scale_and_add_in_one_node
    for formula in (number * a + b, b + a * number):
        assert rewritten(rewrite, inputs, formula) == ["Reshape", "Gemm"]
    for formula in (a * b + b, number * a + matrix, number * a + number):
        assert rewritten(rewrite, inputs, formula) == ["Mul", "Add"]


@DTYPES
def test_match_ranks(dtype):
    number, column, matrix = inputs = inputs_of(dtype, (), (ROWS, 1), (ROWS, 2))
    assert rewritten(rewrites.match_ranks, inputs, number - column) == [
        "Reshape",
        "Sub",
    ]
    assert rewritten(rewrites.match_ranks, inputs, number - matrix) == ["Sub"]


def test_a_step_pays_only_for_what_depends_on_the_state():
    rates, total = inputs = inputs_of(np.float32, (5,), (1, 4))
    scale = placeholder("scale", np.float32, ())

    def body(i, state):
        rate = ops.sqrt(take(rates, i)) * ops.exp(scale) + 1
        return {"total": rate * state["total"] + state["total"]}, [state["total"]]

    n_steps = size_of(rates, 0)
    state, (history,) = loop(body, {"total": total}, n_steps, n_steps)
    step = state["total"].node.attrs["body"]
    assert [node.op_type for node in nodes_of(step.outputs)] == ["Gather", "Gemm"]

    values = (
        np.arange(5, dtype=np.float32),
        np.ones((1, 4), np.float32),
        np.float32(0.5),
    )
    factors = np.cumprod(np.sqrt(values[0]) * np.exp(0.5) + 2)
    arrays = [np.asarray(value) for value in values]
    assert_allclose(run([*inputs, scale], state["total"], *arrays), factors[-1], 1e-6)
    assert_allclose(
        run([*inputs, scale], history, *arrays)[1:, 0, 0], factors[:-1], 1e-6
    )
