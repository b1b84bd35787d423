"""Contributions and importances, against known terms and exact Shapley values."""

import pickle
from functools import cache
from math import comb

import numpy as np
import pandas as pd
import pytest
from flats import classifier, fitted, flats, regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import permutation_importance

import skort
from skort._estimators import contributions
from skort._models.tabular.layout import layout_of

X, Y = flats()
BANDS = np.digitize(Y, [900, 1700])


def default(**params):
    return skort.ORTTabularRegressor(n_estimators=3, random_state=0, **params)


@cache
def additive():
    """Return a model, its table, and the true term of each column."""
    random, n = np.random.default_rng(0), 2000
    X = pd.DataFrame(
        {
            "line": random.normal(size=n),
            "wave": random.uniform(-3, 3, n),
            "colour": random.choice(["red", "green", "blue"], n),
            "when": pd.Timestamp("2024") + pd.to_timedelta(random.random(n) * 60, "D"),
            "weak": random.normal(size=n),
            "noise": random.normal(size=n),
            "shop": [f"shop {i}" for i in random.integers(0, 100, n)],
            "same": 1,
        }
    )
    terms = np.c_[
        3 * X["line"],
        3 * np.sin(2 * X["wave"]),
        X["colour"].map({"red": 0, "green": 1, "blue": 4}),
        1.5 * np.cos(X["when"].dt.hour * np.pi / 12),
        0.5 * X["weak"],
        np.zeros((n, 3)),
    ]
    y = 50 + terms.sum(axis=1) + random.normal(0, 0.5, n)
    return default().fit(X, y), X, y, terms - terms.mean(axis=0)


def test_the_terms_of_an_additive_truth_are_recovered():
    model, X, y, terms = additive()
    found = model.predict_contributions(X)
    errors = (found[:, :-1] - terms).std(axis=0)
    assert (errors < 0.1 * terms.std(axis=0) + 0.15).all()
    assert (abs(found[:, :-1].mean(axis=0)) <= 0.15 * terms.std(axis=0) + 0.05).all()
    assert_allclose(found[:, -1], y.mean(), atol=0.15 * y.std())
    assert not found[:, -2].any()


def shapley_values(predict, row, background):
    """Sum over all coalitions, with the other columns taken from `background`."""
    n = len(row)
    kept = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
    mixed = np.where(kept[:, None], row, background).reshape(-1, n)
    worth = predict(mixed).reshape(2**n, -1).mean(axis=1)
    shares = np.array([1 / (n * comb(n - 1, k)) for k in range(n)])
    without = [np.flatnonzero(~column) for column in kept.T]
    return [
        shares[kept[s].sum(axis=1)] @ (worth[s + 2**k] - worth[s])
        for k, s in enumerate(without)
    ]


@pytest.mark.parametrize("classifies", [False, True])
def test_they_are_close_to_exact_shapley_values(classifies):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 8))
    a, b, c, d, e, f = X.T[:6]
    y = 2 * a * b + 2 * np.sin(2 * c) + d**2 + np.maximum(e, f) + a * (c > 0)
    y += random.normal(0, 0.5, len(y))
    if classifies:
        model = skort.ORTTabularClassifier(n_estimators=3, random_state=0).fit(X, y > 1)
    else:
        model = default(max_iter=32).fit(X, y)

    def predict(X):
        if classifies:
            return np.diff(model.predict_log_proba(X))[:, 0]
        return model.predict(X)

    exact = [shapley_values(predict, row, X[-40:]) for row in X[:20]]
    found = model.predict_contributions(X[:20])[:, :-1]
    assert np.corrcoef(np.ravel(exact), found.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("params", "y", "link"),
    [
        ({}, Y, np.asarray),
        ({}, np.c_[Y, -Y / 1000], np.asarray),
        ({"loss": "poisson"}, Y, np.exp),
        ({"loss": "quantile", "quantile": [0.5, 0.49]}, Y, np.asarray),
        ({"loss": "quantile", "quantile": [0.5]}, Y, np.asarray),
        ({"monotonic_cst": {"area": 1}}, Y, np.asarray),
    ],
)
def test_they_add_up_to_the_prediction(params, y, link):
    model, new = regressor(**params).fit(X, y), flats(50, seed=1)[0]
    new.loc[0, ["area", "district"]] = 1e9, "unseen"
    found, predicted = model.predict_contributions(new), model.predict(new)
    assert found.shape == (50, X.shape[1] + 1, *predicted.shape[1:])
    assert_allclose(link(found.sum(axis=1)), predicted, rtol=1e-9)
    assert (found[:, -1] == found[0, -1]).all()


@pytest.mark.parametrize("y", [Y > 1200, BANDS, np.c_[Y > 900, X["lift"]].astype(int)])
def test_they_add_up_to_the_logits(y):
    model = classifier().fit(X, y)
    total = model.predict_contributions(X).sum(axis=1)
    expected = model.predict_proba(X)
    expected = expected[:, 1] if total.ndim == 1 else expected
    assert_allclose(softmax(total, 1) if y is BANDS else expit(total), expected, 1e-9)
    assert model.feature_importances_.argmax() in (0, 2)


def test_a_row_is_explained_the_same_in_any_batch(monkeypatch):
    whole = fitted().predict_contributions(X)
    assert_allclose(fitted().predict_contributions(X[7:8]), whole[7:8], atol=0.01)
    monkeypatch.setattr(contributions, "CHUNK_BYTES", 50_000)
    assert_allclose(fitted().predict_contributions(X), whole, atol=0.01)


def test_each_encoded_column_is_credited_to_the_column_that_moves_it():
    def encoded(X):
        table = fitted()._encoder.rows_of(fitted()._checked_X(X))
        return fitted()._encoder(table, np.arange(len(X)))

    sources = layout_of(fitted()._encoding).sources
    for k, name in enumerate(X):
        moved = encoded(X.assign(**{name: X[name][::-1].array})) != encoded(X)
        assert_array_equal(moved.any(axis=0), sources == k)


def test_a_table_in_which_nothing_varies_has_only_a_base_value():
    model = regressor().fit(np.ones((20, 2)), np.arange(20))
    assert_allclose(model.predict_contributions([[1, 5]]), [[0, 0, 9.5]], atol=1e-4)
    assert_array_equal(model.feature_importances_, [0, 0])


def test_importances_follow_the_true_terms_and_permutations():
    model, X, y, terms = additive()
    sizes, found = np.abs(terms).mean(axis=0), model.feature_importances_
    assert_allclose(found, sizes / sizes.sum(), atol=0.03)
    assert found.sum() == pytest.approx(1)
    assert found[5:].max() < found[4] / 2
    drops = permutation_importance(model, X, y, n_repeats=1, random_state=0)
    assert_array_equal(np.argsort(found)[3:], np.argsort(drops.importances_mean)[3:])


def test_importances_count_the_rows_by_their_weights():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    x[:500, 0] = x[500:, 1] = 0
    weight = np.repeat([1, 100], 500)
    first, second = regressor().fit(x, x.sum(axis=1), weight).feature_importances_
    assert first > 10 * second


def test_columns_can_be_selected_by_importance():
    model, X, *_ = additive()
    selector = SelectFromModel(model, prefit=True, threshold=0.03)
    kept = selector.set_output(transform="pandas").fit(X).transform(X)
    pd.testing.assert_frame_equal(kept, X.iloc[:, :5])
    selector = SelectFromModel(regressor(), max_features=1).fit(*flats())
    assert selector.get_feature_names_out().tolist() == ["area"]


def test_a_saved_model_explains_itself_without_any_row():
    twin = pickle.loads(saved := pickle.dumps(fitted()))
    assert_array_equal(twin.feature_importances_, fitted().feature_importances_)
    assert_array_equal(twin.predict_contributions(X), fitted().predict_contributions(X))
    assert len(pickle.dumps(regressor().fit(*flats(4000)))) < 1.1 * len(saved)


def test_misuse_is_named():
    with pytest.raises(NotFittedError):
        regressor().predict_contributions(X)
    assert not hasattr(regressor(), "feature_importances_")
    with pytest.raises(ValueError, match="feature names should match"):
        fitted().predict_contributions(X.drop(columns="lift"))


def test_shap_draws_them():
    shap, plt = map(pytest.importorskip, ["shap", "matplotlib.pyplot"])
    found = fitted().predict_contributions(X)
    explanation = shap.Explanation(
        found[:, :-1], found[:, -1], X.to_numpy(), feature_names=list(X)
    )
    bars = shap.plots.bar(explanation, show=False, ax=plt.subplots()[1])
    assert bars.get_yticklabels()[0].get_text() == "area"
    plt.close("all")
