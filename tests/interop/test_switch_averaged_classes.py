"""An averaged classifier that skort fitted, and that scikit-learn then trains on."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import SGDClassifier

import skort


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("average", [True, 30])
def test_partial_fit_goes_on_as_in_scikit_learn(n_classes, average):
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % n_classes

    def fit():
        model = SGDClassifier(alpha=0.1, average=average, tol=None, random_state=0)
        return model.set_params(max_iter=2).fit(X, y)

    theirs = fit()
    skort.patch_sklearn()
    try:
        ours = pickle.loads(pickle.dumps(fit()))
    finally:
        skort.unpatch_sklearn()
    assert ours.engine_ == "fused"
    for _ in range(2):
        found, expected = (m.partial_fit(X, y) for m in (ours, theirs))
        assert_allclose(found.coef_, expected.coef_, atol=1e-12)
        assert_allclose(found.intercept_, expected.intercept_, atol=1e-12)
