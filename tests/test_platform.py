"""A fit of each estimator on generated code: few enough to run under an emulator."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from every_estimator import answers, data, make, weights
from numpy.testing import assert_allclose
from sklearn import linear_model, neural_network
from sklearn.base import clone

import skort
from skort._runtime.memory import total_memory


@pytest.mark.parametrize("form", [np.float64, np.float32, sp.csr_array])
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize("family", ["MLP", "SGD"])
def test_as_scikit_learn(family, task, form):
    X, y = data(f"ORT{family}{task}", 300)
    X, module = form(X), neural_network if family == "MLP" else linear_model
    theirs = getattr(module, family + task)(max_iter=3, alpha=0.1, random_state=0)
    ours = skort.from_sklearn(theirs, engine="fused", n_threads=2).fit(X, y)
    theirs.fit(X, y.astype(X.dtype))
    tolerance = 1e-4 if form is np.float32 else 1e-10
    assert_allclose(weights(ours), weights(theirs), atol=tolerance)
    assert_allclose(answers(ours, X), answers(theirs, X), atol=tolerance)


@pytest.mark.parametrize("name", ["ORTGraphRegressor", "ORTGraphClassifier"])
def test_a_graph_as_on_the_standard_engine(name):
    ours, theirs = (
        make(name, engine=x).fit(*data(name)) for x in ("fused", "standard")
    )
    assert_allclose(weights(ours), weights(theirs), atol=1e-10)


@pytest.mark.parametrize("cls", [skort.ORTTabularRegressor, skort.ORTTabularClassifier])
def test_a_table_as_on_the_standard_engine(cls):
    X, y = data("ORTMLPClassifier", 100)
    frame = (
        pd.DataFrame(X)
        .assign(text=np.where(X[:, 0] > 0, "yes", "no"))
        .rename(columns=str)
    )
    model = cls(n_estimators=2, max_iter=2, random_state=0)
    ours, theirs = (
        answers(clone(model).set_params(engine=x).fit(frame, y), frame)
        for x in ("fused", "standard")
    )
    assert_allclose(ours, theirs, atol=1e-3)


def test_a_profile_and_the_size_of_the_memory():
    X, y = data("ORTMLPRegressor")
    for engine in ("fused", "standard"):
        assert (
            skort.profile(make("ORTMLPRegressor", engine=engine), X, y)[0].seconds > 0
        )
    assert 2**28 < total_memory() < 2**46
