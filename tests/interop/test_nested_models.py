"""`to_sklearn` and `from_sklearn` on models that hold estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import uniform
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsOneClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import skort

X = np.random.default_rng(0).normal(size=(60, 4))
Y = np.digitize(X[:, 0] - X[:, 1], [-0.5, 0.5])
NET = {"hidden_layer_sizes": (5,), "max_iter": 3, "random_state": 0}
MLP = MLPRegressor(**NET)
LINEAR = SGDRegressor(max_iter=3, random_state=0)
HINGE = SGDClassifier(alpha=0.01, max_iter=3, random_state=0)
MODELS = {
    "pipeline": make_pipeline(
        make_column_transformer((SelectFromModel(LINEAR), [0, 1, 2])), MLP
    ),
    "search": GridSearchCV(
        make_pipeline(StandardScaler(), MLP), {"mlpregressor__alpha": [0.1, 9]}, cv=2
    ),
    "search over models": RandomizedSearchCV(
        Pipeline([("model", Ridge())]),
        {"model": [MLP, LINEAR], "model__alpha": uniform()},
        n_iter=3,
        cv=2,
        random_state=0,
    ),
    "target": TransformedTargetRegressor(MLP, transformer=StandardScaler()),
    "bagging": BaggingRegressor(LINEAR, 2, random_state=0),
    "voting": VotingRegressor([("a", MLP), ("b", Ridge()), ("c", "drop")]),
    "stacking": StackingRegressor([("a", MLP)], LINEAR, cv=2),
    "one against one": OneVsOneClassifier(HINGE),
    "calibrated": CalibratedClassifierCV(HINGE, cv=2),
}


def assert_converted(ours, theirs):
    """Nothing of the other library is left anywhere, and both predict alike."""
    assert b"skort" not in pickle.dumps(theirs)
    assert b"_stochastic_gradient" not in pickle.dumps(ours)
    assert b"_multilayer_perceptron" not in pickle.dumps(ours)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_there_and_back(name):
    theirs = clone(MODELS[name]).fit(X, Y)
    before = pickle.dumps(theirs)
    converted = skort.from_sklearn(theirs)
    assert_converted(converted, theirs)
    converted.fit(X + 1, Y)
    assert pickle.dumps(theirs) == before

    ours = skort.from_sklearn(MODELS[name])
    unfitted = skort.to_sklearn(ours)
    assert unfitted.get_params().keys() == MODELS[name].get_params().keys()
    assert_converted(ours.fit(X, Y), unfitted.fit(X, Y))
    before = pickle.dumps(ours)
    converted = skort.to_sklearn(ours)
    assert_converted(ours, converted)
    converted.fit(X + 1, Y)
    assert pickle.dumps(ours) == before


def test_a_shared_or_frozen_estimator_stays_so():
    voting = skort.from_sklearn(clone(MODELS["voting"]).fit(X, Y))
    assert voting.named_estimators_["a"] is voting.estimators_[0]
    frozen = FrozenEstimator(voting)
    assert_converted(frozen, skort.to_sklearn(frozen).fit(X, -Y))


def test_the_model_of_init_is_left_alone():
    tuned = skort.ORTMLPRegressor(init=clone(MLP).fit(X, Y), **NET)
    converted = skort.from_sklearn(VotingRegressor([("a", tuned), ("b", LINEAR)]))
    assert type(converted.estimators[0][1].init) is MLPRegressor


class Ours(skort.ORTMLPRegressor):
    pass


class Theirs(MLPRegressor):
    pass


def nested(step, grid=None):
    return GridSearchCV(Pipeline([("last", step)]), grid or {}, cv=2)


@pytest.mark.parametrize(
    "step, error, message",
    [
        (skort.ORTTabularRegressor(), TypeError, "no counterpart"),
        (Ours(), TypeError, "subclass"),
        (skort.ORTMLPRegressor(activation="gelu"), ValueError, "activation='gelu'"),
        (skort.ORTMLPRegressor(dropout=0.1), ValueError, "dropout=0.1"),
        (skort.ORTSGDRegressor(batch_size=8), ValueError, "batch_size=8"),
    ],
)
def test_what_has_no_counterpart_is_named(step, error, message):
    with pytest.raises(error, match=f"step 'estimator__last': .*{message}"):
        skort.to_sklearn(nested(step))


def test_other_refusals():
    with pytest.raises(TypeError, match=r"step 'estimator__last': .*subclass"):
        skort.from_sklearn(nested(Theirs()))
    with pytest.raises(TypeError, match="cannot convert a GridSearchCV"):
        skort.to_sklearn(nested(Ridge()))
    gelu = make_pipeline(skort.ORTMLPRegressor(activation="gelu", **NET)).fit(X, Y)
    with pytest.raises(ValueError, match=r"step 'ortmlpregressor': .*gelu"):
        skort.to_sklearn(gelu)


@pytest.mark.parametrize("grid", [{"last__dropout": [0]}, {"last__loss": ["huber"]}])
def test_a_grid_that_scikit_learn_cannot_search(grid):
    search = nested(skort.ORTMLPRegressor(dtype="float64", **NET), grid)
    with pytest.raises(ValueError, match=f"grid's values of '{next(iter(grid))}'"):
        skort.to_sklearn(search)
    search.fit(X, Y)
    with pytest.warns(UserWarning, match="cannot represent"):
        assert_converted(search, skort.to_sklearn(search))


def test_a_fitted_ensemble_drops_what_only_matters_in_training():
    model = BaggingRegressor(skort.ORTMLPRegressor(dropout=0.1, **NET), 2).fit(X, Y)
    with pytest.warns(UserWarning, match="dropout=0.1"):
        assert_converted(model, skort.to_sklearn(model))
