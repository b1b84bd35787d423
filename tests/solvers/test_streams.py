"""A stream of calls depends only on the model's attributes: a copy goes on alike."""

import copy
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skort import ORTMLPClassifier, ORTMLPRegressor

X = np.random.default_rng(0).normal(size=(40, 3))
y = X[:, 0] - X[:, 1]
labels = np.digitize(y, [-1, 1])


def assert_goes_on_as_a_copy(model, *data):
    twin = copy.deepcopy(model).partial_fit(*data)
    model.partial_fit(*data)
    for ours, theirs in zip(model._weights(), twin._weights(), strict=True):
        assert_array_equal(ours, theirs)
    assert (model.loss_curve_, model.t_) == (twin.loss_curve_, twin.t_)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"batch_size": 7, "dropout": 0.3},
        {"solver": "sgd", "learning_rate": "invscaling", "scale_target": True},
        {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 9},
        {"dtype": "float32", "hidden_layer_sizes": (150, 150)},
    ],
    ids=str,
)
def test_regressor(params):
    model = ORTMLPRegressor(random_state=0, **params).partial_fit(X, y)
    for n_rows in (40, 40, 9, 23, 40, 40):
        assert_goes_on_as_a_copy(model, X[:n_rows], y[:n_rows])


@pytest.mark.parametrize("class_weight", [None, {0: 3.0}])
def test_classifier(class_weight):
    model = ORTMLPClassifier(random_state=0, class_weight=class_weight)
    model.partial_fit(X, labels, classes=[0, 1, 2])
    for n_rows in (40, 9, 23):
        assert_goes_on_as_a_copy(model, X[:n_rows], labels[:n_rows])
    with pytest.raises(ValueError, match="not the same as on last call"):
        model.partial_fit(X, labels, classes=[0, 1])


def _edit(model):
    model.coefs_[0][:] *= 0.5


def _replace(model):
    model.intercepts_[0] = model.intercepts_[0] + 1


def _fail(model):
    with pytest.raises(ValueError, match="non-finite"):
        model.partial_fit(X * 1e300, y)


@pytest.mark.parametrize("batch_size", [7, 40])
@pytest.mark.parametrize(
    "change",
    [
        _edit,
        _replace,
        _fail,
        lambda model: model.set_params(learning_rate_init=0.1),
        lambda model: model.set_params(solver="sgd"),
        lambda model: model.partial_fit(X, y, sample_weight=abs(y)),
        lambda model: model.set_params(warm_start=True, max_iter=1).fit(X, y),
    ],
)
def test_a_change_between_calls_is_followed(change, batch_size):
    model = ORTMLPRegressor(random_state=0, batch_size=batch_size)
    change(model.partial_fit(X, y).partial_fit(X, y))
    assert_goes_on_as_a_copy(model, X, y)


def test_a_long_stream_keeps_its_whole_curve():
    model = ORTMLPRegressor(hidden_layer_sizes=2)
    losses = [model.partial_fit(X, y).loss_ for _ in range(1100)]
    assert model.loss_curve_ == losses
    _fail(model)
    assert model.loss_curve_ == losses


def test_the_data_is_not_kept():
    model = ORTMLPRegressor().partial_fit(X, y).partial_fit(X, y)
    batch = X.copy()
    model.partial_fit(batch, y)
    references = weakref.ref(batch), weakref.ref(model)
    gc.disable()
    try:
        del batch
        assert references[0]() is None
        del model
        assert references[1]() is None
    finally:
        gc.enable()
