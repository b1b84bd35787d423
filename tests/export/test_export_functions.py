"""Exports of users' functions, which are traced."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from export_helpers import X_NEW, X, Y, assert_exports, run, sgd
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import skort
from skort._export.converters.ufuncs import FORMULAS
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, placeholder

SIZES = [1e-12, 0.001, 0.3, 0.5, 1, 1.5, 2.5, 8, 24, 1000, 1e6]
VALUES = np.array([np.nan, 0, *SIZES, *np.negative(SIZES)])


def fit(function, data=X, **params):
    return make_pipeline(FunctionTransformer(function, **params), sgd()).fit(data, Y)


@pytest.mark.parametrize("ufunc", FORMULAS, ids=lambda ufunc: ufunc.__name__)
def test_formula_equals_numpy(ufunc):
    arrays = [x.ravel() for x in np.meshgrid(*ufunc.nin * [VALUES])]
    is_logical = "d" not in "".join(ufunc.types)
    with np.errstate(all="ignore"):
        expected = ufunc(*(x != 0 if is_logical else x for x in arrays))
    inputs = [placeholder(name, float, (ROWS,)) for name in "ab"[: ufunc.nin]]
    model = to_model(inputs, {"y": FORMULAS[ufunc](*inputs)})
    assert_allclose(run(model, dict(zip("ab", arrays)))["y"], expected, rtol=1e-12)


def rescale_in_place(x):
    x = x.copy()
    x[:, 0] *= 2
    x[:, 1:] = x[:, 1:] - x[:, :1]
    return x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.c_[0.5, 1, 2, 3] * x / [1, 2, 3, 4] - abs(x) ** 0.5,
        lambda x: np.where(
            (x > 0.1) & ~(x > 1), x // 0.25, np.clip(x, -1, [0, 1, 2, 3])
        ),
        lambda x: np.column_stack(
            [x[:, 0] * x[:, -1], np.round(x[:, 1], 1), x[:, 2] > 0]
        ),
        lambda x: np.hstack([x[:, [2, 0]], x[:, 1].reshape(-1, 1), x[:, 3, None]]),
        lambda x: (3 * x).astype(int) % 2 + x.clip(max=0),
        rescale_in_place,
    ],
)
def test_function_of_an_array(function, dtype):
    model = fit(function, X.astype(dtype))
    assert_exports(model, X[:1].astype(dtype), X_NEW.astype(dtype))


def add_ratio(frame):
    frame = frame.copy()
    frame["ratio"] = frame["a"] / (1 + frame["b"] ** 2)
    return frame[["ratio", "a"]].clip(lower=0)


@pytest.mark.parametrize(
    "library, function",
    [
        (pd, add_ratio),
        (pd, lambda frame: np.exp(-abs(frame.iloc[:, :2]))),
        (pd, lambda frame: (frame["yes"] + (frame["a"] > 0) & ~frame["no"]).to_frame()),
        (pl, lambda frame: (frame["a"] * frame["b"]).to_frame().to_numpy()),
    ],
)
def test_function_of_a_frame(library, function):
    columns = {"a": X[:, 0], "b": X[:, 1], "yes": X[:, 2] > 0, "no": X[:, 3] > 0}
    data = library.DataFrame({**columns, "unused": len(X) * ["text"]})
    assert_exports(fit(function, data), data[:1], data)


def test_function_of_one_integer_column_with_keywords():
    def on_a_circle(hour, period):
        angle = hour * 2 * np.pi / period
        return np.column_stack([np.sin(angle), np.cos(angle)])

    data = pd.DataFrame({"hour": np.arange(len(Y)) % 24})
    step = FunctionTransformer(on_a_circle, kw_args={"period": 24})
    model = make_pipeline(make_column_transformer((step, "hour")), sgd()).fit(data, Y)
    assert_exports(model, data[:1], data)


def test_order_of_magnitude_of_a_power_of_ten():
    data = 10.0 ** (np.arange(len(Y)) % 16)[:, None]
    digits = FunctionTransformer(lambda x: np.floor(np.log10(x)))
    model = make_pipeline(digits, OneHotEncoder(), sgd()).fit(data, Y)
    assert_exports(model, data[:1], data)


def test_function_of_the_target():
    model = TransformedTargetRegressor(
        sgd(), func=lambda y: np.arcsinh(y / 2), inverse_func=lambda y: 2 * np.sinh(y)
    )
    assert_exports(model.fit(X, Y), X[:1], X_NEW)


@pytest.mark.parametrize(
    "function, cause",
    [
        (lambda x: x - x.mean(axis=0), r"it uses \.mean"),
        (lambda x: x - x[0], "it selects rows"),
        (lambda x: x[::-1], "it selects rows"),
        (lambda x: np.cumsum(x, axis=0), "it calls cumsum"),
        (lambda x: np.maximum.accumulate(x), r"it calls maximum\.accumulate"),
        (lambda x: np.asarray(x) + 1, "it converts its input to an array"),
        (lambda x: x.ravel()[::-1].reshape(-1, 4), "it rearranges the rows"),
    ],
)
def test_refusal(function, cause):
    message = rf"'functiontransformer' .* has no ONNX form \({cause}\)\. Write it with"
    with pytest.raises(ValueError, match=message):
        skort.to_onnx(fit(function), X[:1])
