"""scikit-learn's own tests of its MLP and SGD estimators, under the switch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HELPERS = Path(__file__).parents[1] / "helpers"
LEFT_OUT = {
    "test_late_onset_averaging_not_reached": (
        "wants the same bits from a plain fit and from one that scikit-learn makes"
    ),
    "test_validation_set_not_used_for_training": "likewise, for early_stopping",
    "test_multi_core_gridsearch_and_early_stopping": (
        "is slow, and scikit-learn makes all of its fits, which have early_stopping"
    ),
    "test_SGDClassifier_fit_for_all_backends": (
        "is slow, and about n_jobs, which skort does not hand to joblib"
    ),
    "oneclass or ocsvm or one_class": "the switch leaves SGDOneClassSVM alone",
}


@pytest.mark.parametrize(
    "module", ["neural_network.tests.test_mlp", "linear_model.tests.test_sgd"]
)
def test_the_suite_passes_and_trains_in_skort(module, tmp_path):
    (tmp_path / "pytest.ini").touch()
    paths = [str(HELPERS), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(paths)}
    variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    command = [sys.executable, "-m", "skort", "-m", "pytest", "-p", "switch_counter"]
    options = ["-q", "--tb=short", "-k", f"not ({' or '.join(LEFT_OUT)})"]
    run = subprocess.run(
        [*command, *options, "--pyargs", f"sklearn.{module}"],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    counts = json.loads((tmp_path / "counts.json").read_text())
    print(run.stdout.splitlines()[-1], counts["skort"], "of", sum(counts.values()))
    assert counts["skort"] > max(300, 0.85 * sum(counts.values())), counts
