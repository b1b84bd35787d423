"""What needs a process of its own. Each scenario runs in a fork of one fresh process.

Run as a script, it prints a JSON object with each scenario's result or traceback.
"""

import gc
import json
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import scipy.sparse as sp
from every_estimator import NAMES, answers, data, make, weights
from threadpoolctl import threadpool_limits

import skort
from skort._engines.fused.executable import FusedExecutable
from skort._engines.standard.executable import StandardExecutable
from skort._steps.trainer import Trainer

TIMEOUT = 300
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def in_a_fork(function):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    if not (pid := os.fork()):
        signal.alarm(TIMEOUT)
        try:
            sender.send(function())
        except Exception:
            sender.send(traceback.format_exc())
        sys.exit()  # not os._exit: the interpreter's shutdown frees the sessions
    sender.close()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return f"exit status {status}" if status else receiver.recv()


@scenario
def mixed_builds():
    with tempfile.TemporaryDirectory() as folder:
        info = Path(folder, "onnxruntime_gpu-1.20.0.dist-info")
        info.mkdir()
        (info / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.20.0\n")
        sys.path.append(folder)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            for name in NAMES[:2]:
                make(name).fit(*data(name))
    return [str(warning.message) for warning in caught]


@scenario
def denormals():
    results = {}
    for name in NAMES:
        X, y = data(name)
        answers(make(name, batch_size=1, max_iter=7).fit(X, y), X)
        results[name] = bool(sys.float_info.min / 4 and np.float32(1e-38) / 4)
    return results


@scenario
def fork_after_two_threads():
    models = {name: make(name, n_threads=2).fit(*data(name)) for name in NAMES}

    def work():
        results = {}
        for name, model in models.items():
            X, y = data(name)
            many = np.resize(X, (100_000, X.shape[1]))
            total = answers(model.fit(X, y).partial_fit(X, y), many).sum()
            results[name] = [float(total), *weights(model)]
        return results

    def child():
        results = work()
        models.clear()
        gc.collect()
        return results

    return {"before": work(), "child": in_a_fork(child), "after": work()}


def interrupted_fit(model, X, y, after_rows, after_calls):
    """Fit, and have another thread press Ctrl-C once so many rows are learnt."""
    ready, sent, done, call = threading.Event(), [], [], Trainer._call

    def watched(trainer, state, rows, *args):
        if sum(done) >= after_rows and len(done) >= after_calls:
            ready.set()
        done.append(len(rows))
        return call(trainer, state, rows, *args)

    def interrupt():
        ready.wait()
        sent.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with (
        patch.object(Trainer, "_call", watched),
        warnings.catch_warnings(record=True) as caught,
    ):
        model.fit(X, y)
    return {
        "cpu seconds": time.process_time() - sent[0],
        "warnings": [str(warning.message) for warning in caught],
        "epochs": model.n_iter_,
        "score": model.score(X[:1000], y[:1000]),
    }


@scenario
def ctrl_c():
    results = {}
    wide = {"hidden_layer_sizes": (400, 400), "batch_size": 200, "n_threads": 1}
    cases = {name: (name, {"batch_size": 1}) for name in NAMES}
    cases["ORTSGDClassifier"][1]["n_threads"] = 1  # its 3 classes then take turns
    cases["wide"] = (NAMES[0], {**wide, "learning_rate_init": 0.002})
    for case, (name, params) in cases.items():
        X, y = (np.resize(x, (1_000_000, *x.shape[1:])) for x in data(name, 1000))
        model = make(name, max_iter=1000, **params)
        n_runs = 3 if name == "ORTSGDClassifier" else 1
        results[case] = interrupted_fit(model, X, y, 5000, after_calls=n_runs)
    return results


def memory(field):
    for line in Path("/proc/self/status").read_text().splitlines():
        if line.startswith(field):
            return 1024 * int(line.split()[1])


def measured(call):
    """Return the bytes that `call` takes at its peak, and those that it keeps."""
    before = memory("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    call()
    return {"peak": memory("VmHWM") - before, "kept": memory("VmRSS") - before}


@scenario
def large_predictions():
    results = {}
    # Converted whole, X would take 160 MB, and a hidden layer 320 MB.
    X = np.asfortranarray(np.resize(data(NAMES[0])[0].astype("f4"), (5_000_000, 4)))
    for name in NAMES:
        # Each thread holds a chunk, so their number must not follow the machine's.
        model = make(name, n_hidden=8).fit(*data(name)).set_params(n_threads=2)
        model.predict(X[:100_000])
        results[name] = measured(partial(model.predict, X))
    return results


@scenario
def large_fits():
    """Each `X` would take 160 MB as a dense array of the model's type."""
    dense = np.ones((40_000, 500), np.float32, order="F")
    sparse = sp.vstack([sp.random(400, 500, 0.03, random_state=0)] * 100, "csr")
    y = np.arange(40_000) % 2
    results = []
    for X, params in product(
        [dense, sparse], [{"early_stopping": True}, {"solver": "lbfgs"}]
    ):
        model = skort.ORTMLPRegressor(hidden_layer_sizes=2, dtype="float64", max_iter=1)
        model.set_params(random_state=0, **params).fit(X[:2000], y[:2000])
        results.append(measured(partial(model.fit, X, y)))
    return results


def spy(cls, method):
    return patch.object(cls, method, autospec=True, side_effect=getattr(cls, method))


def most_threads():
    """Return the thread counts of large fits and predictions, of each kind."""
    X, counts = np.ones((4000, 300), np.float32), []
    for cls in (FusedExecutable, StandardExecutable):
        model = skort.ORTMLPRegressor(
            hidden_layer_sizes=400, max_iter=1, engine=cls.engine
        )
        with spy(cls, "run") as run:
            model.fit(X[:200], X[:200, 0]).predict(X)
        counts += [call.args[-1] for call in run.call_args_list]
    with spy(threading.Thread, "start") as started:
        skort.ORTSGDClassifier(max_iter=1, tol=None).fit(X, np.arange(4000) % 3)
    return sorted({*counts, 1 + started.call_count})


@scenario
def thread_limits():
    def limited(n_cores=2, variable=None, pools=2, call=most_threads):
        def child():
            # joblib's count is where affinity and CPU quotas come in.
            joblib.cpu_count = lambda **_: n_cores
            os.environ["LOKY_MAX_CPU_COUNT"] = str(n_cores)  # so that it is asked anew
            os.environ.pop("OMP_NUM_THREADS", None)
            if variable:
                os.environ["OMP_NUM_THREADS"] = variable
            with threadpool_limits(pools):
                return call()

        return in_a_fork(child)

    def in_a_worker():
        tasks = [joblib.delayed(most_threads)()]
        return joblib.Parallel(2, backend="threading")(tasks)[0]

    return {
        "two cores": limited(),
        "a quota of one": limited(n_cores=1),
        "OMP_NUM_THREADS=1": limited(variable="1"),
        "threadpool_limits(1)": limited(pools=1),
        "a joblib thread": limited(call=in_a_worker),
    }


@scenario
def forks_beside_a_busy_thread():
    X, y = data(NAMES[0])
    models = [make(NAMES[0], engine=x).fit(X, y) for x in ("fused", "standard")]
    is_over = threading.Event()
    for model in models:
        model.predict(X)

    def train():
        while not is_over.is_set():
            for model in models:
                model.partial_fit(X, y)

    (thread := threading.Thread(target=train)).start()
    statuses = []
    for _ in range(200):
        if not (pid := os.fork()):
            signal.alarm(60)
            os._exit(not all(np.isfinite(model.predict(X)).all() for model in models))
        statuses.append(os.waitpid(pid, 0)[1])
    is_over.set()
    thread.join()
    return statuses


@scenario
def full_disk():
    """A limit on the size of files fails a write just as a full disk does."""
    X, y = data(NAMES[0])
    model, errors = make(NAMES[0]).fit(X, y), []
    with tempfile.TemporaryDirectory() as folder:
        skort.save_graphs(model, folder)
        before = {path: path.read_bytes() for path in Path(folder).iterdir()}
        sys.dont_write_bytecode = True  # a lazy import would leave a cut-off file
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        for function, *arguments in (skort.save_graphs, folder), (skort.profile, X, y):
            try:
                function(model, *arguments)
            except OSError:
                errors.append(function.__name__)
        after = {path: path.read_bytes() for path in Path(folder).iterdir()}
    return {"errors": errors, "files are intact": bool(before) and after == before}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Stochastic Optimizer|lbfgs failed")
    warnings.filterwarnings("ignore", category=DeprecationWarning)  # of fork
    # What each fork would import for itself. None of it opens a session.
    import llvmlite.binding  # noqa: F401

    import skort._models.skl2onnx_import

    for name in NAMES:
        make(name)
    gc.freeze()
    print(
        json.dumps({function.__name__: in_a_fork(function) for function in SCENARIOS})
    )
