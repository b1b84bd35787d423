"""What users do between calls, in every estimator."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from every_estimator import (
    NAMES,
    NETWORKS,
    answers,
    assert_same,
    data,
    every,
    make,
    partial_fit,
    rate_name,
    weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone

import skort


@every
def test_batches_without_weight_change_nothing(name):
    X, y = data(name)
    weight = (np.arange(45) == 17).astype(float)
    model = make(name, batch_size=5, alpha=0.1, shuffle=False)
    only_its_batch = clone(model)
    for _ in range(3):
        partial_fit(model, X, y, sample_weight=weight)
        partial_fit(only_its_batch, X[15:20], y[15:20], sample_weight=weight[15:20])
    assert_same(weights(model), weights(only_its_batch))
    assert_allclose(model.loss_curve_, only_its_batch.loss_curve_)

    model.set_params(shuffle=True).fit(X, y, sample_weight=weight)
    assert np.isfinite([*weights(model), *model.loss_curve_]).all()


@every
def test_training_goes_on_after_early_stopping(name):
    X, y = data(name)
    model = make(name, early_stopping=True, validation_fraction=0.3).fit(X, y)
    with pytest.raises(ValueError, match="early_stopping"):
        model.partial_fit(X, y)
    before = model.loss_samples(X, y).mean()
    model.set_params(early_stopping=False)
    for _ in range(5):
        model.partial_fit(X, y)
    assert model.loss_samples(X, y).mean() < before
    assert len(model.loss_curve_) == 8
    model.set_params(early_stopping=True, warm_start=True).fit(X, y)
    assert len(model.validation_scores_) == 3


@every
def test_a_new_rate_is_used(name):
    X, y = data(name)
    model = partial_fit(make(name), X, y)

    def step(rate):
        other = copy.deepcopy(model).set_params(**{rate_name(name): rate})
        return weights(other.partial_fit(X[:1], y[:1])) - weights(model)

    with warnings.catch_warnings(action="ignore"):  # of the clipped batch_size
        assert_allclose(step(0.003), 3 * step(0.001), atol=1e-12)
        assert step(0.001).any()


@every
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, copy.copy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_trains_on_as_the_original_does(name, duplicate):
    X, y = data(name)
    model = make(name).fit(X, y)
    before = weights(model)
    other = duplicate(model).partial_fit(X, y).partial_fit(X, y)
    assert_array_equal(weights(model), before)
    assert_array_equal(
        weights(model.partial_fit(X, y).partial_fit(X, y)), weights(other)
    )


class Regressor(skort.ORTMLPRegressor):
    """A subclass with its own parameter, and few of its parent's."""

    def __init__(self, width=3):
        super().__init__(hidden_layer_sizes=width, max_iter=3, random_state=0)
        self.width = width


def test_a_subclass_with_its_own_constructor():
    X, y = data("ORTMLPRegressor")
    model = pickle.loads(pickle.dumps(clone(Regressor(5)).fit(X, y).partial_fit(X, y)))
    parent = skort.ORTMLPRegressor(hidden_layer_sizes=5, max_iter=3, random_state=0)
    assert_same(model.predict(X), parent.fit(X, y).partial_fit(X, y).predict(X))
    assert model.get_params() == {"width": 5}


@every
def test_a_subclass(name, monkeypatch):
    X, y = data(name)
    cls = type("Mine", (getattr(skort, name),), {"__module__": __name__})
    monkeypatch.setitem(globals(), "Mine", cls)
    model = pickle.loads(pickle.dumps(clone(make(name, cls=cls)).fit(X, y)))
    assert type(model) is cls
    assert_same(answers(model, X), answers(make(name).fit(X, y), X))


@every
def test_earlier_results_are_not_overwritten(name):
    X, y = data(name)
    model = make(name).fit(X, y)
    kept, result = copy.copy(model), answers(model, X)
    before = weights(kept), result.copy()
    answers(model.partial_fit(X, y).fit(X + 1, y), X + 1)
    assert_array_equal(weights(kept), before[0])
    assert_array_equal(result, before[1])


@every
def test_the_model_does_not_hold_on_to_the_data(name):
    X, y = data(name, 3000)
    model = make(name, batch_size=500, early_stopping=True).fit(X, y)
    assert len(pickle.dumps(model)) < y.nbytes / 2


BAD_VALUES = [
    ("n_threads", 0),
    ("device", None),
    ("device", "gpu"),
    ("dtype", "float16"),
    ("dtype", "int64"),
    ("activation", "swish"),
]


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        (name, *bad)
        for name in NAMES
        for bad in BAD_VALUES
        if bad[0] in vars(make(name))
    ],
)
def test_a_bad_parameter_set_after_a_fit_is_named(name, parameter, value):
    X, y = data(name)
    model = make(name).fit(X, y).set_params(**{parameter: value})
    many = np.resize(X, (200_000, X.shape[1]))
    for call in (lambda: model.partial_fit(X, y), lambda: model.predict(many)):
        with pytest.raises(ValueError, match=f"{parameter}.* must be"):
            call()


@pytest.mark.parametrize("name", NETWORKS)
def test_another_solver_takes_over_from_the_weights_reached(name):
    X, y = data(name)
    model = make(name, warm_start=True, max_iter=1).fit(X, y)
    for solver in ("sgd", "adam", "lbfgs", "adam"):
        model.set_params(solver=solver)
        # A warm start has a new optimizer too.
        expected = weights(copy.deepcopy(model).fit(X, y))
        (model.fit if solver == "lbfgs" else model.partial_fit)(X, y)
        assert_same(weights(model), expected)


@pytest.mark.parametrize("name", ["ORTSGDRegressor", "ORTSGDClassifier"])
@pytest.mark.parametrize("batch_size", ["auto", 1, 32])
def test_linear_sgd_on_unscaled_data_does_not_diverge_silently(name, batch_size):
    X, y = data(name, 100)
    model = getattr(skort, name)(
        loss="squared_error", batch_size=batch_size, max_iter=8
    )
    with (
        warnings.catch_warnings(),
        pytest.raises((ValueError, Warning), match="Scaling input data"),
    ):
        warnings.filterwarnings("error", ".*Scaling input data")
        model.set_params(random_state=0).fit(X * 1000, y)


@every
def test_a_model_from_a_gpu_predicts_on_the_cpu_with_a_warning(name):
    X, y = data(name)
    model = make(name).fit(X, y)
    expected = answers(model, X)
    # What is stored does not depend on the device. No machine has this one.
    loaded = pickle.loads(pickle.dumps(model.set_params(device="cuda:99")))
    with pytest.warns(UserWarning, match="predicting on the CPU"):
        assert_same(answers(loaded, X), expected)
    with pytest.raises(RuntimeError, match="device='cuda:99' needs"):
        loaded.partial_fit(X, y)
    assert_array_equal(weights(loaded), weights(model))


@pytest.mark.parametrize("name", ["ORTMLPRegressor", "ORTMLPClassifier"])
@pytest.mark.parametrize("width", [20_000, np.int32(2**31 - 1), 10**30])
def test_a_model_beyond_onnx_is_refused_before_it_is_made(name, width):
    with pytest.raises(ValueError, match="ONNX's limit of 2 GB"):
        make(name, hidden_layer_sizes=(width, width)).fit(*data(name))


def test_a_model_beyond_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("skort._estimators.limits.total_memory", lambda: 1e9)
    with pytest.raises(MemoryError, match="there is 1 GB of memory"):
        make("ORTMLPRegressor", hidden_layer_sizes=(5000, 5000)).fit([[0.0]], [0.0])


@pytest.mark.parametrize("name", [name for name in NAMES if "Graph" not in name])
def test_too_many_sparse_features_are_refused(name):
    _, y = data(name)
    with pytest.raises(ValueError, match="ONNX's limit of 2 GB"):
        make(name).fit(sp.eye_array(45, 2**33, format="csr"), y)
