"""Mini-batches: what a step computes, and that "auto" keeps scikit-learn's quality."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize, scale

from skort import ORTSGDClassifier, ORTSGDRegressor
from skort._training.trainer import Trainer

REGRESSORS = (ORTSGDRegressor, SGDRegressor)
CLASSIFIERS = (ORTSGDClassifier, SGDClassifier)


def random_sparse(generator, n_rows, n_features, per_row, p=None):
    columns = generator.choice(n_features, n_rows * per_row, p=p).astype(np.int32)
    starts = np.arange(n_rows + 1, dtype=np.int32) * per_row
    X = sp.csr_array((np.ones(len(columns)), columns, starts), (n_rows, n_features))
    X.sum_duplicates()
    return X


def words(generator, n):
    frequency = 1 / np.arange(5, 1005)
    counts = random_sparse(generator, n, 1000, 20, frequency / frequency.sum())
    return TfidfTransformer().fit_transform(counts)


def rare_and_large(generator, n):
    X = generator.normal(size=(n, 20))
    X[:, 0] = 10 * (generator.random(n) < 0.003)
    return X


FEATURES = {
    "independent": lambda g, n: g.normal(size=(n, 30)),
    "correlated": lambda g, n: g.normal(size=(n, 1)) + 0.3 * g.normal(size=(n, 30)),
    "one_hot": lambda g, n: np.eye(10)[g.binomial(9, 0.3, (n, 6))].reshape(n, -1),
    "heavy_tailed": lambda g, n: scale(g.standard_t(3, (n, 20))),
    "uncentred": lambda g, n: g.random((n, 30)),
    "rare_and_large": rare_and_large,
    "words": words,
}


def make_problem(kind, seed=0, n_classes=0, n_rows=4000):
    """Return X_train, X_test, y_train and y_test, with `n_rows` in each."""
    generator = np.random.default_rng(seed)
    X = FEATURES[kind](generator, 2 * n_rows)
    n_columns = n_classes if n_classes > 2 else 1
    scores = scale(X @ generator.normal(size=(X.shape[1], n_columns)))
    scores += 0.3 * generator.normal(size=scores.shape)
    y = {0: scores[:, 0] + 2, 2: scores[:, 0] > 0.3}.get(n_classes, scores.argmax(1))
    return train_test_split(X, y, test_size=0.5, shuffle=False)


def assert_as_good(classes, problems, weight=None, **params):
    scores = [
        [
            cls(random_state=seed, **params)
            .fit(X, y, sample_weight=weight)
            .score(X_test, y_test)
            for cls in classes
        ]
        for seed, (X, X_test, y, y_test) in enumerate(problems)
    ]
    ours, theirs = np.mean(scores, axis=0)
    assert theirs > 0.3
    assert ours > theirs - 0.01


@pytest.fixture
def batch_sizes(monkeypatch):
    """The batch size of each stretch of rows that is trained on."""
    sizes, run = [], Trainer.run

    def recording(self, order, batch_size, *args, **kwargs):
        sizes.append(batch_size)
        return run(self, order, batch_size, *args, **kwargs)

    monkeypatch.setattr(Trainer, "run", recording)
    return sizes


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_batch_sums_its_rows_steps_at_the_rate_of_its_middle(n_classes, sparse):
    X, _, y, _ = make_problem("one_hot", n_classes=n_classes, n_rows=50)
    weight = np.linspace(0.5, 1.5, len(y))
    model = ORTSGDClassifier(
        "log_loss", alpha=0.1, learning_rate="invscaling", eta0=0.2, batch_size=8
    )
    model.set_params(max_iter=2, tol=None, shuffle=False)
    model.fit(sp.csr_array(X) if sparse else X, y, sample_weight=weight)

    targets = y[:, None] == ([1] if n_classes == 2 else [0, 1, 2])
    coef, intercept, t = np.zeros((60, targets.shape[1])), 0, 1
    for rows in 2 * np.split(np.arange(50), range(8, 50, 8)):
        rate = 0.2 / np.sqrt(t + (len(rows) - 1) / 2)
        errors = 1 / (1 + np.exp(-X[rows] @ coef - intercept)) - targets[rows]
        pull = -rate * weight[rows, None] * errors
        coef = (1 - 0.1 * rate) ** len(rows) * coef + X[rows].T @ pull
        intercept = intercept + (0.01 if sparse else 1) * pull.sum(axis=0)
        t += len(rows)
    assert_allclose(model.coef_, coef.T, atol=1e-12)
    assert_allclose(model.intercept_, intercept, atol=1e-12)
    assert model.t_ == t


@pytest.mark.parametrize("batch_size", [2, 7, 100])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_rows_of_any_length_give_the_dense_result(n_classes, batch_size):
    generator = np.random.default_rng(0)
    lengths = generator.choice([0, 0, 0, 1, 2, 15, 16, 17, 32, 50], 200)
    lengths[:16] = 0
    X = generator.normal(size=(200, 50)) * (np.arange(50) < lengths[:, None])
    y = generator.integers(n_classes, size=200)
    params = {"fit_intercept": False, "max_iter": 2, "shuffle": False, "alpha": 0.1}
    dense, sparse = (
        ORTSGDClassifier("log_loss", batch_size=batch_size, **params).fit(data, y)
        for data in (X, sp.csr_array(X))
    )
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-10)


def test_diabetes():
    X, y = load_diabetes(return_X_y=True)
    splits = [train_test_split(scale(X), y, random_state=seed) for seed in range(3)]
    assert_as_good(REGRESSORS, splits)


@pytest.mark.parametrize("kind", sorted(FEATURES.keys() - {"words"}))
def test_default_regressor(kind):
    assert_as_good(REGRESSORS, [make_problem(kind)])


def test_many_dense_rows(batch_sizes):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((210_000, 50), np.float32)
    y = X @ generator.normal(size=50) + 5 * generator.normal(size=len(X))
    split = X[:200_000], X[200_000:], y[:200_000], y[200_000:]
    assert_as_good(REGRESSORS, [split], max_iter=3)
    assert batch_sizes == sorted(batch_sizes)
    assert batch_sizes[0] < 10 < 1000 < batch_sizes[-1]


def test_wide_sparse_matrix(batch_sizes):
    generator = np.random.default_rng(0)
    X = normalize(random_sparse(generator, 110_000, 100_000, 20)).astype(np.float32)
    y = X @ generator.normal(size=X.shape[1])
    split = X[:100_000], X[100_000:], y[:100_000], y[100_000:]
    params = {"learning_rate": "constant", "eta0": 0.3, "alpha": 1e-7, "max_iter": 8}
    assert_as_good(REGRESSORS, [split], **params)
    assert min(batch_sizes) > 100


@pytest.mark.parametrize("kind", ["independent", "correlated", "one_hot"])
@pytest.mark.parametrize(
    "params",
    [
        {"loss": "huber", "epsilon": 0.5},
        {"loss": "epsilon_insensitive"},
        {"loss": "squared_epsilon_insensitive", "eta0": 0.005},
        {"learning_rate": "constant", "eta0": 0.001},
        {"learning_rate": "adaptive", "eta0": 0.001, "n_iter_no_change": 1},
        {"learning_rate": "optimal", "alpha": 0.05, "loss": "huber", "epsilon": 1},
        {"penalty": "elasticnet", "alpha": 0.02, "l1_ratio": 0.5},
        {"average": True},
    ],
    ids=str,
)
def test_other_regressors(kind, params):
    assert_as_good(REGRESSORS, [make_problem(kind)], max_iter=6, **params)


@pytest.mark.parametrize("kind", ["independent", "one_hot"])
def test_the_bound_counts_sample_weights(kind):
    weight = np.random.default_rng(0).exponential(50, 4000)
    assert_as_good(REGRESSORS, [make_problem(kind)], weight, eta0=2e-4, max_iter=6)


def test_the_bound_counts_the_intercept():
    X, X_test, y, y_test = make_problem("independent")
    split = 0.02 * X, 0.02 * X_test, y, y_test
    assert_as_good(REGRESSORS, [split], eta0=0.2, alpha=1e-6, max_iter=10)


def test_the_bound_counts_class_weights():
    problems = [make_problem("independent", n_classes=2)]
    params = {"loss": "squared_error", "learning_rate": "constant", "eta0": 2e-5}
    weights = {False: 90, True: 110}
    assert_as_good(CLASSIFIERS, problems * 2, class_weight=weights, **params)


@pytest.mark.parametrize("kind", ["correlated", "one_hot"])
def test_sorted_rows_without_shuffling(kind):
    X, X_test, y, y_test = make_problem(kind)
    order = np.argsort(X[:, :10] @ np.arange(10))
    split = X[order], X_test, y[order], y_test
    assert_as_good(REGRESSORS, [split], shuffle=False, max_iter=3)


@pytest.mark.parametrize("chunk", [32, 1000])
@pytest.mark.parametrize("kind", ["independent", "correlated"])
def test_stream(kind, chunk, batch_sizes):
    X, X_test, y, y_test = make_problem(kind)
    ours, theirs = (cls(random_state=0) for cls in REGRESSORS)
    for start in range(0, len(y), chunk):
        for model in (ours, theirs):
            model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    assert ours.score(X_test, y_test) > theirs.score(X_test, y_test) - 0.01 > 0.3
    assert batch_sizes[-1] > batch_sizes[0]


@pytest.mark.parametrize("load, n_seeds", [(load_breast_cancer, 24), (load_digits, 2)])
def test_default_classifier(load, n_seeds):
    X, y = load(return_X_y=True)
    splits = [train_test_split(scale(X), y, random_state=i) for i in range(n_seeds)]
    assert_as_good(CLASSIFIERS, splits)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classifier_of_words(n_classes):
    problems = [make_problem("words", seed, n_classes) for seed in range(2)]
    assert_as_good(CLASSIFIERS, problems, max_iter=5)


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_other_classifiers(n_classes, loss):
    # One fit's accuracy varies by as much as the margin.
    problems = [make_problem("independent", seed, n_classes) for seed in range(8)]
    assert_as_good(CLASSIFIERS, problems, loss=loss, alpha=0.01, max_iter=6)


def test_the_perceptron_ignores_the_scale_of_its_rate():
    X, _, y, _ = make_problem("independent", n_classes=2)
    params = {"learning_rate": "constant", "penalty": None, "random_state": 0}
    high, low = (
        ORTSGDClassifier("perceptron", eta0=eta0, max_iter=2, **params).fit(X, y)
        for eta0 in (1, 2**-20)
    )
    assert_array_equal(high.coef_ * 2**-20, low.coef_)


def test_passive_aggressive_steps_take_one_row(batch_sizes):
    X, _, y, _ = make_problem("independent", n_classes=2, n_rows=200)
    for batch_size in ("auto", 16):
        ORTSGDClassifier(learning_rate="pa1", batch_size=batch_size).partial_fit(
            X, y, classes=[False, True]
        )
    assert batch_sizes == [1, 1]
