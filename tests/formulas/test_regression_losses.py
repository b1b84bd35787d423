"""Gamma and Tweedie losses, lists of quantiles, and the validation loss."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import d2_pinball_score, log_loss, mean_tweedie_deviance

from skort import ORTMLPClassifier, ORTMLPRegressor, ORTTabularRegressor

_random = np.random.default_rng(0)
X = _random.uniform(-1, 1, (1500, 2))
MEAN = np.exp(1 + X[:, 0])
Y = MEAN * _random.gamma(4, 1 / 4, len(X))
COMMON = {"hidden_layer_sizes": (16,), "random_state": 0}
mlp = partial(ORTMLPRegressor, max_iter=40, learning_rate_init=0.02, **COMMON)
tabular = partial(ORTTabularRegressor, max_iter=8, n_estimators=2, **COMMON)
both = pytest.mark.parametrize("make", [mlp, tabular], ids=["mlp", "tabular"])


@pytest.mark.parametrize(("loss", "power"), [("gamma", 2), ("tweedie", 1.3)])
def test_without_hidden_layers_it_is_a_generalised_linear_model(loss, power):
    y = Y if loss == "gamma" else Y * (X[:, 1] > -0.5)
    model = mlp(loss=loss, hidden_layer_sizes=(), solver="lbfgs", alpha=0, tol=1e-9)
    predicted = model.set_params(tweedie_power=1.3).fit(X, y).predict(X)
    reference = TweedieRegressor(power=power, alpha=0, tol=1e-9).fit(X, y)
    assert_allclose(predicted, reference.predict(X), rtol=1e-3)
    deviance = mean_tweedie_deviance(y, predicted, power=power)
    assert 2 * model.loss_samples(X, y).mean() == pytest.approx(deviance)


@both
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_links_learn_the_mean(make, loss):
    model = make(loss=loss).fit(X, Y)
    assert np.abs(model.predict(X) / MEAN - 1).mean() < 0.1
    assert model.engine_ == "fused"


@both
@pytest.mark.parametrize(("loss", "bad"), [("gamma", 0), ("tweedie", -1)])
def test_targets_outside_the_support(make, loss, bad):
    with pytest.raises(ValueError, match=f"loss='{loss}' requires"):
        make(loss=loss).fit(X, np.r_[bad, Y[1:]])
    model = make(loss=loss)
    model.early_stopping = True
    with pytest.raises(ValueError, match=f"y_val.*loss='{loss}' requires"):
        model.fit(X, Y, X_val=X[:2], y_val=[1, bad])


@both
def test_each_quantile_has_its_column(make):
    model = make(loss="quantile", quantile=[0.9, 0.1, 0.5]).fit(X, Y)
    predicted = model.predict(X)
    assert_allclose((Y[:, None] < predicted).mean(axis=0), [0.9, 0.1, 0.5], atol=0.05)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0], predicted, rtol=1e-5)
    assert make(loss="quantile", quantile=[0.5]).fit(X, Y).predict(X).shape[1] == 1


@both
def test_quantiles_never_cross(make):
    quantiles = np.random.default_rng(0).uniform(0.45, 0.55, 11)
    model = make(loss="quantile", quantile=quantiles, max_iter=1).fit(X, Y)
    predicted = model.predict(np.r_[X, 100 * X])
    assert (np.diff(predicted[:, quantiles.argsort()], axis=1) >= 0).all()


@both
@pytest.mark.parametrize(
    "quantile", [[], [0.5, 1], ["0.5"], [[0.5]], np.array(0.5j)[None]]
)
def test_bad_quantiles(make, quantile):
    with pytest.raises(ValueError, match="quantile must be"):
        make(loss="quantile", quantile=quantile).fit(X, Y)


def test_quantiles_take_one_target_and_stop_on_the_pinball_score():
    model = mlp(loss="quantile", quantile=[0.2, 0.8], early_stopping=True)
    with pytest.raises(ValueError, match="y of one column"):
        model.fit(X, np.c_[Y, Y])
    low, high = model.fit(X, Y, X_val=X[:300], y_val=Y[:300]).predict(X[:300]).T
    scores = [
        d2_pinball_score(Y[:300], x, alpha=q) for x, q in ((low, 0.2), (high, 0.8))
    ]
    assert model.best_validation_score_ == pytest.approx(np.mean(scores))
    with pytest.raises(ValueError, match="list of quantiles"):
        model.to_sklearn()


def test_validation_loss_curve():
    y, weight = np.digitize(Y, [2, 4]), np.linspace(1, 3, 300)
    model = ORTMLPClassifier(early_stopping=True, max_iter=5, warm_start=True, **COMMON)
    for n_epochs in (5, 10):
        model.fit(X, y, X_val=X[:300], y_val=y[:300], sample_weight_val=weight)
        assert len(model.validation_loss_curve_) == len(model.loss_curve_) == n_epochs
    kept = model.validation_loss_curve_[np.argmax(model.validation_scores_)]
    probabilities = model.predict_proba(X[:300])
    assert kept == pytest.approx(log_loss(y[:300], probabilities, sample_weight=weight))
    model.set_params(early_stopping=False, warm_start=False)
    assert model.fit(X, y).validation_loss_curve_ is None
