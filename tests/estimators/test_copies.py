"""Every way to copy an estimator keeps its predictions and its training."""

import copy
import io
import pickle
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn import clone
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

import skort
from skort import ops
from skort._estimators.persistence import FORMAT

_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(60, 6)), columns=list("abcdef"))
Y = X.to_numpy() @ _rng.normal(size=6)
BINARY = np.where(Y > 0, "yes", "no")
CLASSES = np.digitize(Y, [-1, 1])
GRAPH_PATH = Path(__file__).parents[1] / "data" / "torch" / "residual_legacy.onnx"

COMMON = {"batch_size": 16, "max_iter": 2, "random_state": 0}
mlp = partial(skort.ORTMLPRegressor, hidden_layer_sizes=(5,), **COMMON)
mlp_classifier = partial(skort.ORTMLPClassifier, hidden_layer_sizes=(5,), **COMMON)
sgd = partial(skort.ORTSGDRegressor, **COMMON)
sgd_classifier = partial(skort.ORTSGDClassifier, **COMMON)


def log_cosh(y_true, raw):
    return ops.log(ops.exp(raw - y_true) + ops.exp(y_true - raw))


class Averaged:
    def init(self, weight):
        return {"mean": 0 * weight}

    def update(self, grad, state, weight, learning_rate, step):
        mean = (state["mean"] + grad) / 2
        return -learning_rate * mean, {"mean": mean}


CASES = {
    "mlp": (mlp(dropout=0.2, scale_target=True), Y),
    "mlp, generator": (mlp(random_state=np.random.RandomState(0)), Y),
    "mlp, custom": (mlp(loss=log_cosh, solver=Averaged()), Y),
    "mlp, init": (mlp(init=FrozenEstimator(mlp().fit(X, Y))), Y),
    "mlp classifier": (
        mlp_classifier(solver="sgd", learning_rate="invscaling", dtype="float32"),
        BINARY,
    ),
    "mlp, two labels": (mlp_classifier(), (X.to_numpy()[:, :2] > 0).astype(int)),
    "sgd": (sgd(average=True, penalty="elasticnet"), Y),
    "sgd classifier": (sgd_classifier(loss="log_loss", class_weight={0: 2}), CLASSES),
    "graph": (skort.ORTGraphRegressor(GRAPH_PATH.read_bytes(), **COMMON), Y),
    "graph, proto": (
        skort.ORTGraphRegressor(sgd().fit(X, Y).to_onnx(), **COMMON),
        Y,
    ),
    "graph classifier": (skort.ORTGraphClassifier(GRAPH_PATH, **COMMON), BINARY),
}


def through_joblib(model, folder, **options):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", **options)


def through_skops(model, folder):
    data = skops.io.dumps(model)
    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


COPIES = {
    "pickle": lambda model, folder: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, folder: copy.deepcopy(model),
    "joblib": through_joblib,
    "read-only memory map": partial(through_joblib, mmap_mode="r"),
    "skops": through_skops,
}


def fitted(name):
    model, y = CASES[name]
    return clone(model).fit(X, y), y


def answers(model):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("name", CASES)
def test_copy_predicts_and_trains_as_the_original(name, way, tmp_path):
    model, y = fitted(name)
    copied = COPIES[way](model, tmp_path)
    assert type(copied) is type(model)
    assert_array_equal(copied.predict(X), model.predict(X), strict=True)
    before = answers(model)
    after = answers(copied.partial_fit(X, y))
    assert not np.array_equal(after, before)
    assert_array_equal(answers(model), before)
    assert_array_equal(answers(model.partial_fit(X, y)), after, strict=True)
    assert copied.loss_curve_ == model.loss_curve_
    assert_array_equal(answers(copied.fit(X, y)), answers(model.fit(X, y)))


@pytest.mark.parametrize("name", ["mlp", "mlp classifier", "sgd", "graph"])
def test_skops_needs_to_trust_only_the_public_class(name):
    model, _ = fitted(name)
    untrusted = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    assert untrusted == [f"skort.{type(model).__name__}"]


@pytest.mark.parametrize("way", ["pickle", "skops"])
@pytest.mark.parametrize("name", CASES)
def test_copy_of_an_unfitted_estimator(name, way, tmp_path):
    model, y = CASES[name]
    copied = COPIES[way](model, tmp_path)
    with pytest.raises(NotFittedError):
        copied.predict(X)
    assert_array_equal(answers(copied.fit(X, y)), answers(fitted(name)[0]))


@pytest.mark.parametrize("name", [name for name in CASES if name != "mlp, generator"])
def test_clone_is_unfitted_and_fits_alike(name):
    model, y = fitted(name)
    new = clone(model)
    assert vars(new).keys() == new.get_params(deep=False).keys()
    assert_array_equal(answers(new.fit(X, y)), answers(model))


class Recorder(pickle.Unpickler):
    def __init__(self, model):
        super().__init__(io.BytesIO(pickle.dumps(model)))
        self.names = set()
        self.load()

    def find_class(self, module, name):
        self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("name", CASES)
def test_pickle_names_only_the_public_class_its_parameters_and_numpy(name):
    model, _ = fitted(name)
    model.predict(X)
    names = Recorder(model).names - Recorder(model.get_params()).names
    public = f"skort.{type(model).__name__}"
    assert public in Recorder(model).names
    assert [n for n in names - {public} if not n.startswith("numpy.")] == []


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("name", ["mlp", "mlp classifier", "sgd classifier", "graph"])
def test_pickle_does_not_grow_with_the_data(name, early_stopping):
    model, y = CASES[name]
    model = clone(model).set_params(early_stopping=early_stopping)
    sizes = []
    for n in (1, 20):
        data, target = np.tile(X, (n, 1)), np.tile(y, n)
        model.fit(data, target, sample_weight=np.ones(len(data))).predict(data)
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] - sizes[0] < 100  # larger counters


def test_optimizer_is_stored_in_the_shapes_of_the_weights():
    model, _ = fitted("mlp")
    slots = model.__getstate__()["_optimizer"]["slots"]
    assert [{k: x.shape for k, x in slot.items()} for slot in slots] == [
        {"m": w.shape, "v": w.shape} for w in model.coefs_ + model.intercepts_
    ]


def test_edits_to_an_unpickled_model_take_effect():
    model = pickle.loads(pickle.dumps(mlp().fit(X, Y)))
    before = model.predict(X)
    model.intercepts_[-1] += 1
    np.testing.assert_allclose(model.predict(X), before + 1)


@pytest.mark.parametrize("name", ["mlp", "sgd classifier", "graph"])
def test_newer_format_is_refused(name):
    data = pickle.dumps(fitted(name)[0])
    stamp = b"_skort_format\x94K"  # followed by the number, as one byte
    newer = data.replace(stamp + bytes([FORMAT]), stamp + b"\x63")
    with pytest.raises(ValueError, match=r"format 99 by a newer skort.*Upgrade skort"):
        pickle.loads(newer)


def local_solver():
    class Local(Averaged):
        pass

    return Local()


@pytest.mark.parametrize(
    "name, value", [("loss", lambda y, raw: (y - raw) ** 2), ("solver", local_solver())]
)
def test_local_loss_or_solver_names_the_remedy_and_still_copies(name, value):
    model = mlp(**{name: value}).fit(X, Y)
    with pytest.raises(
        (pickle.PicklingError, AttributeError), match=f"custom {name} .* module level"
    ):
        pickle.dumps(model)
    assert vars(copy.deepcopy(model)).keys() <= vars(model).keys()
    cloudpickle = pytest.importorskip("cloudpickle")  # what joblib's workers use
    for copied in (copy.deepcopy(model), pickle.loads(cloudpickle.dumps(model))):
        assert_array_equal(copied.predict(X), model.predict(X))


def test_fitted_graph_estimator_needs_no_file(tmp_path):
    path = tmp_path / "network.onnx"
    path.write_bytes(GRAPH_PATH.read_bytes())
    model = skort.ORTGraphRegressor(path, **COMMON).fit(X, Y)
    data = pickle.dumps(model)
    expected = model.partial_fit(X, Y).predict(X)
    path.unlink()
    assert_array_equal(pickle.loads(data).partial_fit(X, Y).predict(X), expected)
