import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_friedman1, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale

from skort import ORTMLPClassifier, ORTMLPRegressor

both = pytest.mark.parametrize("cls", [ORTMLPRegressor, ORTMLPClassifier])
no_warnings = pytest.mark.filterwarnings("error")


def table(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    return X, (X[:, 0] > np.median(X[:, 0])).astype(int)


@both
def test_overrides_win_and_leave_the_recipe_alone(cls):
    recipe = cls.tabular().get_params()
    changes = {"max_iter": 3, "learning_rate": "constant", "random_state": 1}
    assert cls.tabular(**changes).get_params() == recipe | changes
    assert cls.tabular().get_params() == recipe != cls().get_params()


@both
def test_unknown_override_is_named(cls):
    with pytest.raises(TypeError, match="n_epochs"):
        cls.tabular(n_epochs=3)


@both
def test_subclass_gets_its_own_type(cls):
    class Mine(cls):
        pass

    model = Mine.tabular()
    assert type(model) is Mine
    assert model.get_params() == cls.tabular().get_params()


@both
def test_clones_and_pickles_repeat_the_fit(cls):
    X, y = table(60)
    model = cls.tabular(max_iter=5, random_state=0).fit(X, y)
    for other in (clone(model).fit(X, y), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.coefs_[0], model.coefs_[0])


@no_warnings
@both
@pytest.mark.parametrize("n_rows", [30, 201, 224])  # the last two end on a row alone
def test_small_tables_fit_without_warnings(cls, n_rows):
    X, y = table(n_rows)
    model = cls.tabular(random_state=0).fit(X, y)
    constant = DummyClassifier() if is_classifier(model) else DummyRegressor()
    assert model.score(X, y) > constant.fit(X, y).score(X, y) + 0.25


@no_warnings
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row_fits_without_warnings(n_classes):
    X, y = table(100)
    y = y * (n_classes - 2)
    y[0] = n_classes - 1
    model = ORTMLPClassifier.tabular(random_state=0).fit(X, y)
    assert model.predict_proba(X).shape == (100, n_classes)
    assert model.score(X, y) > 0.9


@no_warnings
def test_targets_may_have_any_units():
    X, y = make_regression(200, 4, n_targets=2, random_state=0)
    units = np.array([1e6, 1e-6])
    plain = ORTMLPRegressor.tabular(max_iter=5, random_state=0).fit(X, y)
    scaled = clone(plain).fit(X, y * units)
    assert_allclose(scaled.predict(X) / units, plain.predict(X), atol=1e-4 * y.std())


@pytest.mark.parametrize(
    ("n_train", "n_features", "noise"),
    [(300, 20, 5.0), (2000, 5, 0.0)],
    ids=["small and noisy", "large and clean"],
)
def test_regressor_beats_the_default_mlp(n_train, n_features, noise):
    X, y = make_friedman1(n_train + 1000, n_features, noise=noise, random_state=0)
    X, y = scale(X), scale(y)
    ours, theirs = (
        root_mean_squared_error(
            y[n_train:], model.fit(X[:n_train], y[:n_train]).predict(X[n_train:])
        )
        for model in (
            ORTMLPRegressor.tabular(random_state=0),
            MLPRegressor(random_state=0),
        )
    )
    assert ours < theirs


def test_classifier_beats_the_default_mlp_on_noisy_labels():
    X, y = make_classification(1500, 20, n_informative=4, flip_y=0.2, random_state=0)
    X = scale(X)
    ours, theirs = (
        log_loss(y[500:], model.fit(X[:500], y[:500]).predict_proba(X[500:]))
        for model in (
            ORTMLPClassifier.tabular(random_state=0),
            MLPClassifier(random_state=0),
        )
    )
    assert ours < theirs
