"""Thresholds after a step that rounds, and answers that float32 is too coarse for."""

from itertools import product

import numpy as np
import onnx.parser
import pandas as pd
import pytest
from export_helpers import X, Y, assert_exports, plain_table, sgd
from plain_serving import serve
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PowerTransformer,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from sweeps import sweep

import skort
from skort._runtime import plain_session

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.usefixtures("one_thread"),
]

RNG = np.random.default_rng(0)
#: Counts, ages, and prices with more distinct values than boosting has bins.
WHOLE = np.c_[
    RNG.poisson(4, 5000), RNG.integers(18, 90, 5000), RNG.lognormal(6, 1, 5000) // 1
]
TRAIN, NEW = WHOLE[:2000], WHOLE[2000:]
NOISE = RNG.normal(size=len(TRAIN))
ROUNDED = FunctionTransformer(np.round, kw_args={"decimals": 8})

STEPS = {
    "power": PowerTransformer,
    "normal quantiles": lambda: QuantileTransformer(output_distribution="normal"),
    "splines": SplineTransformer,
    "log1p": lambda: FunctionTransformer(np.log1p),
}
DECIDERS = {
    "histogram boosting": lambda: [HistGradientBoostingRegressor(max_iter=20)],
    "boosting": lambda: [GradientBoostingRegressor(n_estimators=10, max_depth=6)],
    "quantile bins": lambda: [KBinsDiscretizer(30), sgd()],
    "uniform bins": lambda: [KBinsDiscretizer(8, strategy="uniform"), sgd()],
}


def fit(data, *steps):
    return make_pipeline(*steps).fit(data, np.resize(NOISE, len(data)))


@pytest.mark.parametrize(
    "name, decider, dtype", sweep(product(STEPS, DECIDERS, [np.float32, np.float64]), 3)
)
def test_whole_numbers_are_decided_as_the_model_does(name, decider, dtype):
    model = fit(TRAIN.astype(dtype), STEPS[name](), *DECIDERS[decider]())
    assert_exports(model, TRAIN[:5].astype(dtype), WHOLE.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_training_values_that_are_thresholds_after_several_steps(dtype):
    data = RNG.lognormal(size=(1500, 2)).astype(dtype)
    data[::5, 0] = np.nan
    steps = SimpleImputer(strategy="median"), PowerTransformer(), SplineTransformer()
    model = fit(data, *steps, HistGradientBoostingRegressor(max_iter=20))
    assert_exports(model, data[1:2], data)


def test_weighted_branch_after_an_encoder():
    data = pd.DataFrame({"town": TRAIN[:, 1].astype(str), "price": TRAIN[:, 2]})
    columns = make_column_transformer(
        (make_pipeline(TargetEncoder(), PowerTransformer()), ["town"]),
        (PowerTransformer("box-cox"), ["price"]),
    ).set_params(transformer_weights={"powertransformer": 0.3})
    model = fit(data, columns, HistGradientBoostingRegressor(max_iter=20))
    assert_exports(model, data[:2], data)


def on_a_circle(hour):
    return np.hstack([np.sin(hour * np.pi / 12), np.cos(hour * np.pi / 12)])


@pytest.mark.parametrize("last", [HistGradientBoostingRegressor, DecisionTreeRegressor])
def test_hours_whose_sines_differ_only_by_rounding(last):
    hours = np.arange(2000.0)[:, None] % 24
    assert_exports(
        fit(hours, FunctionTransformer(on_a_circle), last()), hours[:1], hours
    )


def test_periodic_column_far_from_X_fails_where_rounding_would_decide():
    hours = np.arange(2000.0)[:, None]
    steps = FunctionTransformer(on_a_circle), HistGradientBoostingRegressor(max_iter=9)
    exported = skort.to_onnx(fit(hours, *steps), hours[:1])
    with pytest.raises(Exception, match="clear_of_thresholds/x0"):
        serve(exported.SerializeToString(), plain_table(hours))
    with pytest.raises(ValueError, match=r"FunctionTransformer\(np.round"):
        skort.to_onnx(fit(hours, *steps), hours)
    assert_exports(fit(hours, steps[0], ROUNDED, steps[1]), hours[:1], hours)


def test_mixed_columns_of_continuous_values_export():
    data = RNG.normal(size=(3000, 4))
    model = fit(data[:1500], PCA(), HistGradientBoostingRegressor(max_iter=20))
    assert_exports(model, data[:1], data)


def test_mixed_whole_numbers_are_refused_until_they_are_rounded():
    def model(*between):
        ratio = FunctionTransformer(lambda x: np.log(x[:, :1]) - np.log(x[:, 1:]))
        return fit(data, ratio, *between, HistGradientBoostingRegressor(max_iter=20))

    data = RNG.integers(1, 15, (2000, 2)).astype(float)
    with pytest.raises(
        ValueError, match=r"Regressor\) .* FunctionTransformer\(np.round"
    ):
        skort.to_onnx(model(), data[:1])
    assert_exports(model(ROUNDED), data[:1], data)


def test_columns_mixed_in_float32_are_refused_until_the_model_is_float64():
    def model(data):
        return fit(data, PCA(), DecisionTreeRegressor())

    message = r"'pca' \(PCA\), whose export mixes columns in float32.* float64 data"
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(model(TRAIN.astype(np.float32)), TRAIN[:1].astype(np.float32))
    assert_exports(model(TRAIN), TRAIN[:1], NEW)


@pytest.mark.parametrize(
    "data, message",
    [
        (X[:, :2].round(1), "repeated or evenly spaced"),
        (np.c_[np.arange(len(X)), X[:, 0]], "'x0' has repeated or evenly spaced"),
        (X.astype(np.float32), "in float32"),
    ],
)
def test_neighbours_that_can_tie_are_refused(data, message):
    with pytest.raises(
        ValueError, match=rf"\(KNNImputer\): .*{message}.* SimpleImputer"
    ):
        skort.to_onnx(fit(data, KNNImputer(), sgd()), data[:1])
    assert_exports(fit(data, SimpleImputer(), sgd()), data[:1], data)


def test_row_halfway_between_two_neighbours_fails_the_run():
    exported = skort.to_onnx(fit(X[:, :2], KNNImputer(n_neighbors=1), sgd()), X[:1, :2])
    halfway = np.sort(X[:, 0])[40:42].mean()
    with pytest.raises(Exception, match="distinct_neighbours/x1"):
        serve(exported.SerializeToString(), {0: [halfway], 1: [None]})


@pytest.mark.parametrize("n_rows", [1, 5, len(X)])
@pytest.mark.parametrize(
    "model", [SVR(C=100), AdaBoostRegressor(random_state=0)], ids=str
)
def test_answers_that_float32_would_merge_are_refused(model, n_rows):
    y = 1.7e9 + 60 * X[:, 0]
    with pytest.raises(ValueError, match=r"differently.* TransformedTargetRegressor"):
        skort.to_onnx(model.fit(X, y), X[:n_rows])
    scaled = TransformedTargetRegressor(model, transformer=StandardScaler()).fit(X, y)
    exported = skort.to_onnx(scaled, X[:n_rows]).SerializeToString()
    answers = serve(exported, plain_table(X))["variable"][:, 0]
    assert np.abs(answers - scaled.predict(X)).max() < 1e-4 * np.ptp(y)


@pytest.fixture(scope="module")
def silu():
    network = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        network (double[N, 4] X) => (double[N, 1] y) <double[4, 1] w = {1, 2, 3, 4}> {
            z = MatMul(X, w)
            gate = Sigmoid(z)
            y = Mul(z, gate)
        }""")
    return skort.ORTGraphRegressor(network, max_iter=1).fit(X, Y)


def test_float64_silu_loads_on_a_plain_server(silu):
    exported = assert_exports(silu, X)
    assert "Sigmoid" not in {node.op_type for node in exported.graph.node}


def test_check_does_not_retry_a_model_that_fails_to_load(silu, monkeypatch):
    real = plain_session.ort.InferenceSession

    def older_runtime(model, options, *arguments, **settings):
        fuses = options.graph_optimization_level.name == "ORT_ENABLE_ALL"
        if fuses and b"Slice" in model:
            raise RuntimeError("Failed to find kernel for com.microsoft.QuickGelu")
        return real(model, options, *arguments, **settings)

    monkeypatch.setattr(plain_session.ort, "InferenceSession", older_runtime)
    with pytest.raises(ValueError, match=r"fails on X.*QuickGelu"):
        skort.to_onnx(silu, X)
