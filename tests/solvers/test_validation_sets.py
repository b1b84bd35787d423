"""Early stopping's validation set, in every estimator."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from every_estimator import (
    CLASSIFIERS,
    NETWORKS,
    assert_same,
    data,
    every,
    make,
    weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skort._solvers.split import stratified_split


def sets(name):
    """Return both sets. Classifiers get two classes, which SGD scores by accuracy."""
    (X, y), (X_val, y_val) = data(name), data(name, 31, seed=1)
    if name in CLASSIFIERS:
        y, y_val = (np.where(codes == 0, "low", "high") for codes in (y, y_val))
    return X, y, X_val, y_val


@every
@pytest.mark.parametrize("weight", [None, np.linspace(0, 3, 31)], ids=["", "weighted"])
def test_each_epoch_trains_on_all_rows_and_scores_the_given_ones(name, weight):
    X, y, X_val, y_val = sets(name)
    model = make(name, 1, early_stopping=True)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    plain = [make(name, 1, max_iter=epochs).fit(X, y) for epochs in (1, 2, 3)]
    scores = [other.score(X_val, y_val, weight) for other in plain]
    assert_allclose(model.validation_scores_, scores)
    kept = np.argmax(scores) if name in NETWORKS else -1
    assert_same(weights(model), weights(plain[kept]))


@every
def test_a_validation_set_that_gets_worse_stops_the_fit(name):
    X, y, _, _ = sets(name)
    opposite = np.where(y == "low", "high", "low") if name in CLASSIFIERS else -y
    model = make(
        name, 1, early_stopping=True, n_iter_no_change=2, tol=1e-4, max_iter=50
    )
    assert model.fit(X, y, X_val=X, y_val=opposite).n_iter_ <= 5
    if name in NETWORKS:
        assert model.score(X, opposite) == pytest.approx(max(model.validation_scores_))


@pytest.mark.parametrize("name", ["ORTMLPRegressor", "ORTGraphRegressor"])
def test_validation_targets_are_in_the_users_units(name):
    X, y, X_val, y_val = sets(name)
    model = make(name, early_stopping=True, scale_target=True)
    model.fit(X, 1e3 * y + 50, X_val=X_val, y_val=1e3 * y_val + 50)
    score = model.score(X_val, 1e3 * y_val + 50)
    assert model.best_validation_score_ == pytest.approx(score)


@pytest.mark.parametrize("name", ["ORTMLPClassifier", "ORTGraphClassifier"])
@pytest.mark.parametrize("multilabel", [False, True])
def test_balanced_weights_come_from_the_training_labels(name, multilabel):
    (X, y), (X_val, y_val) = data(name), data(name, 31, seed=1)
    if multilabel:
        y, y_val = (X[:, :3] > 1).astype(int), (X_val[:, :3] > 0).astype(int)
        by_class = [dict(enumerate(45 / 2 / np.bincount(column))) for column in y.T]
    else:
        by_class = dict(enumerate(45 / 3 / np.bincount(y)))
    balanced, explicit = (
        make(name, early_stopping=True, class_weight=class_weight)
        .fit(X, y, X_val=X_val, y_val=y_val)
        .validation_scores_
        for class_weight in ("balanced", by_class)
    )
    assert_allclose(balanced, explicit)
    assert any(explicit)


@every
@pytest.mark.parametrize("container", [sp.csc_array, np.float32, np.ndarray.tolist])
def test_the_two_sets_may_differ_in_form(name, container):
    X, y, X_val, y_val = sets(name)
    model = make(name, 1, early_stopping=True)
    expected = model.fit(X, y, X_val=X_val, y_val=y_val).validation_scores_
    model.fit(X, y, X_val=container(X_val), y_val=list(y_val))
    assert_allclose(model.validation_scores_, expected)


@every
def test_through_a_pipeline(name):
    X, y, X_val, y_val = sets(name)
    weight = np.linspace(0, 3, 31)
    with config_context(enable_metadata_routing=True):
        model = make(name, 1, early_stopping=True)
        model.set_fit_request(X_val=True, y_val=True, sample_weight_val=True)
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        pipeline.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    scaled = StandardScaler().fit(X).transform
    direct = make(name, 1, early_stopping=True)
    direct.fit(scaled(X), y, X_val=scaled(X_val), y_val=y_val, sample_weight_val=weight)
    assert model.validation_scores_ == direct.validation_scores_


@every
def test_bad_validation_sets_are_named(name):
    X, y, X_val, y_val = sets(name)
    good = {"X_val": X_val, "y_val": y_val}
    cases = [
        ({"y_val": None}, "y_val was not provided"),
        ({"X_val": None}, "X_val was not provided"),
        ({"X_val": X_val[:, :3]}, "^In X_val.*has 3 features"),
        ({"X_val": X_val * np.nan}, "^In X_val.*contains NaN"),
        ({"X_val": X_val[:1], "y_val": y_val[:1]}, "X_val needs two rows"),
        ({"y_val": y_val[1:]}, "inconsistent numbers of samples"),
        ({"sample_weight_val": np.zeros(31)}, "at least one non-zero"),
    ]
    if name in CLASSIFIERS:
        cases.append(({"y_val": ["new"] * 31}, "has classes not in"))
    elif name in NETWORKS:
        cases.append(({"y_val": X_val[:, :2]}, "y_val has 2 outputs"))
    model = make(name, 1, early_stopping=True)
    for change, message in cases:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, **good | change)
    frame, frame_val = (pd.DataFrame(x, columns=list("abcd")) for x in (X, X_val))
    with pytest.raises(ValueError, match="must be in the same order"):
        model.fit(frame, y, X_val=frame_val[list("dcba")], y_val=y_val)
    with pytest.raises(ValueError, match="only used with early_stopping=True"):
        make(name, 1).fit(X, y, **good)
    if name in NETWORKS:
        with pytest.raises(ValueError, match="X_val needs a stochastic solver"):
            model.set_params(solver="lbfgs").fit(X, y, **good)


@pytest.mark.parametrize("fraction", [0.0, 0.01, 0.1, 1 / 3, 0.5, 0.98])
@pytest.mark.parametrize(
    "sizes", [[40], [15, 15], [1, 30], [0, 7, 7, 0, 7, 50], [5] * 300], ids=len
)
def test_the_stratified_split_is_scikit_learns(sizes, fraction):
    codes = np.random.RandomState(0).permutation(np.arange(len(sizes)).repeat(sizes))
    ours, theirs = np.random.RandomState(1), np.random.RandomState(1)
    splitter = StratifiedShuffleSplit(test_size=fraction, random_state=theirs)
    try:
        expected = next(splitter.split(codes, codes))
    except ValueError as error:
        with pytest.raises(ValueError, match=re.escape(str(error))):
            stratified_split(codes, fraction, ours)
    else:
        for found, rows in zip(stratified_split(codes, fraction, ours), expected):
            assert_array_equal(found, rows, strict=True)
        assert ours.rand() == theirs.rand()


@pytest.mark.parametrize("name", ["ORTMLPRegressor", "ORTSGDRegressor"])
def test_constant_validation_targets_score_as_in_scikit_learn(name):
    X, y, X_val, y_val = sets(name)
    y_val = np.ones_like(y_val)
    model = make(name, early_stopping=True).fit(X, y, X_val=X_val, y_val=y_val)
    assert set(model.validation_scores_) == {model.score(X_val, y_val)} == {0.0}
