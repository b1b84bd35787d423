"""The kernels against the standard engine and numpy, on each instruction set."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_programs import random_case

from skort import ops
from skort._engines.choice import compile_program
from skort._engines.program import Batches, Program
from skort._graph.tensor import op
from skort._runtime import kernels
from skort._runtime.devices import CPU

SETS = ["avx512", "avx2", "baseline"]
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def fused(program):
    return compile_program(program, "fused", CPU)


def applied(function, x):
    program = Program("f")
    column = program.table("x", x.dtype, 1)
    program.outputs["y"] = function(column)
    # Only a program with a product gets the widest instruction set.
    program.outputs["product"] = op("Concat", column, column, axis=1) @ np.eye(2)
    batches = Batches([x[:, None]], None, len(x), 1000)
    return fused(program).run(batches, (), (), (), 1)[0].ravel()


@pytest.mark.parametrize("seeds", np.arange(80).reshape(4, -1).tolist(), ids=min)
def test_random_programs_agree_with_the_standard_engine(seeds):
    for seed in seeds:
        program, arguments = random_case(seed)
        expected = compile_program(program, "standard", CPU).run(*arguments, 1)
        executable = fused(program)
        one, *more = (executable.run(*arguments, n) for n in (1, 2, 5))
        for actual, wanted, *others in zip(one, expected, *more, strict=True):
            scale = 500 * np.finfo(actual.dtype).eps * max(1, abs(wanted).max())
            assert_allclose(actual, wanted, 0, scale, strict=True, err_msg=seed)
            for other in others:
                assert_array_equal(other, actual, err_msg=seed)


@DTYPES
@pytest.mark.parametrize("shape", [(300, 290, 260), (70, 1000, 40), (33, 5, 700)])
def test_large_products(dtype, shape):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=x).astype(dtype) for x in (shape[:2], shape[1:]))
    program = Program("product")
    x, w = program.table("x", dtype, shape[1]), program.variable("w", dtype, b.shape)
    program.update(w, op("Gemm", x, x @ w, transA=1))
    executable, batches = fused(program), Batches([a], None, len(a), len(a))
    (one,), (three,) = (executable.run(batches, (), (), [b], n) for n in (1, 3))
    expected = a.T.astype(float) @ (a.astype(float) @ b)
    assert_allclose(one, expected, atol=50 * np.finfo(dtype).eps * abs(expected).max())
    assert_array_equal(three, one)


@DTYPES
@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_elementary_functions_are_within_three_ulp(name, dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    largest, smallest = np.log(limits.max), np.log(limits.tiny)
    magnitudes = np.exp(rng.uniform(smallest, largest, 20_000))
    near = [rng.normal(1, 0.1, 20_000), rng.normal(0, 3, 20_000)]
    tails = rng.uniform(1.1 * smallest, 1.1 * largest, 20_000)
    special = [0, -0.0, 1, np.inf, -np.inf, np.nan, limits.max, limits.min, limits.tiny]
    x = np.concatenate([magnitudes, -magnitudes, *near, tails, special]).astype(dtype)
    actual = applied(getattr(ops, name), x)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    is_normal = np.isfinite(rounded) & (abs(rounded) >= limits.tiny)
    errors = abs(actual[is_normal] - exact[is_normal]) / np.spacing(
        abs(rounded[is_normal])
    )
    assert errors.max() <= 3
    flushed = np.where(abs(rounded) < limits.tiny, 0, rounded)
    assert_array_equal(actual[~is_normal], flushed[~is_normal])


@pytest.mark.parametrize(
    "function",
    [ops.relu, lambda x: ops.maximum(x, 0), lambda x: ops.minimum(0, x), ops.sigmoid],
)
def test_nan_is_not_lost(function):
    x = np.array([np.nan, 1, -1] * 50)
    assert_array_equal(np.isnan(applied(function, x)), np.isnan(x))


def test_parts_of_the_state_can_be_exchanged():
    program = Program("exchange")
    program.table("x", np.float64, 1)
    a, b, c, d = (program.variable(name, np.float64, (20, 3)) for name in "abcd")
    for old, new in ((a, b), (b, a), (c, c + d), (d, c - d)):
        program.update(old, new)
    state = [np.full((20, 3), value) for value in (1.0, 2.0, 5.0, 3.0)]
    new = fused(program).run(Batches([np.zeros((3, 1))], None, 3, 1), (), (), state, 2)
    assert [np.unique(x).item() for x in new] == [2, 1, 16, 4]
    assert [np.unique(x).item() for x in state] == [1, 2, 5, 3]


def test_the_floating_point_mode_is_restored():
    program = Program("f")
    program.outputs["y"] = 0.25 * program.table("x", np.float64, 1)
    x, executable = np.full((1, 1), sys.float_info.min), fused(program)
    assert executable.run(Batches([x], None, 1, 1), (), (), (), 1)[0] == 0
    assert x / 4 > 0
    with pytest.raises(ValueError, match="row number is out of range"):
        executable.run(Batches([x], np.array([1]), 1, 1), (), (), (), 1)
    assert x / 4 > 0


def test_instruction_set_is_at_most_the_limit():
    limit = os.environ.get("SKORT_ISA") or SETS[0]
    assert kernels.instruction_set() in SETS[SETS.index(limit) :]


@pytest.mark.skipif("SKORT_ISA" in os.environ, reason="this is the inner run")
@pytest.mark.parametrize("name", SETS[1:])
def test_on_a_narrower_instruction_set(name):
    if SETS.index(name) <= SETS.index(kernels.instruction_set()):
        pytest.skip("it is not narrower than this machine's")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    run = subprocess.run(
        command, env=os.environ | {"SKORT_ISA": name}, capture_output=True
    )
    assert run.returncode == 0, (run.stdout + run.stderr).decode()[-5000:]
