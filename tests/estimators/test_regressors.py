"""The scale of a stream's targets, and the score of several quantiles."""

import pickle

import numpy as np
import pytest
from every_estimator import data, make
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.model_selection import cross_val_score

import skort

pytestmark = pytest.mark.filterwarnings("ignore:Got `batch_size`")
networks = pytest.mark.parametrize("name", ["ORTMLPRegressor", "ORTGraphRegressor"])
QUANTILES = [0.9, 0.1]


@networks
def test_a_first_partial_fit_must_show_the_scale(name):
    X, y = data(name)
    y, model = 1e5 * y, make(name, scale_target=True)
    for rows in ((X[:1], y[:1]), (X, np.full(45, 0.1)), (X, y, np.eye(45)[3])):
        with pytest.raises(ValueError, match="one row or equal targets"):
            model.partial_fit(*rows)
    for _ in range(30):
        model.partial_fit(X, y).partial_fit(X[:1], y[:1])
    assert model.score(X, y) > 0.7


@networks
@pytest.mark.parametrize("spread", [0, 1])
def test_targets_far_beyond_the_first_scale_are_refused(name, spread):
    X, y = data(name)
    model = make(name, scale_target=True).fit(X, spread * y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="which the first call fixed"):
        model.partial_fit(X, 1e5 * y)
    assert pickle.dumps(model) == before
    model.partial_fit(X[:1], [1e5]).partial_fit(X, np.where(y > 1.5, 1e5, y))


@pytest.mark.parametrize(
    "build",
    [
        lambda **params: make("ORTMLPRegressor", **params),
        lambda **params: make("ORTGraphRegressor", n_outputs=2, **params),
        lambda **params: skort.ORTTabularRegressor(
            n_estimators=1, max_iter=2, **params
        ),
    ],
)
def test_several_quantiles_score_by_the_pinball_loss(build):
    (X, y), weight = data("ORTMLPRegressor"), np.arange(45) % 4
    model = build(loss="quantile", quantile=QUANTILES).fit(X, y)
    expected = [
        d2_pinball_score(y, column, sample_weight=weight, alpha=alpha)
        for column, alpha in zip(model.predict(X).T, QUANTILES)
    ]
    assert model.score(X, list(y), weight) == pytest.approx(np.mean(expected))
    assert np.isfinite(cross_val_score(model, X, y, cv=2)).all()


def test_one_quantile_scores_by_r2():
    X, y = data("ORTMLPRegressor")
    model = make("ORTMLPRegressor", loss="quantile", quantile=0.9).fit(X, y)
    assert model.score(X, y) == r2_score(y, model.predict(X))
