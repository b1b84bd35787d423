"""What the linear models promise beyond equalling scikit-learn."""

import tracemalloc
import warnings
from itertools import count

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.utils.estimator_checks import check_estimator

from skort import ORTSGDClassifier, ORTSGDRegressor
from skort._steps.trainer import Trainer

X, y = make_regression(400, 10, n_informative=3, noise=5, random_state=0)
y /= y.std()
labels = np.digitize(y, [-0.5, 0.5])
BOTH = pytest.mark.parametrize(
    "cls, target", [(ORTSGDRegressor, y), (ORTSGDClassifier, labels)], ids=["r", "c"]
)


def failed_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    return {result["check_name"] for result in results if result["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "ours, theirs", [(ORTSGDRegressor, SGDRegressor), (ORTSGDClassifier, SGDClassifier)]
)
def test_estimator_checks(ours, theirs):
    # scikit-learn checks its own SGD estimators with max_iter=5.
    assert failed_checks(ours(max_iter=5)) <= failed_checks(theirs(max_iter=5))


@pytest.mark.parametrize("first", [1, 30])
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_average_with_l1_is_the_mean_of_the_iterates(l1_ratio, first):
    rate, alpha = 0.02, 0.2
    model = ORTSGDRegressor(penalty="elasticnet", l1_ratio=l1_ratio, alpha=alpha)
    model.set_params(learning_rate="constant", eta0=rate, average=first, batch_size=1)
    model.set_params(max_iter=1, tol=None, shuffle=False).fit(X, y)

    coef, intercept, paid, iterates = np.zeros(10), 0.0, np.zeros(10), []
    for t, (row, target) in enumerate(zip(X, y), start=1):
        pull = rate * (target - row @ coef - intercept)
        moved = (1 - rate * alpha * (1 - l1_ratio)) * coef + pull * row
        owed = t * rate * alpha * l1_ratio
        down, up = (
            np.maximum(moved - owed - paid, 0),
            np.minimum(moved + owed - paid, 0),
        )
        coef, intercept = np.where(moved > 0, down, up), intercept + pull
        paid += coef - moved
        iterates.append([*coef, intercept])
    expected = np.mean(iterates[first - 1 :], axis=0)
    assert_allclose([*model.coef_, *model.intercept_], expected, atol=1e-10)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_l1_gives_true_zeros_in_batches(container):
    model = ORTSGDRegressor(batch_size=12, penalty="l1", alpha=0.05, random_state=0)
    model.fit(container(X), y)
    informative = np.abs(np.linalg.lstsq(X, y)[0]) > 0.05
    assert_array_equal(model.coef_ != 0, informative)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_loss_curve_ends_near_the_objective(container):
    model = ORTSGDRegressor(
        penalty="elasticnet", alpha=0.3, batch_size=12, random_state=0
    )
    model.fit(container(X), y)
    coef = model.coef_
    penalty = 0.3 * (0.85 * coef @ coef / 2 + 0.15 * np.abs(coef).sum())
    expected = np.mean((model.predict(X) - y) ** 2) / 2 + penalty
    assert len(model.loss_curve_) == model.n_iter_
    assert model.loss_curve_[-1] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("batch_size", ["auto", 8])
@pytest.mark.parametrize(
    "cls, target", [(ORTSGDRegressor, y), (ORTSGDClassifier, y > 0)], ids=["r", "c"]
)
def test_early_stopping_scores_the_true_weights(cls, target, batch_size, average):
    model = cls(alpha=0.5, early_stopping=True, batch_size=batch_size, average=average)
    held_out = X[300:], target[300:], np.linspace(0, 2, 100)
    names = ["X_val", "y_val", "sample_weight_val"]
    model.set_params(random_state=0)
    model.fit(X[:300], target[:300], **dict(zip(names, held_out)))
    assert len(model.validation_scores_) == model.n_iter_ < model.max_iter
    assert model.validation_scores_[-1] == pytest.approx(model.score(*held_out))


@BOTH
def test_a_sparsified_model_predicts_and_trains_on(cls, target):
    dense = cls(penalty="l1", alpha=0.05, max_iter=5, random_state=0).fit(X, target)
    model = clone(dense).fit(X, target).sparsify()
    assert sp.issparse(model.coef_)
    assert model.coef_.nnz == np.count_nonzero(dense.coef_) < dense.coef_.size
    assert_array_equal(model.predict(X), dense.predict(X))
    assert_array_equal(model.densify().coef_, dense.coef_, strict=True)
    model.sparsify().partial_fit(X, target)
    assert_array_equal(model.coef_, dense.partial_fit(X, target).coef_, strict=True)


@BOTH
def test_initial_weights_are_checked_and_left_alone(cls, target):
    model = cls(max_iter=2, random_state=0).fit(X, target)
    coef, intercept = model.coef_.copy(), model.intercept_.copy()
    for name, bad in [
        ("coef_init", coef.T[:-1]),
        ("coef_init", coef * np.nan),
        ("intercept_init", np.ones(5)),
    ]:
        with pytest.raises(ValueError, match=name):
            model.fit(X, target, **{name: bad})
        assert_array_equal(model.coef_, coef)
    given = model.coef_
    model.fit(X, target, coef_init=given, intercept_init=intercept)
    assert_array_equal(given, coef)
    assert not np.array_equal(model.coef_, coef)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch_size", ["auto", 8])
def test_overflow_raises_and_keeps_the_model(batch_size, dtype):
    model = ORTSGDRegressor(batch_size=batch_size, max_iter=2).fit(X.astype(dtype), y)
    coef = model.coef_.copy()
    huge = (X * (np.finfo(dtype).max / 100)).astype(dtype)
    with pytest.raises(ValueError, match=r"overflow occurred at epoch #1\. Scaling"):
        model.partial_fit(huge, y)
    assert_array_equal(model.coef_, coef)


@pytest.mark.parametrize(
    "model, features, target",
    [
        (ORTSGDRegressor(), 100 * X, y),
        (ORTSGDRegressor(), X + 100, 1e4 * y),
        (ORTSGDRegressor(batch_size=400, eta0=0.1), X, y),
        (ORTSGDClassifier("squared_error"), 100 * X, labels),
    ],
)
def test_finite_divergence_warns(model, features, target):
    model.set_params(max_iter=5, tol=None, random_state=0)
    with pytest.warns(ConvergenceWarning, match="diverged.*Scaling"):
        model.fit(features, target)


@pytest.mark.parametrize(
    "model, features, target",
    [
        (ORTSGDRegressor(), X, 1e6 * y + 1e7),
        (ORTSGDRegressor(), 0 * X, y),
        (ORTSGDRegressor(fit_intercept=False), sp.csr_array(X.shape), y),
        (ORTSGDRegressor(), X, 0 * y),
        (ORTSGDClassifier(), 10 * X, labels),
        (
            ORTSGDClassifier(penalty="l1", shuffle=False),
            sp.csr_array(X * (X > 2)),
            labels,
        ),
    ],
)
def test_sound_fits_do_not_warn(model, features, target):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.set_params(max_iter=3, tol=None, random_state=0).fit(features, target)
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@BOTH
def test_float32_stays_float32_and_near_float64(cls, target, container):
    model = cls("huber", penalty="elasticnet", average=True, alpha=0.1, batch_size=10)
    model.set_params(max_iter=3, tol=None, random_state=0)
    single = clone(model).fit(container(X.astype(np.float32)), target)
    assert single.coef_.dtype == single.intercept_.dtype == np.float32
    assert_allclose(single.coef_, model.fit(container(X), target).coef_, atol=1e-5)


def test_sparse_results_do_not_depend_on_threads():
    features, target = make_classification(
        6000, 40, n_informative=9, n_classes=3, random_state=0
    )
    one, two = (
        ORTSGDClassifier(batch_size=2000, n_threads=n, max_iter=1, random_state=0)
        .fit(sp.csr_array(features), target)
        .coef_
        for n in (1, 2)
    )
    assert_allclose(one, two, rtol=1e-10)


@pytest.mark.parametrize("kind", ["row-major", "column-major memory map", "sparse"])
def test_a_fit_does_not_copy_X(kind, tmp_path):
    generator = np.random.default_rng(0)
    features = generator.standard_normal((100_000, 80), np.float32)
    if kind == "sparse":
        features = sp.csr_array(features)
    elif kind != "row-major":
        np.save(tmp_path / "X.npy", np.asfortranarray(features))
        features = np.load(tmp_path / "X.npy", mmap_mode="r")
    target = generator.normal(size=100_000)
    model = ORTSGDRegressor(max_iter=1, tol=None, eta0=1e-3, dtype="float64")
    model.fit(features[:100], target[:100])
    tracemalloc.start()
    try:
        model.fit(features, target)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000 * 80 * 4 / 2


def test_verbose_reports_each_epoch(capsys):
    model = ORTSGDRegressor(verbose=1, early_stopping=True, random_state=0).fit(X, y)
    output = capsys.readouterr().out
    assert output.count("-- Epoch") == output.count("Validation") == model.n_iter_
    assert f"Convergence after {model.n_iter_} epochs" in output


@pytest.mark.parametrize("order_bytes", [200, 1 << 20])
def test_ctrl_c_leaves_no_class_untrained(order_bytes, monkeypatch):
    call, calls = Trainer._call, count()

    def interrupt(*args):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return call(*args)

    X, y = np.eye(6), np.arange(6)
    model = ORTSGDClassifier(n_threads=1, random_state=0).fit(X, y)
    before = model.coef_.copy()
    monkeypatch.setattr("skort._solvers.linear._ORDER_BYTES", order_bytes)
    monkeypatch.setattr(Trainer, "_call", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(-X, y)
    np.testing.assert_array_equal(model.coef_, before)


def test_ctrl_c_on_threads_keeps_what_every_class_has_learnt(monkeypatch):
    call, has_learnt = Trainer._call, set()

    def interrupt(trainer, state, *args):
        if state["t"] > 1:
            has_learnt.add(args[3].first_class)
        if len(has_learnt) == 3:
            raise KeyboardInterrupt
        return call(trainer, state, *args)

    monkeypatch.setattr(Trainer, "_call", interrupt)
    model = ORTSGDClassifier(n_threads=2, tol=None, max_iter=10**6, random_state=0)
    with pytest.warns(UserWarning, match="Training interrupted"):
        model.fit(X, labels)
    assert model.coef_.any(axis=1).all()
    assert 0 < model.n_iter_ < 10**6


@BOTH
@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("float64", "float32")])
def test_an_averaged_stream_keeps_its_iterate_when_dtype_changes(cls, target, dtypes):
    def stream(first, second):
        model = cls(average=True, dtype=first, alpha=0.1, max_iter=1, random_state=0)
        model.set_params(tol=None).fit(X, target).set_params(dtype=second)
        return model.partial_fit(X, target).coef_

    assert_allclose(stream(*dtypes), stream("float64", "float64"), atol=1e-4)


def test_a_warm_start_refuses_nan_in_a_column_that_no_row_has():
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 1 << 15))], "csr")
    model = ORTSGDRegressor(warm_start=True, random_state=0).fit(wide, y)
    model.coef_[-1] = np.nan
    with pytest.raises(ValueError, match="under-/overflow occurred at epoch #1"):
        model.fit(wide, y)


def test_a_wide_index_out_of_range_is_not_wrapped_round(engine):
    X = sp.csr_array(np.eye(4))
    X.indices, X.indptr = np.array([0, 1, 2, 2**32 + 1]), X.indptr.astype(np.int64)
    with pytest.raises(ValueError, match="sparse matrix is malformed"):
        ORTSGDRegressor().fit(X, np.arange(4.0))


def test_pa1_keeps_its_last_iterate_until_empty_rows_let_the_mean_start():
    rows, target = np.array([[0.0, 0], [0, 0], [1, 2]]), np.ones(3)
    mean, last = (
        ORTSGDRegressor("epsilon_insensitive", learning_rate="pa1", average=x)
        .partial_fit(rows, target)
        .coef_
        for x in (2, False)
    )
    assert last.all()
    assert_array_equal(mean, last)
