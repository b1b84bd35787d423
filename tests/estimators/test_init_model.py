"""`init=`: every fit starts from another model's weights."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from export_helpers import BINARY, CLASSES, X_NEW, Y2, X, Y, mlp, mlp_classifier, sgd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

import skort

NET = {"hidden_layer_sizes": (6,), "max_iter": 3, "random_state": 0, "shuffle": False}
LINEAR = {"max_iter": 3, "tol": None, "shuffle": False, "alpha": 0.1}
CASES = {
    "mlp": (MLPRegressor(**NET, learning_rate_init=0.05), Y2),
    "mlp, poisson": (MLPRegressor(**NET, loss="poisson"), np.abs(Y)),
    "mlp classifier": (MLPClassifier(**NET, solver="sgd"), CLASSES),
    "mlp, two labels": (MLPClassifier(**NET), (Y2 > 0).astype(int)),
    "sgd": (SGDRegressor(**LINEAR), Y),
    "sgd, two classes": (SGDClassifier(**LINEAR), BINARY),
    "sgd, three classes": (SGDClassifier(**LINEAR), CLASSES),
}
FORMS = {
    "scikit-learn": lambda model: model,
    "skort": skort.from_sklearn,
    "frozen scikit-learn": FrozenEstimator,
    "frozen skort": lambda model: FrozenEstimator(skort.from_sklearn(model)),
}


def equivalent(model, **params):
    exact = {"batch_size": 1} if hasattr(model, "penalty") else {}
    return skort.from_sklearn(clone(model), **exact, **params)


def first_weights(model):
    return model.coefs_[0] if hasattr(model, "coefs_") else model.coef_


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CASES)
def test_every_fit_equals_a_warm_start_in_scikit_learn(name, form):
    base, y = CASES[name]
    base = clone(base).fit(X, y)
    init = FORMS[form](base)
    before = pickle.dumps(init)
    expected = copy.deepcopy(base).set_params(warm_start=True).fit(-X, y)
    model = equivalent(base, init=init)
    for estimator in (model, model, clone(model), pickle.loads(pickle.dumps(model))):
        estimator.fit(-X, y)
        assert_allclose(first_weights(estimator), first_weights(expected), atol=1e-10)
        first_weights(estimator)[:] = 0
    assert pickle.dumps(init) == before


@pytest.mark.parametrize("name", ["mlp", "sgd"])
def test_first_partial_fit_starts_from_init(name):
    base, y = CASES[name]
    base = clone(base).fit(X, y)
    model = equivalent(base, init=base).partial_fit(-X, y)
    expected = copy.deepcopy(base).set_params(warm_start=True, max_iter=1).fit(-X, y)
    assert_allclose(first_weights(model), first_weights(expected), atol=1e-10)


@pytest.mark.parametrize("name", ["mlp", "sgd"])
def test_warm_start_wins(name):
    base, y = CASES[name]
    model = equivalent(base, init=clone(base).fit(-X, y), warm_start=True).fit(X, y)
    without = copy.deepcopy(model).set_params(init=None)
    assert_array_equal(first_weights(model.fit(X, y)), first_weights(without.fit(X, y)))


def test_clone_copies_a_bare_init_and_shares_a_frozen_one():
    base = mlp().fit(X, Y)
    copied = clone(mlp(init=base)).init
    assert_array_equal(copied.coefs_[0], base.coefs_[0])
    assert not np.shares_memory(copied.coefs_[0], base.coefs_[0])
    frozen = FrozenEstimator(base)
    assert clone(mlp(init=frozen)).init is frozen


@pytest.mark.parametrize("make", [mlp, sgd])
def test_search_over_starting_points(make):
    good, bad = (FrozenEstimator(make().fit(X, y)) for y in (Y, -Y))
    tuning = make().set_params(max_iter=1)
    search = GridSearchCV(tuning, {"init": [bad, None, good]}, cv=2).fit(X, Y)
    assert search.best_estimator_.init is good

    search.set_params(param_grid={"init": [good.estimator]}, error_score="raise")
    with pytest.raises(ValueError, match=r"init is not fitted.*grid.*FrozenEstimator"):
        search.fit(X, Y)


def test_search_over_a_fine_tuning():
    base = mlp().fit(X, Y)
    grid = {"learning_rate_init": [1e-12]}
    search = GridSearchCV(mlp(init=base), grid, cv=2).fit(X, Y + 1)
    assert_allclose(search.predict(X_NEW), base.predict(X_NEW), atol=1e-8)


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("before", [False, True])
def test_start_predicts_as_init_whatever_the_scaling_of_targets(before, after):
    base = mlp(scale_target=before).fit(X, 10 + 5 * Y2)
    model = mlp(init=base, scale_target=after).set_params(learning_rate_init=1e-12)
    assert_allclose(model.fit(X, 3 * Y2).predict(X), base.predict(X), atol=1e-8)


@pytest.mark.parametrize("make", [mlp, sgd])
@pytest.mark.parametrize("first, second", [("f4", "f8"), ("f8", "f4")])
def test_weights_take_the_type_of_the_new_data(make, first, second):
    model = make(init=make().fit(X.astype(first), Y)).fit(X.astype(second), Y)
    assert first_weights(model).dtype == second


def test_sparsified_init():
    base = sgd().fit(X, Y)
    expected = sgd(init=base).fit(X, -Y).coef_
    assert_array_equal(sgd(init=base.sparsify()).fit(X, -Y).coef_, expected)


def frame(columns):
    return pd.DataFrame(X, columns=list(columns))


MISMATCHES = {
    "n_features_in_ is 3, not 4": (mlp(), mlp(), X[:, :3], Y, Y),
    "n_features_in_ is 2, not 4": (sgd(), SGDRegressor(), X[:, :2], Y, Y),
    "feature_names_in_": (sgd(), sgd(), frame("badc"), Y, Y),
    r"layer sizes is \[4, 100, 1\], not \[4, 6, 1\]": (mlp(), MLPRegressor(), X, Y, Y),
    r"layer sizes is \[4, 6, 2\], not \[4, 6, 1\]": (mlp(), mlp(), X, Y2, Y),
    "activation is 'tanh', not 'relu'": (mlp(), mlp(activation="tanh"), X, Y, Y),
    "out_activation_ is 'exp'": (mlp(), mlp(loss="poisson"), X, np.abs(Y), Y),
    "classes_": (mlp_classifier(), mlp_classifier(), X, Y > 0, BINARY),
}


@pytest.mark.parametrize("message", MISMATCHES)
def test_other_architecture_or_features_are_refused(message):
    model, init, init_data, init_y, y = MISMATCHES[message]
    before = model.fit(frame("abcd"), y).predict(frame("abcd"))
    model.set_params(init=init.fit(init_data, init_y))
    with pytest.raises(ValueError, match=message):
        model.fit(frame("abcd"), y)
    assert_array_equal(model.predict(frame("abcd")), before)


@pytest.mark.parametrize(
    "make, init",
    [(mlp, sgd()), (mlp, mlp_classifier()), (sgd, Ridge()), (sgd, SGDClassifier())],
)
def test_other_kind_of_model_is_refused(make, init):
    with pytest.raises(TypeError, match=f"same kind .* Got a {type(init).__name__}"):
        make(init=FrozenEstimator(init.fit(X, Y > 0))).fit(X, Y)


@pytest.mark.parametrize("make", [mlp, sgd])
def test_unfitted_model_in_a_frozen_estimator(make):
    with pytest.raises(ValueError, match="init is not fitted"):
        make(init=FrozenEstimator(make())).fit(X, Y)


def test_pipeline_or_the_estimator_itself_is_refused():
    model = sgd().fit(X, Y)
    with pytest.raises(TypeError, match=r"Got a Pipeline\. Pass its last step"):
        sgd(init=make_pipeline(model)).fit(X, Y)
    with pytest.raises(ValueError, match=r"another model.*warm_start=True"):
        model.set_params(init=model).fit(X, Y)
