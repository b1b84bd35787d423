"""Random settings against scikit-learn, and batches against their definition."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import SGDClassifier, SGDRegressor

import skort
from skort import ops
from skort._engines.fused.plan import make_plan
from skort._models.dense import Linear
from skort._steps.data import Form

REGRESSION = [
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
]
MARGINS = ["hinge", "squared_hinge", "perceptron", "log_loss", "modified_huber"]


def data(rng, n_classes, n_rows=60, n_features=9):
    X = rng.normal(size=(n_rows, n_features)) / np.sqrt(n_features)
    X *= rng.random(X.shape) < 0.7
    y = X @ rng.normal(size=n_features) + 0.3 * rng.normal(size=n_rows)
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def random_settings(rng, n_classes):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    schedule = pick("constant", "optimal", "invscaling", "adaptive", "pa1", "pa2")
    settings = {
        "loss": pick(*REGRESSION, *(MARGINS * 2 if n_classes else ())),
        "penalty": pick("l2", "l1", "elasticnet", None),
        "alpha": rng.uniform(0.3, 1)
        if schedule == "optimal"
        else 10 ** rng.uniform(-4, 0),
        "l1_ratio": rng.random(),
        "learning_rate": schedule,
        "eta0": rng.uniform(0.01, 0.2),
        "power_t": rng.random(),
        "epsilon": rng.uniform(0, 0.5),
        "fit_intercept": pick(True, True, False),
        "max_iter": rng.integers(1, 20),
        "tol": pick(None, 1e-3, 0.05),
        "n_iter_no_change": rng.integers(1, 4),
    }
    if schedule.startswith("pa"):
        settings["loss"] = "hinge" if n_classes else "epsilon_insensitive"
    if n_classes:
        # Weights above 2 make passive-aggressive steps overshoot, and amplify rounding.
        settings["class_weight"] = pick(None, None, "balanced", {1: 0.4})
    # docs/differences.md has the combinations that scikit-learn gets wrong.
    if settings["penalty"] in ("l2", None) and rng.random() < 0.4:
        settings["average"] = pick(True, 17, 100)
    elif settings["penalty"] in ("l1", None) and rng.random() < 0.5:
        settings |= {"early_stopping": True, "validation_fraction": 0.3}
    return settings


@pytest.mark.parametrize("seeds", np.arange(160).reshape(8, -1).tolist(), ids=min)
def test_random_settings_give_scikit_learns_model(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        n_classes = rng.choice([0, 2, 4])
        X, y = data(rng, n_classes, rng.integers(30, 90), rng.choice([1, 7, 16, 33]))
        X = sp.csr_array(X) if rng.random() < 0.5 else X
        weight = rng.uniform(0.1, 2, len(y)) if rng.random() < 0.4 else None
        state = np.random.RandomState(seed) if rng.random() < 0.3 else seed
        cls = SGDClassifier if n_classes else SGDRegressor
        theirs = cls(random_state=state, **random_settings(rng, n_classes))
        ours = skort.from_sklearn(theirs, n_threads=int(rng.integers(1, 3)))
        # scikit-learn's warm start mixes up its averages.
        for _ in range(1 if theirs.average else 2):
            for model in (ours, theirs):
                model.fit(X, y, sample_weight=weight).set_params(warm_start=True)
            assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_), theirs
            assert_allclose(ours.coef_, theirs.coef_, 0, 1e-8, err_msg=theirs)
            assert_allclose(ours.intercept_, theirs.intercept_, 0, 1e-8, err_msg=theirs)
        assert ours.engine_ == "fused"


@pytest.mark.parametrize("n_rows", [2, 2047, 2048, 2049, 7000])
def test_the_shuffle_of_many_rows_is_scikit_learns(n_rows):
    X, y = data(np.random.default_rng(0), 0, n_rows)
    theirs = SGDRegressor(max_iter=2, tol=None, random_state=n_rows)
    assert_allclose(
        skort.from_sklearn(theirs).fit(X, y).coef_, theirs.fit(X, y).coef_, 0, 1e-10
    )


@pytest.mark.parametrize("average", [False, True])
def test_a_sparse_fit_folds_its_scale_many_times(engine, average):
    X, y = data(np.random.default_rng(0), 0)
    settings = {"learning_rate": "constant", "eta0": 0.2, "alpha": 2, "max_iter": 4}
    model = skort.ORTSGDRegressor(**settings, average=average, fit_intercept=False)
    model.set_params(tol=None, random_state=0)
    dense = model.fit(X, y).coef_
    assert_allclose(model.fit(sp.csr_array(X), y).coef_, dense, 0, 1e-12)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("batch_size", [7, 60, 1000])
def test_a_batch_sums_its_rows_steps(engine, container, batch_size):
    X, y = data(np.random.default_rng(0), 0)
    weight = np.repeat([1.0, 0.0, 2.0], 20)
    model = skort.ORTSGDRegressor(alpha=0.1, batch_size=batch_size, shuffle=False)
    model.set_params(max_iter=1, tol=None).fit(container(X), y, sample_weight=weight)

    coef, intercept, t = np.zeros(9), 0.0, 1
    for rows in np.split(np.arange(60), range(batch_size, 60, batch_size)):
        if weight[rows].any():
            rate = 0.01 / (t + (len(rows) - 1) / 2) ** 0.25
            pull = rate * weight[rows] * (y[rows] - X[rows] @ coef - intercept)
            coef = (1 - 0.1 * rate) ** len(rows) * coef + pull @ X[rows]
            intercept += pull.sum() * (1 if container is np.asarray else 0.01)
            t += len(rows)
    assert_allclose([*model.coef_, *model.intercept_], [*coef, intercept], atol=1e-14)


def test_a_loss_that_ties_the_classes_trains_them_together(engine):
    X, y = data(np.random.default_rng(0), 3)
    model = skort.ORTSGDClassifier(
        lambda y, raw: -y * ops.log_softmax(raw), penalty=None
    )
    model.set_params(learning_rate="constant", eta0=0.1, max_iter=1, shuffle=False)
    coef, intercept = np.zeros((3, 9)), np.zeros(3)
    for row, label in zip(X, y):
        scores = np.exp(coef @ row + intercept)
        pull = 0.1 * (np.eye(3)[label] - scores / scores.sum())
        coef, intercept = coef + np.outer(pull, row), intercept + pull
    assert_allclose(model.fit(X, y).coef_, coef, atol=1e-12)


def test_classes_give_the_same_bits_on_threads_and_in_turns(monkeypatch):
    X, y = data(np.random.default_rng(0), 5)
    model = skort.ORTSGDClassifier(alpha=0.01, random_state=0, n_threads=1)
    coef, curve = model.fit(X, y).coef_, model.loss_curve_
    assert_array_equal(model.set_params(n_threads=2).fit(X, y).coef_, coef)
    monkeypatch.setattr("skort._solvers.linear._ORDER_BYTES", 1)
    assert_array_equal(model.fit(X, y).coef_, coef)
    assert model.loss_curve_ == curve


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize("average", [False, True])
def test_a_sparse_step_makes_no_pass_over_the_weights(penalty, average):
    model = skort.ORTSGDRegressor(penalty=penalty, average=average)
    step = model._step(Linear((1000, 1), np.dtype(np.float32)))
    plan = make_plan(step.program(Form(sparse=True)))
    for (job,) in plan.step:
        for kernel in job.kernels:
            if any(1000 in x.size for x in kernel.inputs + kernel.outputs):
                assert kernel.last.op in (
                    "when",
                    "sparse_product",
                    "sparse_add",
                    "gather",
                    "scatter",
                )
