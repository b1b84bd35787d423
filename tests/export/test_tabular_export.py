"""Exports are fed by hand here, as a server would feed them."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from flats import classifier, fitted, flats, regressor, times
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor

import skort

X, Y = flats()
TIMES = times()
NEW = flats(60, seed=1)[0].astype({"zone": float, "rooms": float})
NEW.loc[:9, ["district", "street", "zone"]] = "nowhere", "Straße", 2**30 + 3
NEW.loc[10:19, ["area", "rooms", "zone", "district", "street", "listed"]] = None
NEW.loc[20:21, "area"] = 1e300, -np.inf
NEW.loc[22, "listed"] = pd.Timestamp("1950-05-05 05:05")


def described(exported):
    return json.loads({x.key: x.value for x in exported.metadata_props}["inputs"])


def served(exported, frame):
    feeds = {}
    for entry in described(exported):
        column = frame[entry["columns"]]
        if entry["dtype"] == "str":
            column = column.fillna(entry["missing"])
        elif entry.get("unit") == "seconds":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
        feeds[entry["name"]] = column.to_numpy(entry["dtype"].replace("str", "O"))
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, feeds)


@pytest.mark.parametrize(
    "model",
    [
        regressor(),
        regressor(loss="gamma"),
        regressor(loss="quantile", quantile=[0.2, 0.8]),
        TransformedTargetRegressor(regressor(), func=np.log, inverse_func=np.exp),
    ],
)
def test_a_regressor_is_served_from_raw_columns(model):
    exported = skort.to_onnx(model.fit(X, Y), X[:30])
    expected = model.predict(NEW).reshape(len(NEW), -1)
    assert_allclose(served(exported, NEW)[0], expected, rtol=1e-5)
    assert served(exported, NEW[:0])[0].shape == (0, expected.shape[1])


@pytest.mark.parametrize("edges", [[1200], [900, 1700]])
def test_a_classifier_is_served_from_raw_columns(edges):
    model = classifier().fit(X, np.array(["a", "b", "ç"])[np.digitize(Y, edges)])
    exported = skort.to_onnx(model, X[:30])
    labels, probabilities = served(exported, NEW)
    assert_array_equal(labels, model.predict(NEW))
    assert_allclose(probabilities, model.predict_proba(NEW), atol=1e-5)
    assert len(served(exported, NEW[:0])[0]) == 0


@pytest.mark.parametrize("names", [["district"], ["zone"], ["listed"]])
def test_one_kind_of_column_alone(names):
    model = regressor().fit(X[names], Y)
    (found,) = served(skort.to_onnx(model, X[names]), NEW)
    assert_allclose(found[:, 0], model.predict(NEW[names]), rtol=1e-5)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_date_with_a_time_zone_is_fed_by_its_own_clock(library):
    zoned = X.astype({"zone": int})
    zoned = library(zoned.assign(listed=X["listed"].dt.tz_localize("Asia/Tokyo")))
    model = regressor(categorical_features=["zone"]).fit(zoned, Y)
    exported = skort.to_onnx(model, zoned)
    assert_allclose(served(exported, NEW)[0][:, 0], fitted().predict(NEW), rtol=1e-5)
    assert described(exported)[-1]["time_zone"] == "Asia/Tokyo"
    elsewhere = library(X.assign(listed=X["listed"].dt.tz_localize("UTC")))
    with pytest.raises(ValueError, match=r"'listed' .* UTC.* Convert it to Asia/Tokyo"):
        skort.to_onnx(model, elsewhere)


@pytest.mark.parametrize("form", TIMES)
def test_times_in_any_form_are_fed_as_seconds(form):
    given, plain = TIMES[form]
    model = regressor(categorical_features=None, max_iter=1).fit(given, Y)
    exported = skort.to_onnx(model, given)
    (entry,), values = described(exported), plain.to_numpy()
    assert entry["unit"] == "seconds"
    seconds = (values - np.zeros_like(values)) / np.timedelta64(1, "s")
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    (found,) = session.run(None, {entry["name"]: seconds})
    assert_allclose(found[:, 0], model.predict(given), rtol=1e-5)


def test_polars_decimals_are_fed_as_floats():
    frame = pl.from_pandas(X[["area"]]).cast(pl.Decimal(5, 1))
    model = regressor().fit(frame, Y)
    (found,) = served(skort.to_onnx(model, frame[:2]), X)
    assert_allclose(found[:, 0], model.predict(frame), rtol=1e-5)


def test_numbers_feed_one_matrix():
    columns = ["area", "rooms", "zone"]
    matrix, new = X[columns].to_numpy(float), NEW[columns].to_numpy(float)
    matrix[::7, 2] = np.nan
    model = regressor(categorical_features=[2]).fit(matrix, Y)
    for exported in (model.to_onnx(), skort.to_onnx(model, matrix)):
        session = onnxruntime.InferenceSession(exported.SerializeToString())
        assert_allclose(
            session.run(None, {"X": new})[0][:, 0], model.predict(new), 1e-5
        )


def test_what_cannot_be_exported_says_why():
    with pytest.raises(ValueError, match=r"reads text.*skort.to_onnx"):
        fitted().to_onnx()
    with pytest.raises(ValueError, match="'street' held text in fit"):
        skort.to_onnx(fitted(), X.assign(street=np.nan))
    model = regressor().fit(X.replace({"district": {"centre": "nan"}}), Y)
    with pytest.raises(ValueError, match="the text 'nan'"):
        skort.to_onnx(model, X)
