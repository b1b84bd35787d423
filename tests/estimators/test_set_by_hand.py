"""Fitted attributes and private methods that users set, as they do in scikit-learn."""

import copy
import pickle

import numpy as np
import pytest
import skl2onnx
from every_estimator import NETWORKS, answers, assert_same, data, make, weights
from graph_examples import run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

import skort

LINEAR = SGDRegressor, SGDClassifier
DROP_INS = [f"ORT{cls.__name__}" for cls in (*LINEAR, MLPRegressor, MLPClassifier)]


def given_weights(model, source):
    for name in ("classes_", "coef_", "intercept_", "coefs_", "intercepts_"):
        if hasattr(source, name):
            setattr(model, name, copy.deepcopy(getattr(source, name)))
    return model


@pytest.mark.parametrize("cls", LINEAR)
@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_given_coefficients_train_on_as_in_scikit_learn(cls, method):
    X, y = data(name := f"ORT{cls.__name__}")
    params = {"random_state": 0, "warm_start": True, "max_iter": 3, "tol": None}
    source = cls(**params).fit(X, y)
    ours, theirs = (
        getattr(given_weights(x(**params), source), method)(X, y)
        for x in (getattr(skort, name), cls)
    )
    assert_allclose(weights(ours), weights(theirs), rtol=1e-9)
    assert (ours.t_, ours.n_features_in_) == (theirs.t_, 4)


def test_coefficients_that_are_edited_or_held_under_average():
    X, y = data("ORTSGDRegressor")
    model = skort.ORTSGDRegressor(average=True, eta0=1e-9).partial_fit(X, y)
    model.coef_ = held = np.full(4, 100.0)
    assert_allclose(model.partial_fit(X, y).coef_, 100, rtol=1e-4)
    assert_array_equal(held, 100)


def test_given_classes_need_not_be_sorted_or_repeated():
    X, y = data("ORTSGDClassifier")
    pair = skort.ORTSGDClassifier(random_state=0), SGDClassifier(random_state=0)
    for model in pair:
        model.classes_ = np.array([2, 0, 1])
        model.coef_, model.intercept_ = np.ones((3, 4)), np.zeros(3)
        model.partial_fit(X, y)
    assert_allclose(*map(weights, pair), rtol=1e-9)
    alone = skort.ORTSGDClassifier()
    alone.classes_ = [0, 1, 2]
    assert alone.partial_fit(X[:1], y[:1]).coef_.shape == (3, 4)


@pytest.mark.parametrize("name", DROP_INS)
def test_given_weights_export_and_convert(name):
    X, y = data(name)
    source = make(name).fit(X, y)
    model = given_weights(make(name), source)
    before = pickle.dumps(model)
    for exported in (
        model.to_onnx(),
        skort.to_onnx(model, X),
        skl2onnx.to_onnx(model, X[:1]),
    ):
        found = next(iter(run(exported, X=X).values()))
        assert_allclose(found.ravel(), source.predict(X))
    assert_allclose(answers(model.to_sklearn(), X), answers(source, X))
    with pytest.raises(ValueError, match="X has 3 features"):
        model.partial_fit(X[:, :3], y)
    assert pickle.dumps(model) == before


def test_given_layers_may_get_their_classes_from_partial_fit():
    X, y = data(name := "ORTMLPClassifier")
    source = make(name).fit(X, y)
    model, twin = (given_weights(make(name), source) for _ in range(2))
    del model.classes_
    model.out_activation_ = "softmax"
    model.partial_fit(X, y, classes=[0, 1, 2])
    assert_same(weights(model), weights(twin.partial_fit(X, y)))


def test_given_layers_get_the_link_of_the_loss():
    X, y = data("ORTMLPRegressor")
    source = make("ORTMLPRegressor", loss="poisson").fit(X, abs(y))
    model = given_weights(make("ORTMLPRegressor", loss="poisson"), source)
    assert_same(model.predict(X), source.predict(X))


def test_weights_without_a_graph_are_refused():
    X, y = data(name := "ORTGraphRegressor")
    model = make(name)
    model.weights_ = make(name).fit(X, y).weights_
    for call in (model.to_onnx, lambda: model.partial_fit(X, y)):
        with pytest.raises(NotFittedError, match="Call fit or partial_fit first"):
            call()


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("activation", ["relu", "logistic"])
def test_another_out_activation_is_refused(name, activation):
    X, y = data(name)
    model = make(name).fit(X, y)
    expected = answers(model, X)
    model.out_activation_ = activation
    for call in (
        lambda: model.predict(X),
        lambda: model.partial_fit(X, y),
        model.to_onnx,
    ):
        with pytest.raises(ValueError, match=f"out_activation_ is '{activation}'"):
            call()
    assert_array_equal(answers(model.fit(X, y), X), expected)


def test_out_activation_before_from_sklearn():
    X, y = data("ORTMLPRegressor")
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=1).fit(X, y)
    model.out_activation_ = "exp"
    assert_allclose(skort.from_sklearn(model).predict(X), model.predict(X))
    model.out_activation_ = "tanh"
    with pytest.raises(ValueError, match="out_activation_ is 'tanh'"):
        skort.from_sklearn(model)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("ORTMLPRegressor", "_init_coef"),
        ("ORTMLPRegressor", "_initialize"),
        ("ORTMLPClassifier", "_backprop"),
        ("ORTSGDRegressor", "_partial_fit"),
        ("ORTSGDClassifier", "_fit_binary"),
    ],
)
def test_an_override_of_a_private_method_is_refused(name, method):
    mixin = type("Mixin", (), {method: lambda self: None})
    subclassed = make(name, cls=type("Mine", (mixin, getattr(skort, name)), {}))
    setattr(patched := make(name), method, lambda: None)
    for model in (subclassed, patched):
        with pytest.raises(TypeError, match=f"overrides {method} of scikit-learn's"):
            model.fit(*data(name))
