import copy
import pickle

import numpy as np
import pytest
from flats import QUICK, classifier, fitted, flats, regressor
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

import skort
from skort._estimators import contributions, tabular
from skort._models.tabular.encoder import Encoder
from skort._solvers import ensemble

X, Y = flats()
X_NEW, Y_NEW = flats(seed=1)
BANDS = np.array(["low", "middle", "high"])[np.digitize(Y, [900, 1700])]


@parametrize_with_checks(
    [regressor(n_estimators=1), classifier(n_estimators=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "batches are drawn at random"
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_learns_on_the_fused_engine():
    assert fitted().score(X_NEW, Y_NEW) > 0.9
    assert fitted().engine_ == "fused"


def members_raw(model, X):
    table = model._encoder.rows_of(model._checked_X(X))
    inputs = model._encoder(table, np.arange(len(X))).astype(float)
    for w in model.weights_:
        hidden = (inputs * w["scale"].T) @ w["coef_0"] + w["intercept_0"]
        yield (hidden * expit(hidden)) @ w["coef_1"] + w["intercept_1"]


def test_predictions_are_the_members_mean_with_the_offset_that_gives_the_total():
    each = [raw[:, 0] * Y.std() + Y.mean() for raw in members_raw(fitted(), X)]
    expected = np.clip(each, Y.min(), Y.max()).mean(axis=0)
    predicted = fitted().predict(X)
    offset = np.median(predicted - expected)
    assert_allclose(predicted, (expected + offset).clip(Y.min(), Y.max()), rtol=1e-5)
    assert predicted.mean() == pytest.approx(Y.mean(), rel=1e-5)


@pytest.mark.parametrize("y", [BANDS, Y > 1200, np.c_[Y > 900, X["lift"]].astype(int)])
def test_probabilities_are_the_members_mean(y):
    model = classifier().fit(X, y)
    link = (lambda raw: softmax(raw, axis=1)) if y is BANDS else expit
    expected = np.mean([link(raw) for raw in members_raw(model, X)], axis=0)
    found = model.predict_proba(X)[:, -expected.shape[1] :]
    assert_allclose(found, expected, atol=1e-5)
    assert model.score(X, y) > 0.85


def test_weights_can_be_edited_in_place_or_replaced_in_any_layout():
    model = copy.deepcopy(fitted())
    before, lone, weights = model.predict(X), model.predict(X[:1]), model.weights_[0]
    coef = weights["coef_0"].copy()
    weights["coef_0"] *= 2
    assert np.abs(model.predict(X[:1]) - lone) > 1e-3
    for same in np.asfortranarray(coef), coef.repeat(2, 1)[:, ::2], coef.tolist():
        weights["coef_0"] = same
        assert_array_equal(model.predict(X), before)
        assert_array_equal(model.predict(X[:1]), lone)


def test_the_engines_agree():
    fused, standard = (
        regressor(engine=engine, max_iter=2).fit(X, Y)
        for engine in ("fused", "standard")
    )
    assert standard.engine_ == "standard"
    assert_allclose(fused.predict(X), standard.predict(X), rtol=1e-3)


@pytest.mark.parametrize("block_bytes", [ensemble.BLOCK_BYTES, 50_000])
def test_threads_and_jobs_change_nothing(block_bytes, monkeypatch):
    monkeypatch.setattr(ensemble, "BLOCK_BYTES", block_bytes)
    with parallel_config("threading"):
        first, *others = (
            regressor(n_estimators=3, max_iter=3, **params).fit(X, Y).predict(X)
            for params in ({"n_threads": 1}, {"n_threads": 3}, {"n_jobs": 2})
        )
    assert_array_equal(others, [first, first])


def test_a_large_table_is_encoded_a_block_at_a_time(monkeypatch):
    sizes, encode = [], Encoder.__call__

    def spy(*arguments):
        sizes.append((result := encode(*arguments)).nbytes)
        return result

    monkeypatch.setattr(ensemble, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(ensemble, "_MAX_FOLD_ROWS", 20)
    monkeypatch.setattr(tabular, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(contributions, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(Encoder, "__call__", spy)
    model = regressor().fit(X, Y)
    assert 25_000 < max(sizes) <= 50_000
    assert model.score(X_NEW, Y_NEW) > 0.9


def test_a_member_keeps_its_best_epoch_on_the_given_rows():
    # The model gets worse on these as it learns.
    halved = (Y_NEW + Y.mean()) / 2
    weight = np.linspace(0, 2, len(halved))
    model = regressor(n_estimators=1, loss="huber")  # which gets no offset
    model.fit(X, Y, X_val=X_NEW, y_val=halved, sample_weight_val=weight)
    curve = model.validation_loss_curve_
    kept = np.average(model.loss_samples(X_NEW, halved), weights=weight)
    assert kept == pytest.approx(min(curve), rel=0.01)
    assert min(curve) < 0.95 * curve[-1]


def test_weights_shift_the_predictions():
    twice, weight = np.r_[Y, Y + 1000], np.r_[np.ones(len(Y)), np.zeros(len(Y))]
    model = regressor().fit(X.iloc[np.tile(X.index, 2)], twice, 1e-50 * weight)
    assert model.score(X, Y) > 0.9
    flat, rare = np.zeros((200, 1)), np.arange(200) < 20
    for class_weight, expected in ((None, 0.1), ("balanced", 0.5)):
        model = classifier(class_weight=class_weight).fit(flat, rare)
        assert model.predict_proba([[0]])[0, 1] == pytest.approx(expected, abs=0.06)


def test_the_targets_of_rows_without_weight_do_not_count():
    weight = np.arange(len(Y)) % 2
    first, second = (
        regressor().fit(X, np.where(weight, Y, other), weight).predict(X)
        for other in (Y, np.roll(Y[::2], 1).repeat(2))
    )
    assert_allclose(first, second, rtol=1e-5)


def test_ten_rows_with_a_class_of_one():
    x, y = np.arange(10.0)[:, None], [0] * 5 + [1] * 4 + [2]
    model = skort.ORTTabularClassifier(random_state=0).fit(x, y)
    assert model.predict([[1], [6]]).tolist() == [0, 1]
    assert model.predict_proba([[9]])[0, 2] > 0.2


def test_several_outputs_in_any_units():
    y = np.c_[Y * 1e-9, 1e12 + X["rooms"]]
    assert regressor().fit(X, y).score(X, y) > 0.9


def test_default_epochs_go_on_while_the_validation_loss_falls():
    x, noise = np.hsplit(np.random.default_rng(0).normal(size=(600, 4)), [3])
    clean, model = np.sin(3 * x[:, 0]) * x[:, 1], regressor(max_iter="auto")
    assert model.fit(x, noise[:, 0]).n_iter_ == 15
    assert classifier(max_iter="auto").fit(x, noise[:, 0] > 0).n_iter_ == 15
    assert model.fit(x[:9], clean[:9]).n_iter_ == 32  # no row is held out
    fixed = regressor(max_iter=32).fit(x, clean)
    assert model.fit(x, clean).n_iter_ in (134, 271)
    assert model.loss_curve_[:32] == fixed.loss_curve_
    assert min(model.validation_loss_curve_) < min(fixed.validation_loss_curve_) / 2
    with parallel_config("threading"):
        for params in {"verbose": True}, {"n_jobs": 2}:
            twin = regressor(max_iter="auto", **params).fit(x, clean)
            assert_array_equal(twin.predict(x), model.predict(x))


def test_default_epochs_fall_as_rows_grow():
    x = np.arange(250_000)[:, None] % 2
    model = regressor(max_iter="auto", n_estimators=1, hidden_layer_sizes=())
    assert model.fit(x, x[:, 0]).n_iter_ == 6


def test_an_epoch_decays_the_weights_no_further_on_a_large_table():
    def kept(n_rows):
        x = np.arange(n_rows)[:, None] % 2
        model = regressor(max_iter=1, n_estimators=1, loss=lambda y, raw: 0 * raw)
        fits = (
            model.set_params(learning_rate_init=rate).fit(x, x[:, 0]).weights_[0]
            for rate in (2.0, 1e-12)
        )
        after, before = (np.linalg.norm(list(w.values())[1]) for w in fits)
        return after / before

    assert kept(10_000) < 0.5
    assert kept(80_000) == pytest.approx(kept(10_000), rel=0.1)


def test_copies_predict_the_same():
    for twin in (pickle.loads(pickle.dumps(fitted())), copy.deepcopy(fitted())):
        assert_array_equal(twin.predict(X), fitted().predict(X))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_failed_fit_leaves_the_model():
    model = copy.deepcopy(fitted()).set_params(learning_rate_init=1e30)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X[["area"]], Y)
    assert_array_equal(model.predict(X), fitted().predict(X))


def test_callbacks_see_every_epoch_and_can_stop():
    scores = []

    class StopAfterThree(pytest.importorskip("sklearn.callback").FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            scores.append(fitted_estimator.score(X, Y))
            return estimator.n_iter_ == 3

    model = regressor().set_callbacks(StopAfterThree()).fit(X, Y)
    assert model.loss_curve_ == fitted().loss_curve_[:3]
    assert scores[0] < scores[2] == model.score(X, Y)


def test_progress_is_shown(capsys):
    bar = pytest.importorskip("sklearn.callback").ProgressBar()
    regressor(max_iter="auto").set_callbacks(bar).fit(X[:20], Y[:20])
    assert "100%" in capsys.readouterr().out
    regressor(verbose=True).fit(X, Y)
    assert capsys.readouterr().out.count("validation loss") == QUICK["max_iter"]


def test_the_display_draws_both_losses():
    display = skort.LossCurveDisplay.from_estimator(fitted())
    assert_array_equal(display.line_.get_ydata(), fitted().loss_curve_)
    drawn = display.validation_loss_line_.get_ydata()
    assert_array_equal(drawn, fitted().validation_loss_curve_)


def test_its_graphs_can_be_saved(tmp_path):
    assert set(skort.save_graphs(fitted(), tmp_path)) >= {"forward", "training"}


def test_hubers_delta_grows_with_the_rows():
    X = np.random.default_rng(0).exponential(size=(40_000, 2))
    auto, two, one = (
        skort.ORTTabularRegressor(
            loss="huber", n_estimators=1, max_iter=1, huber_delta=x, random_state=0
        )
        .fit(X[:, :1], X.sum(axis=1))
        .loss_samples(X[:99, :1], X[:99].sum(axis=1))
        for x in ("auto", 2, 1)
    )
    np.testing.assert_array_equal(auto, two)
    assert not np.allclose(auto, one)
