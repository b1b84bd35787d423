"""from_sklearn and to_sklearn, against models that never left scikit-learn."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from export_helpers import BINARY, CLASSES, X_NEW, Y2, X, Y, mlp, mlp_classifier, sgd
from new_process import run_script
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skort

LABELS = (Y2 > 0).astype(int)
NET = {
    "hidden_layer_sizes": (6, 3),
    "batch_size": 32,
    "learning_rate_init": 0.01,
    "max_iter": 5,
    "random_state": 0,
}
LINEAR = {"max_iter": 5, "tol": None, "shuffle": False, "random_state": 0}
# A loss that never improves by `tol` lowers the rate at every second call.
ADAPTIVE = {"learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 10}

STREAMS = {
    "adam": (MLPRegressor(**NET), Y),
    "two targets": (MLPRegressor(**NET, activation="tanh"), Y2),
    "poisson": (MLPRegressor(**NET, loss="poisson"), np.abs(Y)),
    "nesterov": (MLPRegressor(**NET, solver="sgd"), Y),
    "momentum": (MLPRegressor(**NET, solver="sgd", nesterovs_momentum=False), Y),
    "invscaling": (MLPRegressor(**NET, solver="sgd", learning_rate="invscaling"), Y),
    "adaptive": (MLPRegressor(**NET, solver="sgd", **ADAPTIVE), Y),
    "two classes": (MLPClassifier(**NET, activation="logistic"), Y > 0),
    "three classes": (MLPClassifier(**NET), CLASSES),
    "two labels": (MLPClassifier(**NET, solver="sgd"), LABELS),
    "linear": (SGDRegressor(**LINEAR), Y),
    "linear, elastic": (SGDRegressor(**LINEAR, penalty="elasticnet", alpha=0.01), Y),
    "linear, averaged": (SGDRegressor(**LINEAR, average=True), Y),
    "linear, averaged later": (SGDRegressor(**LINEAR, average=7 * len(Y)), Y),
    "linear, two classes": (SGDClassifier(**LINEAR, alpha=0.1), BINARY),
    "linear, three classes": (SGDClassifier("log_loss", **LINEAR, alpha=0.1), CLASSES),
    "linear, big labels": (
        SGDClassifier("modified_huber", **LINEAR, alpha=0.1),
        (Y > 0) * 2**40,
    ),
}
FITS = STREAMS | {
    "lbfgs": (MLPRegressor(**NET, solver="lbfgs"), Y),
    "early stopping": (MLPClassifier(**NET, early_stopping=True), Y > 0),
    "no hidden layer": (MLPRegressor(hidden_layer_sizes=(), max_iter=2), Y),
    "one class": (MLPClassifier(**NET), np.ones(len(Y), int)),
    "linear, averaged classes": (SGDClassifier(**LINEAR, average=True), CLASSES),
}


def convert(model):
    """Return the skort estimator that follows scikit-learn's algorithm exactly."""
    linear = isinstance(model, SGDRegressor | SGDClassifier)
    return skort.from_sklearn(model, **({"batch_size": 1} if linear else {}))


def stream(model, y, n_calls):
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    for _ in range(n_calls):
        model.partial_fit(X, y, **classes)
    return model


def weights(model):
    if hasattr(model, "coefs_"):
        return model.coefs_ + model.intercepts_
    return [model.coef_, model.intercept_]


def assert_same_weights(actual, expected):
    for a, b in zip(weights(actual), weights(expected), strict=True):
        assert a.shape == b.shape
        assert_allclose(a, b, rtol=0, atol=1e-8)
    assert actual.t_ == expected.t_


def assert_same_predictions(actual, expected, data=X_NEW, tolerance=1e-10):
    for name in ("predict", "predict_proba", "decision_function"):
        assert hasattr(actual, name) == hasattr(expected, name)
        if hasattr(expected, name):
            a, b = getattr(actual, name)(data), getattr(expected, name)(data)
            assert a.shape == b.shape
            if b.dtype.kind == "f":
                assert_allclose(a, b, rtol=tolerance, atol=tolerance)
            else:
                assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("name", STREAMS)
def test_training_goes_on_in_skort(name):
    model, y = STREAMS[name]
    model = stream(clone(model), y, 5)
    before = pickle.dumps(model)
    converted = stream(convert(model), y, 5)
    assert pickle.dumps(model) == before
    assert_same_weights(converted, stream(model, y, 5))
    if hasattr(model, "loss_curve_"):
        assert_allclose(converted.loss_curve_, model.loss_curve_, rtol=1e-8)


@pytest.mark.parametrize("name", STREAMS)
def test_training_goes_on_in_scikit_learn(name):
    model, y = STREAMS[name]
    ours = stream(convert(model), y, 5)
    before = pickle.dumps(ours)
    converted = stream(ours.to_sklearn(), y, 5)
    assert pickle.dumps(ours) == before
    assert_same_weights(converted, stream(clone(model), y, 10))


# An averaged SGDRegressor alone starts again from its hidden iterate, not from `coef_`.
@pytest.mark.parametrize("name", [name for name in FITS if name != "linear, averaged"])
def test_warm_start_goes_on_after_either_conversion(name):
    model, y = FITS[name]
    model = clone(model).set_params(random_state=0, warm_start=True).fit(X, y)
    ours = convert(model)
    theirs = ours.to_sklearn()
    model.fit(X, y)
    assert_same_weights(ours.fit(X, y), model)
    assert_same_weights(theirs.fit(X, y), model)


@pytest.mark.parametrize("y", [BINARY, CLASSES], ids=["two", "three"])
def test_averaged_classifier_keeps_its_iterate_on_a_round_trip(y):
    model = stream(skort.ORTSGDClassifier(average=True, random_state=0), y, 2)
    back = skort.from_sklearn(model.to_sklearn())
    assert_same_weights(stream(back, y, 2), stream(model, y, 2))


def test_edited_mean_is_where_scikit_learn_goes_on():
    model = stream(convert(SGDRegressor(**LINEAR, average=True)), Y, 2)
    model.coef_[:] = 3
    assert_same_weights(stream(model.to_sklearn(), Y, 1), stream(model, Y, 1))


@pytest.mark.parametrize("schedule", ["constant", "invscaling", "adaptive"])
def test_changed_rate_and_schedule_reach_scikit_learn(schedule):
    model = stream(convert(MLPRegressor(**NET, solver="sgd", **ADAPTIVE)), Y, 4)
    for params in ({"learning_rate": schedule}, {"learning_rate_init": 0.02}):
        model.set_params(**params)
        assert_same_weights(stream(model.to_sklearn(), Y, 1), stream(model, Y, 1))


@pytest.mark.parametrize("dtype, tolerance", [("f8", 1e-10), ("f4", 1e-4)])
@pytest.mark.parametrize("name", FITS)
def test_round_trip_keeps_predictions_and_attributes(name, dtype, tolerance):
    model, y = FITS[name]
    data, new_data = (
        pd.DataFrame(x, columns=list("abcd"), dtype=dtype) for x in (X, X_NEW)
    )
    model = clone(model).fit(data, y)
    ours = skort.from_sklearn(model)
    back = ours.to_sklearn()
    assert type(ours).__name__ == f"ORT{type(model).__name__}"
    assert type(back) is type(model)
    assert back.get_params() == model.get_params()
    fitted = {k for k in vars(model) if k.endswith("_") and not k.startswith("_")}
    for converted in (ours, back):
        assert_same_predictions(converted, model, new_data, tolerance)
        assert weights(converted)[0].dtype == weights(model)[0].dtype
        for attribute in fitted - {"intercept_"}:  # scikit-learn's is always float64
            np.testing.assert_equal(
                getattr(converted, attribute), getattr(model, attribute)
            )
    for a, b, c in zip(weights(model), weights(ours), weights(back)):
        assert not np.shares_memory(a, b) and not np.shares_memory(b, c)


@pytest.mark.parametrize("name", ["linear, averaged", "linear, three classes"])
def test_sparsified_model(name):
    model, y = STREAMS[name]
    model = clone(model).fit(X, y)
    dense = convert(model)
    ours = convert(model.sparsify())
    assert sparse.issparse(ours.coef_)
    assert_same_predictions(ours, model)
    assert_same_predictions(ours.to_sklearn(), model)
    assert_same_weights(stream(ours, y, 1), stream(dense, y, 1))


@pytest.mark.parametrize("name", ["adam", "linear, averaged", "linear, three classes"])
def test_conversion_to_another_dtype(name):
    model, y = STREAMS[name]
    model = stream(clone(model), y, 2)
    ours = skort.from_sklearn(model, dtype="float32")
    assert {w.dtype.name for w in weights(ours)} == {"float32"}
    assert_same_predictions(ours, model, tolerance=1e-4)
    double = stream(skort.from_sklearn(model), y, 2)
    assert_same_predictions(stream(ours, y, 2), double, tolerance=1e-4)


def test_assigned_layers_reach_scikit_learn():
    model = mlp().fit(X, Y)
    model.coefs_, model.intercepts_ = [[[1], [2], [3], [4]]], [[5]]
    converted = model.set_params(hidden_layer_sizes=()).to_sklearn()
    assert_allclose(converted.predict(X), X @ [1, 2, 3, 4] + 5)
    assert_same_weights(stream(converted, Y, 1), stream(model, Y, 1))


def test_unfitted_model():
    model = MLPRegressor(hidden_layer_sizes=[3, 2], alpha=0.5)
    ours = skort.from_sklearn(model, dropout=0.1, alpha=0.25)
    assert repr(ours) == repr(
        skort.ORTMLPRegressor(hidden_layer_sizes=[3, 2], dropout=0.1, alpha=0.25)
    )
    assert ours.hidden_layer_sizes is not model.hidden_layer_sizes
    for call in (ours.to_sklearn, ours.to_onnx, lambda: ours.predict(X)):
        with pytest.raises(NotFittedError):
            call()


def test_pipeline():
    inner = make_pipeline(StandardScaler(), MLPRegressor(**NET))
    model = make_pipeline(StandardScaler(with_std=False), inner).fit(X, Y)
    before = pickle.dumps(model)
    ours = skort.from_sklearn(model, n_threads=1)
    assert (type(ours[-1][-1]), ours[-1][-1].n_threads) == (skort.ORTMLPRegressor, 1)
    assert_same_predictions(ours, model)
    ours.fit(X + 1, -Y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["adam", "lbfgs", "linear, two classes"])
def test_metadata_requests_are_kept_both_ways(name):
    model, y = FITS[name]
    with config_context(enable_metadata_routing=True):
        model = clone(model).set_fit_request(sample_weight="w")
        model.set_score_request(sample_weight=False)
    ours = skort.from_sklearn(model).fit(X, y)
    for converted in (ours, ours.to_sklearn()):
        routing = converted._get_metadata_request()
        assert routing.fit.requests["sample_weight"] == "w"
        assert routing.score.requests["sample_weight"] is False


class Tweaked(MLPRegressor):
    pass


@pytest.mark.parametrize(
    "model",
    [Ridge(), make_pipeline(StandardScaler(), Ridge()), Tweaked(), MLPRegressor, None],
    ids=repr,
)
def test_other_types_are_refused(model):
    supported = "MLPRegressor, MLPClassifier, SGDRegressor, SGDClassifier"
    with pytest.raises(TypeError, match=supported):
        skort.from_sklearn(model)


def test_bad_parameter_is_refused():
    with pytest.raises(ValueError, match="The 'dtype' parameter"):
        skort.from_sklearn(SGDRegressor().fit(X, Y), dtype="float16")
    with pytest.raises(ValueError, match="Invalid parameter 'dropout'"):
        skort.from_sklearn(SGDRegressor(), dropout=0.1)


def quartic(y_true, raw):
    return 0.01 * (y_true - raw) ** 4


@pytest.mark.parametrize("activation", ["gelu", "silu", "leaky_relu"])
def test_activation_that_scikit_learn_lacks_is_named(activation):
    model = mlp(activation=activation).fit(X, Y)
    with pytest.raises(ValueError, match=f"no activation='{activation}'.*to_onnx"):
        model.to_sklearn()


OWN_SETTINGS = [
    (mlp, "dropout", 0.2),
    (mlp, "l1_ratio", 0.5),
    (mlp, "weight_decay", 0.1),
    (mlp, "max_grad_norm", 1.0),
    (mlp, "learning_rate", "cosine"),
    (mlp, "loss", "huber"),
    (mlp, "loss", quartic),
    (mlp, "scale_target", True),
    (mlp_classifier, "class_weight", {"yes": 2}),
    (sgd, "loss", quartic),
]


def fit_with(make, name, value):
    model = make(**{name: value})
    y = BINARY if is_classifier(model) else Y + 3
    return model.fit(X, y), y


@pytest.mark.parametrize("make, name, value", OWN_SETTINGS)
def test_setting_that_only_matters_in_training_is_dropped(make, name, value):
    model, y = fit_with(make, name, value)
    with pytest.warns(UserWarning, match=f"cannot represent {name}=") as caught:
        converted = model.to_sklearn()
    assert caught[0].filename == __file__
    assert_same_predictions(converted, model)
    assert stream(converted, y, 1).t_ == model.t_ + len(y)


def test_best_loss_in_other_units_does_not_end_a_warm_start():
    y = 100 * Y2
    model = mlp(scale_target=True).fit(X, y)
    with pytest.warns(UserWarning, match="scale_target"):
        converted = model.to_sklearn()
    assert_same_predictions(converted, model)
    converted.set_params(warm_start=True, n_iter_no_change=3, learning_rate_init=1e-3)
    assert converted.fit(X, y).n_iter_ == converted.max_iter


LOAD_WITHOUT_SKORT = """
import pickle, sys
from pathlib import Path
from numpy.testing import assert_allclose

for model, X, y, score in pickle.loads(Path(sys.argv[1]).read_bytes()):
    assert_allclose(model.score(X, y), score)
assert not {"skort", "onnx", "onnxruntime"} & set(sys.modules)
"""


def test_converted_models_unpickle_without_skort(tmp_path):
    models = [(skort.from_sklearn(m).fit(X, y), y) for m, y in FITS.values()]
    models += [fit_with(*setting) for setting in OWN_SETTINGS]
    models.append((mlp(init=copy.deepcopy(models[-3][0])).fit(X, Y), Y))
    with warnings.catch_warnings(action="ignore"):
        cases = [(model.to_sklearn(), X, y, model.score(X, y)) for model, y in models]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    run_script(LOAD_WITHOUT_SKORT, tmp_path / "cases")
