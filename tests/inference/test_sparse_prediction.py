"""Sparse rows of any lengths and widths give the predictions of scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import SGDClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import OneHotEncoder

import skort
from skort._engines.tables import Tables
from skort._inference.wide_rows import by_entry

N_FEATURES = 3000


def uneven_rows():
    """Empty rows, short ones, some that repeat a column, and one that is full."""
    random = np.random.RandomState(0)
    lengths = random.permutation([0] * 50 + [*range(60)] * 10 + [N_FEATURES])
    columns = random.randint(N_FEATURES, size=lengths.sum())
    parts = random.normal(size=len(columns)), columns, np.r_[0, lengths.cumsum()]
    return sp.csr_array(parts, shape=(len(lengths), N_FEATURES))


@pytest.mark.parametrize("cls", [MLPRegressor, MLPClassifier])
@pytest.mark.parametrize("hidden", [(), (400, 3)])
@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-5), ("float64", 1e-12)])
def test_uneven_rows(cls, hidden, dtype, atol):
    X = uneven_rows().astype(dtype)
    theirs = cls(hidden_layer_sizes=hidden, max_iter=1, random_state=0)
    theirs.fit(X[:9].toarray(), np.arange(9) % 3)
    method = "predict" if cls is MLPRegressor else "predict_proba"
    ours = skort.from_sklearn(theirs)
    for rows in X, X[:1], sp.csr_array((3, N_FEATURES), dtype=dtype):
        expected = getattr(theirs, method)(rows.toarray())
        assert_allclose(getattr(ours, method)(rows), expected, 0, atol, strict=True)


@pytest.mark.parametrize("n_rows", [1, 40, 2000])
def test_several_classes_of_wide_rows(n_rows):
    rng = np.random.default_rng(0)  # a RandomState would shuffle all positions
    X = sp.random_array((n_rows, 1 << 15), density=3e-4, format="csr", random_state=rng)
    theirs = SGDClassifier().partial_fit(X[:1], [0], classes=range(4))
    theirs.coef_ = np.random.RandomState(0).normal(size=theirs.coef_.shape)
    ours = skort.from_sklearn(theirs)
    assert (by_entry(X, ours.coef_) is None) == (n_rows == 2000)
    for rows in X, 0 * X, sp.csr_array(X.shape):
        assert_allclose(ours.decision_function(rows), theirs.decision_function(rows))
        assert (ours.predict(rows) == theirs.predict(rows)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{"early_stopping": True}, {"solver": "lbfgs"}])
def test_one_hot_rows_stay_sparse_where_that_is_faster(engine, settings, monkeypatch):
    codes = np.random.RandomState(0).randint(10, size=(120, 3))
    X, y = OneHotEncoder().fit_transform(codes), codes.sum(axis=1) / 10
    settings = {"hidden_layer_sizes": 7, "max_iter": 4, "random_state": 0, **settings}
    expected = MLPRegressor(**settings).fit(X.toarray(), y).predict(X)
    kinds, batches = set(), Tables.batches

    def spy(tables, *arguments):
        kinds.add(tables.is_sparse)
        return batches(tables, *arguments)

    monkeypatch.setattr(Tables, "batches", spy)
    assert_allclose(skort.ORTMLPRegressor(**settings).fit(X, y).predict(X), expected)
    assert kinds == {engine == "fused"}
