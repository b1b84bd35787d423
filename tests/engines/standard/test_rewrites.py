"""Each rewrite replaces the nodes that it is meant to, and changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skort import ops
from skort._engines.standard import rewrites
from skort._engines.standard.loop import loop
from skort._graph.serialize import to_model
from skort._graph.shapes import size_of
from skort._graph.tensor import ROWS, op, placeholder
from skort._graph.walk import nodes_of, transform
from skort._runtime.session import Session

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


@DTYPES
def test_product_and_bias_in_one_node(dtype):
    shapes = (ROWS, 3), (3, 2), (2,), (4, 1, 2)
    x, weight, bias, other = inputs = inputs_of(dtype, *shapes)
    rewrite = rewrites.product_and_bias_in_one_node
    assert rewritten(rewrite, inputs, x @ weight + bias) == ["Gemm"]
    assert rewritten(rewrite, inputs, x @ weight + other) == ["MatMul", "Add"]


@DTYPES
def test_match_ranks(dtype):
    number, column, matrix = inputs = inputs_of(dtype, (), (ROWS, 1), (ROWS, 2))
    assert rewritten(rewrites.match_ranks, inputs, number - column) == [
        "Reshape",
        "Sub",
    ]
    assert rewritten(rewrites.match_ranks, inputs, number - matrix) == ["Sub"]


def test_what_is_the_same_in_every_step_leaves_the_loop():
    scale, total = inputs = inputs_of(np.float32, (), (1, 4))
    iteration = placeholder("iteration", np.int64, ())
    (last,) = loop(iteration, size_of(total, 1), [total], [ops.exp(scale) * total])
    step = last.node.attrs["body"]
    assert [node.op_type for node in nodes_of(step.outputs)] == ["Mul"]
    arrays = np.array(0.5, np.float32), np.ones((1, 4), np.float32)
    assert_allclose(run(inputs, last, *arrays), np.exp(2), 1e-6)
