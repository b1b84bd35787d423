"""What the MLPs add to scikit-learn's: each against numpy, and by its effect."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from mlp_reference import Reference
from mlp_twins import YES, assert_same_model, make_data, make_weights, twins
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn import clone
from sklearn.metrics import recall_score
from sklearn.utils import compute_sample_weight

from skort import ORTMLPClassifier, ORTMLPRegressor

LOSSES = [
    {"loss": "absolute_error"},
    {"loss": "huber", "huber_delta": 0.6},
    {"loss": "quantile", "quantile": 0.8},
    {"loss": "absolute_squared_error", "absolute_ratio": 0.3},
]
ACTIVATIONS = [{"activation": name} for name in ("gelu", "silu", "leaky_relu")]
PENALTIES = [{"l1_ratio": 0.4}, {"l1_ratio": 1.0}]
UPDATES = [
    {"weight_decay": 0.5},
    {"max_grad_norm": 1.0},
    {"learning_rate": "cosine"},
]
EVERYTHING = {
    **LOSSES[1],
    **ACTIVATIONS[0],
    **PENALTIES[0],
    **UPDATES[0],
    **UPDATES[2],
    "max_grad_norm": 0.3,
}


def regressor(**params):
    defaults = {"hidden_layer_sizes": (7, 5), "random_state": 0, "batch_size": 16}
    return ORTMLPRegressor(**{"learning_rate_init": 0.01, **defaults, **params})


def started(X, y, **params):
    """Return a model that will train on from known weights, and its reference."""
    model = regressor(
        **{"activation": "tanh", "alpha": 0.3, "shuffle": False, **params}
    )
    model.set_params(max_iter=1, warm_start=True).fit(X, y)
    model.set_params(max_iter=params.get("max_iter", 4), n_iter_no_change=np.inf)
    return model, Reference(model, model.coefs_, model.intercepts_)


def flat(model):
    return np.concatenate([w.ravel() for w in model.coefs_ + model.intercepts_])


def assert_follows_numpy(X, y, atol, **params):
    weight = make_weights(len(y))
    model, reference = started(X, y, **params)
    model.fit(X, y, weight)
    dense = X.toarray() if sp.issparse(X) else X
    reference.fit(dense, y, weight)
    assert flat(model).dtype == X.dtype
    assert_allclose(flat(model), flat(reference), rtol=0, atol=atol)
    assert_allclose(model.loss_curve_[1:], reference.loss_curve_, rtol=atol)
    assert_allclose(model.predict(X), reference.forward(dense)[0], atol=10 * atol)


@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-10), ("float32", 2e-5)])
@pytest.mark.parametrize(
    "params",
    [
        *LOSSES,
        *ACTIVATIONS,
        *PENALTIES,
        *UPDATES,
        *({"solver": "sgd", **update} for update in UPDATES),
        EVERYTHING,
    ],
    ids=str,
)
def test_against_numpy(params, dtype, atol):
    X, y = make_data("multioutput")
    assert_follows_numpy(X.astype(dtype), y, atol, **params)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("kind", ["large weights", "many steps", "sparse"])
def test_everything_at_once_against_numpy(kind, solver):
    X, y = make_data("multioutput", n_features=6 if kind == "many steps" else 300)
    params = {"solver": solver, "learning_rate_init": 0.002, **EVERYTHING}
    if kind == "many steps":
        params.update(batch_size=3, max_iter=18, l1_ratio=0.0)
    else:
        params.update(hidden_layer_sizes=(80, 5))
    X = sp.csr_array(X * (X > 2.5)) if kind == "sparse" else X
    assert_follows_numpy(X, y, 1e-8, **params)


@pytest.mark.parametrize("params", [*LOSSES, *ACTIVATIONS, PENALTIES[0]], ids=str)
def test_lbfgs_against_numpy(params):
    X, y = make_data("regression")
    weight = make_weights(len(y))
    model, reference = started(X, y, solver="lbfgs", max_iter=5, **params)

    def objective(vector):
        for array in reference.coefs_ + reference.intercepts_:
            array.flat, vector = vector[: array.size], vector[array.size :]
        value, grads = reference.objective(X, y[:, None], weight)
        return value, np.concatenate([grad.ravel() for grad in grads])

    result = minimize(
        objective, flat(model), method="L-BFGS-B", jac=True, options={"maxiter": 5}
    )
    assert_allclose(flat(model.fit(X, y, weight)), result.x, atol=1e-8)
    assert model.loss_ == pytest.approx(result.fun)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("params", ACTIVATIONS, ids=str)
def test_activations_stay_finite_far_from_zero(params, dtype):
    X, y = make_data("multioutput")
    model, reference = started(X.astype(dtype), y, **params)
    far = (X * 1e4).astype(dtype)
    assert_allclose(model.predict(far), reference.forward(far)[0], rtol=1e-4, atol=0.02)
    assert np.isfinite(flat(model.fit(far, y))).all()


def line(n_samples, seed=0):
    random = np.random.RandomState(seed)
    X = random.uniform(-1, 1, (n_samples, 6))
    return X, X[:, 0], random.normal(size=n_samples)


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_quantile_covers_its_share(quantile):
    X, signal, noise = line(8000)
    y = signal + noise * (1.2 + X[:, 1])
    model = regressor(loss="quantile", quantile=quantile, batch_size=200, max_iter=30)
    model.fit(X[:4000], y[:4000])
    assert np.mean(y[4000:] <= model.predict(X[4000:])) == pytest.approx(
        quantile, abs=0.03
    )


def test_robust_losses_resist_outliers():
    X, signal, noise = line(1000)
    y = signal + 0.1 * noise + 30 * (np.arange(1000) % 10 == 0)

    def error(loss):
        model = regressor(loss=loss, batch_size=100, max_iter=30).fit(X, y)
        return np.abs(model.predict(X) - signal).mean()

    assert max(error("huber"), error("absolute_error")) < 0.2
    assert 0.5 < error("absolute_squared_error") < error("squared_error")


def test_l1_silences_useless_features():
    X, signal, noise = line(400)

    def useless(l1_ratio):
        model = regressor(alpha=0.3, l1_ratio=l1_ratio, learning_rate="cosine")
        model.set_params(max_iter=30).fit(X, signal + 0.3 * noise)
        assert model.score(X, signal) > 0.9
        return np.abs(model.coefs_[0][1:]).sum()

    assert useless(1.0) < useless(0.0) / 5


def test_weight_decay_is_not_rescaled_by_adam():
    X, y = make_data("regression")
    X[:, 0] = 0  # so these weights have no gradient
    model, before = started(X, y, alpha=0.0, weight_decay=2.0)
    expected = before.coefs_[0][0] * (1 - 0.01 * 2.0) ** (4 * 7)
    assert_allclose(model.fit(X, y).coefs_[0][0], expected)


def test_max_grad_norm_saves_a_fit_that_would_explode():
    X, y = make_data("regression")
    model = regressor(solver="sgd", activation="identity", max_iter=20)
    with pytest.raises(ValueError, match="non-finite"):
        model.fit(X * 30, y * 30)
    assert (
        model.set_params(max_grad_norm=1).fit(X * 30, y * 30).score(X * 30, y * 30) > 0
    )


def test_cosine_settles_where_a_constant_rate_jitters():
    X, y = make_data("regression")
    design = np.c_[X, np.ones(len(X))]
    best = np.linalg.lstsq(design, y)[0]
    model = regressor(
        hidden_layer_sizes=(), alpha=0, learning_rate_init=0.2, max_iter=40
    )
    model.set_params(n_iter_no_change=np.inf)
    constant = np.abs(flat(model.fit(X, y)) - best).max()
    with warnings.catch_warnings(action="error"):  # using every epoch is no failure
        model.set_params(learning_rate="cosine").fit(X, y)
    assert np.abs(flat(model) - best).max() < constant / 5
    with pytest.raises(ValueError, match=r"partial_fit does not support .*cosine"):
        model.partial_fit(X, y)


def test_parameters_may_be_narrow_numpy_integers():
    X, y = make_data("regression")
    params = {"max_iter": 20, "batch_size": 8, "hidden_layer_sizes": 7}
    plain = regressor(learning_rate="cosine", **params)
    narrow = clone(plain).set_params(**{k: np.int8(x) for k, x in params.items()})
    assert_array_equal(flat(narrow.fit(X, y)), flat(plain.fit(X, y)))


# Dropout


def masks_of_a_step(model, X, y):
    """Train on one row. A unit was kept if its bias has moved."""
    before = copy.deepcopy(model.intercepts_[:-1])
    model.partial_fit(X[:1], y[:1])
    return [new != old for new, old in zip(model.intercepts_, before)]


def with_dropout(X, y, rate=0.3):
    params = {"solver": "sgd", "momentum": 0.0, "hidden_layer_sizes": (300, 200)}
    return started(X, y, dropout=rate, batch_size=1, learning_rate_init=1e-3, **params)


@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-12), ("float32", 1e-6)])
def test_dropout_against_numpy(dtype, atol):
    X, y = make_data("multioutput", 4)
    X = X.astype(dtype)
    model, reference = with_dropout(X, y)
    for _ in range(3):
        masks = masks_of_a_step(model, X, y)
        value, grads = reference.objective(X[:1], y[:1], np.ones(1), masks)
        reference.update(grads, model.learning_rate_init)
        assert_allclose(flat(model), flat(reference), rtol=0, atol=atol)
        assert model.loss_ == pytest.approx(value, rel=100 * atol)
    assert_allclose(model.predict(X), reference.forward(X)[0], atol=10 * atol)


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_dropout_drops_its_share_anew_in_each_call(rate):
    X, y = make_data("multioutput", 4)
    model, _ = with_dropout(X, y, rate)
    dropped = ~np.array(
        [np.concatenate(masks_of_a_step(model, X, y)) for _ in range(30)]
    )
    assert dropped.mean() == pytest.approx(rate, abs=0.015)
    assert (dropped[1:] & dropped[:-1]).mean() == pytest.approx(rate**2, abs=0.015)


def test_each_row_of_a_batch_has_its_own_mask():
    X, y = make_data("multioutput", 4)
    model, _ = with_dropout(X, y, 0.5)
    model.set_params(batch_size=3)
    unmoved = []
    for _ in range(10):
        before = model.intercepts_[1]
        unmoved.append(model.partial_fit(X[:3], y[:3]).intercepts_[1] == before)
    assert np.mean(unmoved) == pytest.approx(0.5**3, abs=0.025)


def test_dropout_is_the_same_on_sparse_input():
    X, y = make_data("regression", n_features=300)
    X *= X > 2.5
    weight = np.arange(len(y)) // 20 % 2  # whole batches are skipped
    model = regressor(dropout=0.3, max_iter=3, shuffle=False)
    expected = flat(model.fit(X, y, weight))
    assert_allclose(flat(model.fit(sp.csr_array(X), y, weight)), expected, atol=1e-10)


def test_dropout_depends_only_on_the_seed_and_the_step():
    X, y = make_data("regression", 96)
    model = regressor(dropout=0.3, shuffle=False, max_iter=2)
    expected = flat(clone(model).fit(X, y))
    assert_array_equal(flat(model.fit(X, y).fit(X, y)), expected)
    stream = clone(model)
    for rows in (slice(16), slice(16, 96), slice(48), slice(48, 96)):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(X[rows], y[rows])))
    assert_allclose(flat(stream), expected, atol=1e-12)

    seeded = [clone(model).set_params(init=stream, random_state=s) for s in (1, 2)]
    assert not np.allclose(*(flat(other.fit(X, y)) for other in seeded))


def test_dropout_takes_nothing_from_the_shuffling_generator():
    X, y = make_data("regression")
    generators = [np.random.RandomState(0), np.random.RandomState(0)]
    models = [
        regressor(dropout=rate, random_state=generator, max_iter=3).fit(X, y)
        for rate, generator in zip((0.0, 1e-9), generators)
    ]
    assert_allclose(*map(flat, models), atol=1e-6)
    assert generators[0].rand() == generators[1].rand()


def test_dropout_narrows_the_gap_between_training_and_test_error():
    X, signal, noise = line(2150)
    y = signal + 0.5 * noise

    def errors(rate):
        model = regressor(dropout=rate, hidden_layer_sizes=(64, 64), batch_size=50)
        model.set_params(max_iter=100, n_iter_no_change=np.inf).fit(X[:150], y[:150])
        squares = (model.predict(X) - y) ** 2
        return squares[:150].mean(), squares[150:].mean()

    (train, test), (dropout_train, dropout_test) = errors(0.0), errors(0.5)
    assert dropout_test < test
    assert dropout_test - dropout_train < 0.7 * (test - train)


# scale_target


@pytest.mark.parametrize(
    "params", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str
)
def test_scale_target_is_training_on_standardised_targets(params):
    X, y = make_data("multioutput")
    y = y * [1e4, 1e-3, 1] + [5e5, 0, -7]
    weight = make_weights(len(y))
    mean = weight @ y / weight.sum()
    deviation = np.sqrt(weight @ (y - mean) ** 2 / weight.sum())
    ours, theirs = twins("multioutput", max_iter=8, **params)
    ours.set_params(scale_target=True).fit(X, y, weight)
    theirs.fit(X, (y - mean) / deviation, weight)
    assert_allclose((ours.predict(X) - mean) / deviation, theirs.predict(X), atol=1e-8)
    assert ours.loss_ == pytest.approx(theirs.loss_)


def test_a_stream_keeps_its_first_statistics():
    X, y = make_data("regression")
    mean, deviation = y[:50].mean(), y[:50].std()
    ours, theirs = twins("regression")
    ours.set_params(scale_target=True)
    for rows, shift in ((slice(50), 0), (slice(50, None), 3)):
        ours.partial_fit(X[rows], y[rows] + shift)
        theirs.partial_fit(X[rows], (y[rows] + shift - mean) / deviation)
    assert_allclose(ours.predict(X), theirs.predict(X) * deviation + mean)


@pytest.mark.parametrize("unit", [1e-200, 1e6, 1e200])
def test_scale_target_makes_the_unit_irrelevant(unit):
    X, y = make_data("regression")
    model = regressor(scale_target=True, max_iter=5)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, y * unit).predict(X) / unit, expected)


@pytest.mark.parametrize("value", [0.0, 0.1, 3e8])
def test_scale_target_with_a_constant_target(value):
    X, _ = make_data("regression")
    model = regressor(scale_target=True, max_iter=20).fit(X, np.full(len(X), value))
    assert model.target_scale_ == 1
    assert_allclose(model.predict(X), value, rtol=0, atol=0.2)


# class_weight


@pytest.mark.parametrize(
    ("task", "class_weight", "params"),
    [
        ("binary", {YES: 4.0}, {}),
        ("binary", "balanced", {"solver": "lbfgs", "max_iter": 8}),
        ("multiclass", {-3: 0.5, 7: 2, 17: 3}, {"early_stopping": True}),
        ("multiclass", "balanced", {}),
        ("multilabel", "balanced", {}),
        ("multilabel", [{0: 1, 1: 2}, {0: 1, 1: 1}, {0: 3, 1: 1}], {}),
    ],
    ids=str,
)
def test_class_weight_multiplies_sample_weight(task, class_weight, params):
    X, y = make_data(task)
    weight = make_weights(len(y))
    ours, theirs = twins(task, batch_size=16, **params)
    ours.set_params(class_weight=class_weight).fit(X, y, weight)
    theirs.fit(X, y, weight * compute_sample_weight(class_weight, y))
    assert_same_model(ours, theirs, X)


def test_class_weight_in_a_stream_whose_calls_lack_classes():
    X, y = make_data("multiclass")
    class_weight = {-3: 0.0, 7: 2.0, 17: 3.0}
    ours, theirs = twins("multiclass")
    ours.set_params(class_weight=class_weight)
    for rows in (y != 7, y == 7):
        weight = [class_weight[label] for label in y[rows]]
        ours.partial_fit(X[rows], y[rows], classes=[-3, 7, 17])
        theirs.partial_fit(X[rows], y[rows], weight, classes=[-3, 7, 17])
    assert_same_model(ours, theirs, X)
    with pytest.raises(ValueError, match="every row has a weight of zero"):
        ours.partial_fit(X[y == -3], y[y == -3])
    with pytest.raises(ValueError, match="'balanced' is not supported for partial_fit"):
        ours.set_params(class_weight="balanced").partial_fit(X, y)


@pytest.mark.parametrize("class_weight", [{0: 1, 1: 2}, [{0: 1, 1: 2}]], ids=str)
def test_multilabel_weights_need_a_dict_for_each_label(class_weight):
    with pytest.raises(ValueError, match="a dict for each of the 3 labels"):
        ORTMLPClassifier(class_weight=class_weight).fit(*make_data("multilabel"))


def test_balanced_weights_find_the_rare_class():
    X, signal, noise = line(2000)
    y = signal + 0.7 * noise > 1.5

    def recall(class_weight):
        model = ORTMLPClassifier((7, 5), class_weight=class_weight, random_state=0)
        model.set_params(learning_rate_init=0.01, max_iter=15).fit(X, y)
        return recall_score(y, model.predict(X))

    assert recall(None) < 0.2 < 0.7 < recall("balanced")
