"""skort is a good guest in its process: threads, fork, signals, memory, arithmetic."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from every_estimator import CLASSIFIERS, NAMES, every

import skort

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

MB = 1e6


@pytest.fixture(scope="module")
def result():
    script = Path(__file__).with_name("process_scenarios.py")
    folders = Path(skort.__file__).parents[1], script.parents[1] / "helpers"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=env
    )
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)

    def of(scenario):
        assert not isinstance(results[scenario], str), results[scenario]
        return results[scenario]

    return of


def test_mixed_builds_are_named_once_with_the_repair(result):
    [message] = result("mixed_builds")
    assert " and " in message
    assert "onnxruntime-gpu" in message
    assert "pip uninstall -y onnxruntime" in message


@every
def test_denormal_numbers_survive_a_fit(name, result):
    assert result("denormals")[name]


def test_a_child_of_fork_fits_predicts_and_exits(result):
    found = result("fork_after_two_threads")
    assert found["before"] == found["child"] == found["after"]


@pytest.mark.parametrize("name", [*NAMES, "wide"])
def test_ctrl_c_ends_a_long_epoch_and_keeps_its_progress(name, result):
    found = result("ctrl_c")[name]
    assert found["warnings"] == ["Training interrupted by user."]
    assert found["cpu seconds"] < 1
    assert found["epochs"] == 0
    assert found["score"] > 0.5


@every
def test_five_million_predictions_take_little_more_than_the_result(name, result):
    found = result("large_predictions")[name]
    size = 40 * MB * (2 if name in CLASSIFIERS else 1)  # class numbers, then labels
    assert 20 * MB < found["peak"] < size + 40 * MB
    assert found["kept"] < 20 * MB


def test_a_fit_never_copies_all_of_its_data(result):
    for found in result("large_fits"):
        assert found["peak"] < 60 * MB


def test_large_work_takes_the_threads_that_it_may(result):
    assert result("thread_limits") == {
        "two cores": [2],
        "a quota of one": [1],
        "OMP_NUM_THREADS=1": [1],
        "threadpool_limits(1)": [1],
        "a joblib thread": [1],
    }


def test_no_child_hangs_when_another_thread_is_training(result):
    assert result("forks_beside_a_busy_thread") == [0] * 200


def test_a_full_disk_is_an_os_error_and_spoils_no_file(result):
    assert result("full_disk") == {
        "errors": ["save_graphs", "profile"],
        "files are intact": True,
    }


EXITING = """
import atexit, threading, numpy as np

@atexit.register  # so it runs after skort's own handler
def wait_for_a_daemon():
    has_predicted.clear()
    has_predicted.wait()
    has_predicted.clear()
    has_predicted.wait()

import skort
X = np.random.default_rng(0).normal(size=(250_000, 8))
y = np.digitize(X[:, 0], [-1, 1])

def predict_for_ever(model, has_predicted):
    while True:
        model.predict(X[:3000])
        has_predicted.set()

def outlive():
    threading.main_thread().join()
    for model in skort.ORTSGDClassifier(), skort.ORTMLPClassifier(8):
        model.set_params(max_iter=1, n_threads=2, random_state=0)
        print(model.fit(X, y).score(X, y) > 0.8)

for engine in "fused", "standard":
    model = skort.ORTMLPClassifier(max_iter=1, engine=engine).fit(X[:99], y[:99])
    arguments = model, (has_predicted := threading.Event())
    threading.Thread(target=predict_for_ever, args=arguments, daemon=True).start()
    has_predicted.wait()
threading.Thread(target=outlive).start()
"""


def test_threads_that_are_at_work_when_the_script_ends():
    command = [sys.executable, "-W", "ignore", "-c", EXITING]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\nTrue\n", "")
