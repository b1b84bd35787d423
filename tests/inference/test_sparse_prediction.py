"""An MLP predicts sparse rows of any lengths as scikit-learn predicts dense ones."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.neural_network import MLPClassifier, MLPRegressor

import skort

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
