"""Exports are fed by hand here, as a server would feed them."""

import datetime
import json

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import skl2onnx
from flats import classifier, fitted, flats, regressor, times
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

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
    assert described(skort.to_onnx(model, elsewhere)) == described(exported)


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
    model = regressor().fit(X.replace({"district": {"centre": "nan"}}), Y)
    with pytest.raises(ValueError, match="the text 'nan'"):
        skort.to_onnx(model, X)
    broken = X.astype({"district": object}).replace({"district": {"centre": "\ud800"}})
    with pytest.raises(ValueError, match=r"'district' .* not valid Unicode"):
        skort.to_onnx(regressor(max_iter=1).fit(broken, Y), X)


AS_TEXT = X.assign(
    area=X["area"].map("{} m²".format, na_action="ignore").str.replace(".", ","),
    listed=X["listed"].dt.strftime("%d.%m.%Y %H:%M"),
    zone=X["zone"].astype(int),
)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_parsed_columns_are_fed_as_numbers_and_seconds(library):
    table = library(AS_TEXT)
    model = regressor(categorical_features=[5]).fit(table, Y)
    exported = skort.to_onnx(model, table[:40])
    new = NEW.set_axis(range(7), axis=1) if library is np.asarray else NEW
    assert_allclose(served(exported, new)[0][:, 0], fitted().predict(NEW), rtol=1e-5)
    area, *_, listed = described(exported)
    assert (area["dtype"], area["parsed_from"]) == ("float64", "1.234,5 m2")
    assert (listed["unit"], listed["parsed_from"]) == ("seconds", "dd-mm-yyyy")


def test_parsed_columns_may_pass_through_earlier_steps_but_not_come_from_them():
    kept = make_column_transformer(("passthrough", ["listed", "area"]))
    model = make_pipeline(kept, regressor()).fit(AS_TEXT, Y)
    (found,) = served(skort.to_onnx(model, AS_TEXT), X)
    assert_allclose(found[:, 0], model.predict(AS_TEXT), rtol=1e-5)
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), regressor())
    with pytest.raises(ValueError, match="'area' comes from an earlier step"):
        skort.to_onnx(model.fit(AS_TEXT[["area"]], Y), AS_TEXT[["area"]])


@pytest.mark.parametrize("form", ["text", "polars", "objects"])
def test_dates_with_two_offsets_are_fed_by_one_clock(form):
    zones = [datetime.timezone(datetime.timedelta(hours=k)) for k in (1, 2)]
    clock = X[["listed"]].ffill()
    dates = [x.tz_localize(zones[0]) for x in clock["listed"]]
    dates = [x.tz_convert(zones[k % 3 > 0]) for k, x in enumerate(dates)]
    column = {"listed": dates if form == "objects" else list(map(str, dates))}
    table = (pl.DataFrame if form == "polars" else pd.DataFrame)(column)
    model = regressor(max_iter=1).fit(table, Y)
    exported = skort.to_onnx(model, table)
    assert described(exported)[0]["time_zone"] == "UTC+01:00"
    assert_allclose(served(exported, clock)[0][:, 0], model.predict(table), rtol=1e-5)


def test_a_level_is_served_in_any_spelling():
    levels = ["Oslo", "Tromsø Å", "a", "A", "yes", "01234", None]
    table = pd.DataFrame({"town": np.resize(levels, len(Y))})
    model = regressor().fit(table, np.resize(np.arange(7), len(Y)))
    texts = ["oslo ", "OSLO.", "tromsØa\u030a", " a", "A\u00a0", "True", "1234", " "]
    new = pd.DataFrame({"town": [*texts, "Bergen", 5000 * "x", None, *levels]})
    expected = model.predict(new)
    assert_allclose(expected[:8], [0, 0, 1, 2, 3, 4, 5, 6], atol=0.4)
    (found,) = served(skort.to_onnx(model, table), new)
    assert_allclose(found[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "column",
    [
        pd.cut(X["area"], [0, 40, 60, 80, 100, 139, 139.5, 200, 300]),
        X["district"].str.encode("utf-8"),
        X["rooms"].astype(object).mask(X["rooms"] > 2, "3+"),
        (X["rooms"] + 10**17).astype("category"),
    ],
    ids=["intervals", "bytes", "mixed", "long codes"],
)
def test_other_categories_are_fed_as_text(column):
    model = regressor().fit(table := column.to_frame(), Y)
    texts = column.astype(object).map(
        lambda x: x.decode() if isinstance(x, bytes) else str(x), na_action="ignore"
    )
    (found,) = served(skort.to_onnx(model, table), texts.to_frame())
    assert_allclose(found[:, 0], model.predict(table), rtol=1e-5)


def test_a_date_in_milliseconds_fails_the_run():
    model = regressor(max_iter=1).fit(X[["listed"]], Y)
    for exported in (model.to_onnx(), skort.to_onnx(model, X[["listed"]])):
        session = onnxruntime.InferenceSession(exported.SerializeToString())
        name = session.get_inputs()[0].name
        session.run(None, {name: [[1.7e9], [np.nan]]})
        with pytest.raises(Exception, match="seconds_since_1970/listed"):
            session.run(None, {name: [[1.7e9], [1.7e12]]})


def test_the_metadata_has_levels_ranges_and_classes():
    table = X[["area", "zone"]].assign(seen=X["listed"].dt.tz_localize("Asia/Tokyo"))
    model = classifier(max_iter=1).fit(table, np.where(Y > 1200, "dear", "cheap"))
    for key, exported in (
        ("columns", model.to_onnx()),
        ("inputs", skort.to_onnx(model, table)),
    ):
        metadata = {x.key: x.value for x in exported.metadata_props}
        area, zone, seen = json.loads(metadata[key])
        assert area["range"] == [X["area"].min(), X["area"].max()]
        assert sorted(zone["levels"]) == [10, 2**30 + 1, 2**30 + 2]
        assert (seen["kind"], seen["time_zone"]) == ("dates", "Asia/Tokyo")
        assert json.loads(metadata["classes"]) == ["cheap", "dear"]


@pytest.mark.parametrize(
    "column",
    [(X["rooms"] + 20_000_000).astype("category"), X["listed"], X["area"] + 1.7e9],
    ids=["codes", "dates", "detail"],
)
def test_float32_is_refused_where_it_would_round(column):
    model = regressor(max_iter=1).fit(column.to_frame(), Y)
    with pytest.raises(ValueError, match=f"'{column.name}' in float32.* float64"):
        model.to_onnx(dtype="float32")


def test_float32_carries_ordinary_numbers_and_levels():
    matrix = np.c_[X["area"], X["rooms"] / 10]
    model = regressor(categorical_features=[1]).fit(matrix, Y + 500 * X["rooms"])
    session = onnxruntime.InferenceSession(model.to_onnx("float32").SerializeToString())
    (found,) = session.run(None, {"X": matrix.astype(np.float32)})
    assert_allclose(found[:, 0], model.predict(matrix), rtol=1e-4)


def test_skl2onnx_takes_codes_only_in_float64():
    codes = X[["rooms"]].to_numpy(float) + 20_000_000
    model = regressor(max_iter=1, categorical_features=[0]).fit(codes, Y)
    exported = skl2onnx.to_onnx(model, codes[:1], target_opset=18)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    assert_allclose(
        session.run(None, {"X": codes})[0][:, 0], model.predict(codes), 1e-5
    )
    with pytest.raises(ValueError, match="column 0 in float32"):
        skl2onnx.to_onnx(model, codes[:1].astype(np.float32))
