"""The kernels against the standard engine and numpy, on each instruction set."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_programs import random_case, tangled_case
from sweeps import sweep

from skort import ops
from skort._engines.choice import compile_program
from skort._engines.fused import plan, schedule
from skort._engines.program import Batches, Program
from skort._graph.tensor import op
from skort._runtime import jit, kernels
from skort._runtime.devices import CPU

SETS = [x.name for x in jit.X86_TARGETS]
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(params=[*jit.X86_TARGETS, jit.NEON], ids=[*SETS, "neon"])
def target(request, monkeypatch):
    """Each instruction set, or else its vectors and blocks in this processor's code."""
    assert kernels.is_available()
    chosen = request.param
    if chosen not in jit._available():
        chosen = chosen._replace(processor=jit.target().processor)
    monkeypatch.setattr(jit, "target", lambda _=True: chosen)
    return chosen


def fused(program):
    return compile_program(program, "fused", CPU)


def assert_engines_agree(program, arguments, seed=""):
    """The fused engine must also give the same bits on any number of threads."""
    expected = compile_program(program, "standard", CPU).run(*arguments, 1)
    executable = fused(program)
    one, *more = (executable.run(*arguments, n) for n in (1, 2, 5))
    for actual, wanted, *others in zip(one, expected, *more, strict=True):
        scale = 500 * np.finfo(actual.dtype).eps * max(1, abs(wanted).max())
        assert_allclose(actual, wanted, 0, scale, strict=True, err_msg=seed)
        for other in others:
            assert_array_equal(other, actual, err_msg=seed)


def applied(function, x):
    program = Program("f")
    column = program.table("x", x.dtype, 1)
    program.outputs["y"] = function(column)
    batches = Batches([x[:, None]], None, len(x), 1000)
    return fused(program).run(batches, (), (), (), 1)[0].ravel()


def seed_groups(n_groups, size):
    return sweep(np.arange(n_groups * size).reshape(-1, size).tolist(), n_groups)


@pytest.mark.parametrize("seeds", seed_groups(4, 20), ids=min)
def test_random_programs_agree_with_the_standard_engine(seeds, target, monkeypatch):
    for seed in seeds:
        # So that small programs are also planned as large ones are.
        monkeypatch.setattr(schedule, "_CHUNK_WORK", [1, 10**6][seed % 5 == 0])
        monkeypatch.setattr(schedule, "_CHUNK_SUM_BYTES", [10**6, -1][seed % 3 == 0])
        monkeypatch.setattr(plan, "_COPIED_BYTES", [0, 10**6][seed % 2])
        assert_engines_agree(*random_case(seed), seed)


@pytest.mark.parametrize("seeds", seed_groups(3, 40), ids=min)
def test_tangled_programs_agree_with_the_standard_engine(seeds, monkeypatch):
    monkeypatch.setattr(schedule, "_CHUNK_WORK", 1)
    for seed in seeds:
        assert_engines_agree(*tangled_case(seed), seed)


def test_a_reduction_stays_behind_what_its_guests_read():
    program = Program("reductions")
    x = ops.tanh(program.table("x", np.float64, 5))
    largest = op("ReduceMax", x, [1])
    program.outputs["y"] = (
        ops.sum(x * largest, 1, True) + ops.sum(x * x, 1, True) + largest
    )
    X = np.random.default_rng(0).normal(size=(40, 5))
    assert_engines_agree(program, (Batches([X], None, 40, 10), (), (), ()))


def test_two_conditional_updates_of_one_value():
    program = Program("updates")
    x = program.table("x", np.float64, 5)
    w, v = (program.variable(name, np.float64, (5,)) for name in "wv")
    shared = w * 0.5 + ops.sum(x, 0)
    program.update(w, ops.where(ops.sum(x) > -1e9, v + 1, shared))
    program.update(v, ops.where(ops.sum(x) > 1e9, v * 3, shared))
    state = [np.ones(5), np.full(5, 7.0)]
    assert_engines_agree(program, (Batches([np.eye(5)], None, 5, 5), (), (), state))


def test_one_row_is_broadcast_over_a_matrix():
    program = Program("broadcast", one_row=True)
    x, w = program.table("x", np.float64, 5), program.variable("w", np.float64, (3, 5))
    program.update(w, w + ops.sum(x, 0))
    batches = Batches([np.eye(5)], None, 2, 1)
    assert_engines_agree(program, (batches, (), (), [np.zeros((3, 5))]))


@DTYPES
@pytest.mark.parametrize("shape", [(300, 290, 260), (70, 1000, 40), (33, 5, 700)])
def test_large_products(dtype, shape, target):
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
def test_elementary_functions_are_within_three_ulp(name, dtype, target):
    if np.finfo(np.longdouble).eps == np.finfo(dtype).eps:
        pytest.skip("numpy has no wider type to compare with here")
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
    [lambda x: ops.maximum(x, 0), lambda x: ops.minimum(0, x)]
    + [getattr(ops, name) for name in ("relu", "sigmoid", "sign")],
)
def test_nan_is_not_lost(function):
    x = np.array([np.nan, 1, -1] * 50)
    assert_array_equal(np.isnan(applied(function, x)), np.isnan(x))


def test_a_formula_too_long_to_compile_is_left_to_the_standard_engine():
    program = Program("long")
    x = program.table("x", np.float32, 20)
    for _ in range(200):
        x = ops.tanh(x)
    program.outputs["y"] = x
    assert compile_program(program, "auto", CPU).engine == "standard"
    with pytest.raises(ValueError, match="an entrywise formula of that length"):
        fused(program)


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


@pytest.mark.parametrize("keeps_epochs", [False, True])
@pytest.mark.parametrize("engine", ["fused", "standard"])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_epochs_in_one_run(batch_size, engine, keeps_epochs):
    program = Program("epochs", one_row=batch_size == 1)
    x, total = program.table("x", np.float64, 2), program.total("total")
    w = program.variable("w", np.float64, (2,))
    program.update(total, total + ops.sum(x * w))
    program.update(w, 0.5 * w + ops.sum(x, 0))
    rng = np.random.default_rng(0)
    X, order = rng.normal(size=(9, 2)), rng.integers(9, size=(4, 7))

    totals, weights, expected = [5.0, 0.0, 0.0, 0.0], [], np.ones(2)
    for epoch, rows in enumerate(order):
        for batch in np.split(X[rows], range(batch_size, 7, batch_size)):
            totals[epoch] += (batch * expected).sum()
            expected = 0.5 * expected + batch.sum(0)
        weights.append(expected)
    batches = Batches([X], order.ravel(), 7, batch_size, (), 4, keeps_epochs)
    run = compile_program(program, engine, CPU).run
    state = run(batches, (), (), [np.array([5.0]), np.ones(2)], 1)
    assert_allclose(state[0], totals, strict=True)
    assert_allclose(state[1], weights if keeps_epochs else expected, strict=True)


@pytest.mark.skipif(not IS_X86, reason="Arm has one instruction set")
@pytest.mark.parametrize("name", [*SETS, "sse"])
def test_the_instruction_set_can_be_limited(name, monkeypatch):
    assert kernels.is_available()
    monkeypatch.setenv("SKORT_ISA", name)
    monkeypatch.setattr(jit, "_available", jit._available.__wrapped__)
    if name in SETS:
        assert kernels.instruction_set() in SETS[SETS.index(name) :]
    else:
        with pytest.raises(ValueError, match="SKORT_ISA must be one of"):
            kernels.instruction_set()


@pytest.mark.skipif(not IS_X86, reason="it needs LLVM's x86 back end")
def test_avx512_code_compiles_on_any_processor(monkeypatch):
    sources, compile = [], jit._compile
    assert kernels.is_available()
    monkeypatch.setattr(
        jit, "target", lambda _: jit.X86_TARGETS[0]._replace(name="new")
    )
    monkeypatch.setattr(jit.disk_cache, "fetch", lambda key, make: make())
    monkeypatch.setattr(jit, "_compile", lambda *x: sources.append(x[0]) or compile(*x))
    for seed in range(12):
        fused(random_case(seed)[0])
    machine, _ = jit._compiler(jit.X86_TARGETS[0])
    largest = jit._llvm().parse_assembly(max(sources, key=len))
    assert "zmm" in machine.emit_assembly(largest)


@pytest.mark.skipif("SKORT_GUARD" not in os.environ, reason="for `make test-sanitized`")
def test_guard_pages_catch_a_planted_overrun():
    script = f"""
import numpy as np, skort
from skort._engines.fused.kernels.operands import Matrix

X = np.ones((40, 20), np.float32)
skort.ORTMLPRegressor(max_iter=1).fit(X, X[:, 0])
print("intact", flush=True)
address, shift = Matrix.address, {-1 if os.environ.get("SKORT_GUARD") == "start" else 1}
Matrix.address = lambda self, entry: address(self, entry + shift)
skort.ORTMLPRegressor(max_iter=1).fit(X.astype(float), X[:, 0])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "intact\n"
    assert "SEGV" in run.stderr
