"""Compiling kernels: the cache on disk, other users of LLVM, and doing without it."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from new_process import run_script

import skort
from skort._engines.fused import arguments
from skort._runtime import disk_cache, jit
from skort._steps.trainer import compiled

FIT = """
import numpy as np, skort
X = np.random.default_rng(0).normal(size=(50, 11))
def fit(**params):
    model = skort.ORTSGDRegressor(max_iter=2, tol=None, random_state=0, **params)
    return model.fit(X, X[:, 0])
"""
X = np.random.default_rng(0).normal(size=(50, 11))


def python(script):
    return run_script(FIT + script)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    # A first fit also stores its graph, and this folder should get only code.
    skort.ORTSGDRegressor(max_iter=2, tol=None).fit(X, X[:, 0])
    monkeypatch.setenv("SKORT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def fit_afresh(monkeypatch):
    """Fits as a new process would, and returns the weights and the compilations."""
    sources, compile = [], jit._compile
    monkeypatch.setattr(jit, "_compile", lambda *x: sources.append(x[0]) or compile(*x))
    monkeypatch.setattr(arguments, "_compiled", arguments._compiled.__wrapped__)

    def fit(**params):
        compiled.cache_clear()
        sources.clear()
        model = skort.ORTSGDRegressor(max_iter=2, tol=None, random_state=0, **params)
        return model.fit(X, X[:, 0]).coef_.tolist(), list(sources)

    return fit


def test_stored_code_is_not_compiled_again(folder, fit_afresh):
    coef, sources = fit_afresh()
    assert len(sources) == len(list(folder.iterdir())) > 0
    assert fit_afresh() == (coef, [])


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped", "folder"])
def test_a_damaged_file_is_compiled_again(folder, fit_afresh, damage):
    coef, sources = fit_afresh()
    contents = {path: path.read_bytes() for path in folder.iterdir()}
    others = [*contents.values()]
    for i, (path, x) in enumerate(contents.items()):
        path.unlink()
        flipped = x[:200] + bytes([x[200] ^ 1]) + x[201:]
        wrong = {
            "empty": b"",
            "cut": x[:-9],
            "flipped": flipped,
            "swapped": others[i - 1],
        }
        path.write_bytes(wrong[damage]) if damage in wrong else path.mkdir()
    again, recompiled = fit_afresh()
    assert (again, set(recompiled)) == (coef, set(sources))


def test_a_folder_that_cannot_be_written_changes_nothing(
    folder, fit_afresh, monkeypatch
):
    coef, _ = fit_afresh()
    monkeypatch.setenv("SKORT_CACHE_DIR", str(next(folder.iterdir()) / "in a file"))
    again, sources = fit_afresh()
    assert again == coef
    assert sources


def test_another_instruction_set_has_its_own_files(folder, fit_afresh, monkeypatch):
    _, sources = fit_afresh()
    other = jit.target(False)._replace(processor="")  # LLVM's default
    monkeypatch.setattr(jit, "target", lambda _: other)
    assert fit_afresh()[1] == sources


def test_processes_may_fill_one_cache_at_once(folder):
    with ThreadPoolExecutor(3) as pool:
        printed = set(pool.map(python, ["print(fit().coef_.tobytes())"] * 3))
    assert len(printed) == 1
    assert not any("." in path.name for path in folder.iterdir())


def test_the_code_holds_no_number_of_the_users(folder, fit_afresh):
    def loss_with(secret):
        return lambda y, raw: secret * (raw - y) ** 2

    assert fit_afresh(loss=loss_with(0.37))[1]
    assert fit_afresh(loss=loss_with(0.41), alpha=0.01)[1] == []


def test_the_cache_is_bounded_and_spares_other_files(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 1 << 20)
    folder.mkdir()
    (mine := folder / "skort-notes.txt").write_bytes(bytes(1 << 20))
    os.utime(mine, (0, 0))
    for i in range(200):
        disk_cache.fetch(str(i), lambda: bytes(20_000))
        assert sum(x.stat().st_size for x in folder.iterdir() if x != mine) <= 1 << 20
    assert mine.exists()
    assert disk_cache.fetch("199", lambda: b"lost") == bytes(20_000)


def test_other_widths_compile_nothing(monkeypatch):
    def fit(*sizes):
        skort.ORTMLPRegressor(hidden_layer_sizes=sizes, max_iter=1).fit(X, X[:, 0])

    fit(20, 30)
    monkeypatch.delattr(jit, "Function")
    fit(77, 18)


def test_code_is_freed_with_its_last_user(fit_afresh, monkeypatch):
    closed, close = [], jit._close
    monkeypatch.setattr(jit, "_close", lambda *x: closed.append(close(*x)))
    fit_afresh()
    assert not closed
    compiled.cache_clear()
    gc.collect()
    assert closed


@pytest.mark.parametrize(
    "obstacle, cause",
    [
        ("sys.modules['llvmlite'] = None", "No module named 'llvmlite"),
        # Linux's PR_SET_MDWE forbids executable memory, as SELinux can.
        ("ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) and sys.exit()", "executable memory"),
    ],
)
def test_without_llvm_auto_warns_once(obstacle, cause):
    if "prctl" in obstacle and sys.platform != "linux":
        pytest.skip("it needs Linux")
    script = f"""
import ctypes, sys, warnings
{obstacle}
with warnings.catch_warnings(record=True, action="always") as caught:
    print(fit().engine_, fit(penalty="l1").engine_)
print(*(x.message for x in caught), sep="\\n")
try:
    fit(engine="fused")
except ValueError as error:
    print(error)
"""
    try:
        printed = python(script)
    except SystemExit:
        pytest.skip("this kernel can't forbid executable memory")
    engines, warning, error = printed.splitlines()
    assert engines == "standard standard"
    assert cause in warning
    assert cause in error


def test_beside_numba():
    pytest.importorskip("numba")
    script = """
import numba
from concurrent.futures import ThreadPoolExecutor

def total(power):
    return numba.njit(lambda x: (x**power).sum())(X)

with ThreadPoolExecutor(1) as pool:
    totals = pool.map(total, range(1, 4))
    for penalty in ("l2", "l1", "elasticnet", None):
        ours, theirs = (fit(penalty=penalty, engine=x) for x in ("fused", "standard"))
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)
    np.testing.assert_allclose(list(totals), [(X**k).sum() for k in range(1, 4)])
np.testing.assert_allclose(total(4), (X**4).sum())
"""
    python(script)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_fork_and_other_threads_during_compilations(folder):
    script = """
import itertools, os, signal, threading

def fit_all(penalties, losses):
    for penalty, loss in itertools.product(penalties, losses):
        params = {"penalty": penalty, "loss": loss}
        ours, theirs = (fit(**params, engine=x) for x in ("fused", "standard"))
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)
    finished.append(True)

finished, n_forks = [], 0
fit()
arguments = ["l2", "l1", "elasticnet"], ["huber", "epsilon_insensitive"]
threads = [threading.Thread(target=fit_all, args=arguments) for _ in range(2)]
for thread in threads:
    thread.start()
while any(thread.is_alive() for thread in threads):
    if not (child := os.fork()):
        signal.alarm(60)
        os.environ["SKORT_CACHE_DIR"] = os.devnull
        os._exit(fit(penalty=None).engine_ != "fused")
    assert os.waitpid(child, 0)[1] == 0
    n_forks += 1
assert len(finished) == 2 and n_forks > 1
"""
    python(script)
