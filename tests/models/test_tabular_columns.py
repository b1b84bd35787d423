"""Columns as users hold them."""

import datetime
import pickle

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from flats import classifier, fitted, flats, regressor, times
from numpy.testing import assert_allclose, assert_array_equal

from skort._models.tabular.columns import RawTable, read_column

X, Y = flats()
TIMES = times()
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def encoded(model, X):
    table = model._encoder.rows_of(model._checked_X(X))
    return model._encoder(table, np.arange(len(X)))


def test_encoding_follows_its_formulas():
    x = np.random.default_rng(0).exponential(size=121)
    x[0] = np.nan
    frame = pd.DataFrame({"x": x, "kind": ["a", "b", "a"] * 40 + ["rare"]})
    present = x[1:]
    edges = np.quantile(present, np.arange(13) / 12, method="lower")
    filled = np.nan_to_num(x, nan=edges[6])
    z = (filled - present.mean()) / present.std()
    expected = np.column_stack(
        [
            np.isnan(x),
            z / np.sqrt(1 + (z / 3) ** 2),
            *(np.interp(filled, edges[i : i + 2], [0, 0.4]) for i in range(12)),
            *(0.5 * (frame["kind"] == level) for level in "ab"),
        ]
    )
    model = regressor(max_iter=1).fit(frame, filled)
    assert_allclose(encoded(model, frame), expected - expected.mean(0), atol=1e-6)


def as_objects(X):
    return X.astype(dict.fromkeys(X.columns.drop("zone"), object))


FORMS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": as_objects,
    "categorical": lambda X: X.astype({"district": "category", "street": "category"}),
    "other unit": lambda X: X.astype({"listed": "datetime64[ns]"}),
    "time zone": lambda X: X.assign(listed=X["listed"].dt.tz_localize("Asia/Tokyo")),
    "shuffled index": lambda X: X.set_index(X.index[::-1]),
    "polars": lambda X: pl.from_pandas(X.astype({"zone": int})),
    "array": lambda X: X.to_numpy(),
    "list": lambda X: X.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_model(form):
    other = FORMS[form](X)
    model = regressor(categorical_features=[5]).fit(other, Y)
    assert_array_equal(model.predict(other), fitted().predict(X))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "-05:30", "UTC"])
@pytest.mark.parametrize("in_fit", [pd.DataFrame, as_objects])
def test_a_time_is_read_in_the_zone_of_fit(zone, in_fit):
    here = X.assign(listed=X["listed"].dt.tz_localize(zone))
    there = here.assign(listed=here["listed"].dt.tz_convert("Europe/Paris"))
    model = regressor().fit(in_fit(here), Y)
    for frame in (there, as_objects(there)):
        assert_array_equal(model.predict(frame), fitted().predict(X))


@pytest.mark.parametrize("form", TIMES)
def test_times_in_any_form(form):
    given, plain = TIMES[form]
    model = regressor(categorical_features=None, max_iter=1)
    expected = model.fit(plain, Y).predict(plain)
    assert_array_equal(model.fit(given, Y).predict(given), expected)


def test_a_row_of_a_mixed_column_is_read_as_among_the_others():
    frame = pd.DataFrame({"rooms": [1, 2, "5+", None] * 25})
    model = regressor().fit(frame, [1, 2, 5, 0] * 25)
    assert_allclose(model.predict(frame[:2]), model.predict(frame)[:2], rtol=1e-6)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_missing_label_is_named(dtype):
    with pytest.raises(ValueError, match="y contains NaN or None"):
        classifier().fit(X, X["district"].astype(dtype))


def test_a_target_of_text_is_named():
    with pytest.raises(ValueError, match=r"y must hold numbers.*'1,913'"):
        regressor().fit(X, pd.Series(["1,913"] * len(X)))


@pytest.mark.parametrize("part", ["hour", "day_of_week", "month", "year"])
def test_a_date_gives_its_trend_and_its_place_in_each_period(part):
    hours = np.random.default_rng(0).integers(0, 40_000, 1500)
    dates = pd.Timestamp("2015-01-01") + pd.to_timedelta(hours, "h")
    frame, y = pd.DataFrame({"when": dates}), getattr(dates, part).to_numpy()
    model = regressor().fit(frame[:1000], y[:1000])
    assert model.score(frame[1000:], y[1000:]) > 0.85


def test_dates_without_times():
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(i) for i in range(59)] + [
        None
    ]
    frames = [pd.DataFrame({"day": days}), pl.DataFrame({"day": days})]
    frames.append(frames[0].astype("datetime64[s]"))
    first, *others = (regressor().fit(x, np.arange(60)).predict(x) for x in frames)
    assert_array_equal(others, [first, first])


def test_unseen_missing_and_extreme_values_stay_in_the_targets_range():
    rows = X[:5].assign(
        area=[1e300, -1e300, np.inf, -np.inf, 1e-320],
        rooms=np.nan,
        district="nowhere",
        street=None,
        zone=7,
        listed=np.array(["1066", "3000", "NaT", "1970", "2021"], "datetime64[s]"),
    )
    predicted = fitted().predict(rows)
    assert ((Y.min() <= predicted) & (predicted <= Y.max())).all()
    assert predicted[0] > predicted[1] + 500


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_units_of_a_column_do_not_matter(scale):
    scaled = X.assign(area=X["area"] * scale)
    assert_allclose(regressor().fit(scaled, Y).predict(scaled), fitted().predict(X))


def test_constant_and_empty_columns_are_ignored():
    wider = X.assign(one=1.0, word="same", empty=None, nan=np.nan)
    changed = wider.assign(one="text", word=3, empty="x", nan=1e9)
    assert_array_equal(regressor().fit(wider, Y).predict(changed), fitted().predict(X))


def test_with_no_useful_column_it_predicts_the_mean():
    predicted = (
        regressor(loss="squared_error").fit(np.ones((len(Y), 2)), Y).predict([[0, 5]])
    )
    assert abs(predicted[0] - Y.mean()) < 0.1 * Y.std()


def test_many_levels_make_few_columns_and_are_still_learnt():
    random = np.random.default_rng(0)
    level = random.integers(0, 1200, 14_000)
    y = random.normal(size=1200)[level] + random.normal(0, 0.3, len(level))
    frame = pd.DataFrame({"shop": [f"shop {i}" for i in level]})
    model = regressor(max_iter=2).fit(frame[:12_000], y[:12_000])
    assert len(model.weights_[0]["scale"]) < 100
    assert model.score(frame[12_000:], y[12_000:]) > 0.7
    assert len(pickle.dumps(model)) < 100_000


def test_a_row_s_own_target_does_not_leak_into_its_encoding():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": [f"shop {i // 5}" for i in range(2000)]})
    model = regressor(loss="squared_error").fit(frame, random.normal(size=2000))
    assert model.loss_curve_[-1] > 0.45  # half the variance, if nothing is known


@pytest.mark.parametrize(
    "features", [["zone"], [5], np.arange(7) == 5, pd.Index(["zone"])]
)
def test_categorical_features(features):
    plain = X.astype({"zone": int})
    model = regressor(categorical_features=features).fit(plain, Y)
    assert_array_equal(model.predict(plain), fitted().predict(X))


def test_without_categorical_features_numbers_are_numbers():
    plain = X.astype({"zone": int})
    found = regressor(categorical_features=None).fit(X, Y).predict(X)
    assert_array_equal(found, regressor().fit(plain, Y).predict(plain))


@pytest.mark.parametrize("features", [["colour"], [7], [-1], [True], [0.5]])
def test_bad_categorical_features(features):
    with pytest.raises(ValueError, match="categorical_features"):
        regressor(categorical_features=features).fit(X, Y)


def test_reordered_columns_and_entries_that_are_lists():
    with pytest.raises(ValueError, match="same order"):
        fitted().predict(X[X.columns[::-1]])
    with pytest.raises(TypeError, match="'tags'"):
        regressor().fit(X.assign(tags=[["a"]] * len(X)), Y)


def test_pandas_columns_are_read_as_through_narwhals():
    days = pd.Series(pd.date_range("2020", periods=3)).where([True, False, True])
    frame = pd.DataFrame(
        {
            "floats": [0.5, np.nan, 2],
            "integers": [1, 2, 2**60],
            "booleans": [True, False, True],
            "text": ["a", None, "b"],
            "strings": pd.array(["a", None, "b"], "string"),
            "objects": pd.Series(["a", 1, None], dtype=object),
            "words": pd.Categorical(["a", None, "b"]),
            "codes": pd.Categorical([1, None, 2**60]),
            "nullable": pd.array([1, None, 3], "Int64"),
            "dates": days,
            "zoned": days.dt.tz_localize("Europe/Paris"),
            "dated categories": days.astype("category"),
            "durations": days - days[0],
        }
    )
    for rows in frame, frame[1:2], frame[2:]:
        for k, series in enumerate(nw.from_native(rows).iter_columns()):
            found, expected = RawTable(rows).column(k), read_column(series.name, series)
            np.testing.assert_equal(tuple(found), tuple(expected), series.name)
