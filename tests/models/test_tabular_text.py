"""Columns as `read_csv` leaves them, and rows that are read alike in any batch."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from flats import fitted, flats, regressor
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, Y = flats()
_random = np.random.default_rng(0)
AMOUNTS = pd.Series(_random.integers(-50_000, 900_000, len(Y)) / 100)
DAYS = X["listed"].dt.floor("D")


def frame(values, **options):
    return pd.DataFrame({"odd": pd.Series(values, **options)})


def fit(values, **params):
    table = frame(values)
    return regressor(max_iter=1, n_estimators=1, **params).fit(table, Y[: len(table)])


def assert_read_as(values, clean):
    model, expected = fit(values), fit(clean).predict(frame(clean))
    assert np.ptp(expected) > 0
    assert_array_equal(model.predict(frame(values)), expected)
    assert_array_equal(model.predict(frame(clean)), expected)


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        " {} ".format,
        "{:.8E}".format,
        "${}".format,
        "{} %".format,
        "{} m²".format,
        "EUR {:,.2f}".format,
        lambda x: swapped(f"{x:,.2f}"),
        lambda x: swapped(f"{x}"),
        lambda x: swapped(f"{x:_.2f} €").replace("_", "\u202f").replace("-", "\u2212"),
        lambda x: f"{x:_.2f}".replace("_", "'"),
        lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
    ],
)
def test_numbers_in_any_spelling(spell):
    assert_read_as(AMOUNTS.map(spell), AMOUNTS)


@pytest.mark.parametrize(
    "format",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%m/%d/%Y",
        "%m/%d/%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%A, %B %d, %Y",
        "%Y-%m-%dT%H:%M:%S",
        "%d.%m.%Y %H:%M",
        " %m/%d/%Y %I:%M %p",
    ],
)
def test_dates_in_any_spelling(format):
    dates = X["listed"] if "%M" in format else DAYS
    text = dates.dt.strftime(format)
    assert_read_as(text.str.replace(r"\b0(?=\d/)", "", regex=True), dates)


@pytest.mark.parametrize("format", [None, "%d/%m/%Y %H:%M GMT%z"])
def test_dates_with_an_offset(format):
    dates = X["listed"].dt.tz_localize("+01:00")
    text = dates.map(lambda x: x.isoformat(), na_action="ignore")
    assert_read_as(dates.dt.strftime(format) if format else text, dates)


@pytest.mark.parametrize("format", ["%Y-%m", "%b-%y", "%B %Y", "%m/%Y"])
def test_months(format):
    assert_read_as(DAYS.dt.strftime(format), DAYS.dt.to_period("M"))


def test_large_integers_with_a_gap_are_numbers():
    numbers = (10**17 + 1024 * pd.Series(X.index, dtype="Int64")).mask(X.index == 1)
    assert_read_as(numbers, numbers.astype(float))


def test_durations_times_of_day_and_booleans():
    since = X["listed"] - DAYS
    assert_read_as(X["listed"].dt.strftime("%H:%M"), since)
    assert_read_as(X["listed"].dt.strftime("%I:%M %p"), since)
    assert_read_as((5 * since).map(str), 5 * since)
    assert_read_as(X["lift"].map({True: " TRUE", False: " false"}), X["lift"])


@pytest.mark.parametrize("word", ["?", "-", "unknown", "#DIV/0!", " ", "ukjent"])
@pytest.mark.parametrize("step", [2, len(Y)])
def test_words_among_numbers_are_missing_values(word, step):
    gaps = X.index % step == 1
    assert_read_as(AMOUNTS.map(str).mask(gaps, word), AMOUNTS.mask(gaps))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/04/2024"], "2024-02-01 if .* and 2024-01-02 if"),
        (["19.03.24", "20.03.23"], "2024-03-19 if .* and 2019-03-24 if"),
        (["19/03/2024", "3/19/2024"], "both '19/03/2024'.* and '3/19/2024'"),
        (["1,234", "987"], "1234.0 if .* and 1.234 if"),
        (["1.234 €", "987 €"], "1.234 if .* and 1234.0 if"),
        (["1,5", "2.25"], "both '2.25'.* and '1,5'"),
    ],
)
def test_two_readings_are_an_error_unless_it_is_declared_a_category(values, message):
    values = np.resize(values, 300)
    with pytest.raises(ValueError, match=f"'odd' .*{message}.*categorical_features"):
        fit(values)
    assert fit(values, categorical_features=["odd"]).columns_[0]["kind"] == "categories"


def test_numbers_in_two_units_are_an_error():
    with pytest.raises(ValueError, match=r"'odd' .*'0 lb'.* numbers or categories"):
        fit([f"{i} {'kg' if i % 3 else 'lb'}" for i in range(60)])


def test_thousands_that_read_csv_took_for_decimals():
    file = io.StringIO("price;count\n" + "1,5;1.234\n2,5;987\n" * 20)
    with pytest.raises(ValueError, match=r"'count' .* 1\.234 or 1234, since 'price'"):
        regressor().fit(pd.read_csv(file, sep=";"), Y[:40])
    regressor(max_iter=1).fit(frame(["1,5"] * len(Y)).assign(x=(Y / 7).round(3)), Y)


@pytest.mark.parametrize(
    "codes",
    [
        [f"{137 * i:05}" for i in range(40)],
        [f"{10_000 + 137 * i}" for i in range(40)],
        ["36", "38", "XL"],
        [*map(str, range(30, 60)), "S", "XL"],
        [f"{row}{seat}" for row in range(1, 11) for seat in "ABC"],
        ["1", "1,2", "2,3", "1,2,3"],
        ["1.2.3", "1.2.10", "2.0.0"],
        ["May", "June", "Monday"],
        ["a", "A", "b"],
    ],
    ids=lambda codes: codes[-1],
)
def test_codes_are_categories(codes):
    (column,) = fit(np.resize(codes, len(Y))).columns_
    assert (column["kind"], column["n_levels"]) == ("categories", len(codes))


SPELLINGS = {
    "Oslo": ["oslo ", "OSLO", "Oslo.", "\uff2f\uff53\uff4c\uff4f"],
    "Tromsø": [" TROMSØ"],
    "Bodø Å": ["Bodø A\u030a", "bodø\u00a0 å"],
    "1": ["1.0", 1.0],
    "a": [" a"],
    "A": ["A "],
    "no": ["No", "NO", False],
    None: ["", "  "],
}


def test_spellings_of_a_category_are_one_level():
    clean = np.resize(list(SPELLINGS), len(Y))
    random = np.random.default_rng(0)
    messy = [random.choice(np.array([x, *SPELLINGS[x]], object)) for x in clean]
    assert_read_as(messy, clean)
    assert_array_equal(*(fit(clean).predict(frame(x)) for x in (messy, clean)))
    assert fit(messy).columns_[0]["n_levels"] == 7


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
        {"date_format": "%d %b %Y %H:%M", "na_rep": "?"},
        {"date_format": "%m/%d/%Y %I:%M %p", "na_rep": " "},
        {},
    ],
)
def test_a_file_in_any_spelling_gives_the_clean_model(options):
    district = (
        X["district"].fillna("").mask(X.index % 3 == 1, X["district"].str.upper())
    )
    written = X.assign(district=" " + district.fillna("")).to_csv(
        index=False, **options
    )
    table = pd.read_csv(io.StringIO(written), sep=options.get("sep", ","))
    model = regressor(categorical_features=["zone"]).fit(table, Y)
    assert_array_equal(model.predict(table), fitted().predict(X))


def test_columns_say_how_they_were_read():
    table = X[["district"]].assign(
        price=AMOUNTS.map("${:,.2f}".format).mask(X.index == 3, "ask"),
        day=DAYS.dt.strftime("%d.%m.%Y"),
        seen=X["listed"].dt.tz_localize("Asia/Tokyo"),
        key=[f"flat {i}" for i in X.index],
        one=1,
        empty=None,
    )
    columns = pd.DataFrame(regressor(max_iter=1).fit(table, Y).columns_)
    assert {
        k: x.dropna().to_dict() for k, x in columns.set_index("name").iterrows()
    } == {
        "district": {"kind": "categories", "n_levels": 3},
        "price": {"kind": "numbers", "format": "1,234.5 $", "missing_words": ["ask"]},
        "day": {"kind": "dates", "format": "dd-mm-yyyy"},
        "seen": {"kind": "dates", "time_zone": "Asia/Tokyo"},
        "key": {"kind": "ignored", "reason": "identifier"},
        "one": {"kind": "ignored", "reason": "constant"},
        "empty": {"kind": "ignored", "reason": "empty"},
    }
    assert not hasattr(regressor(), "columns_")


@pytest.mark.parametrize(
    ("levels", "batch"),
    [
        ([1, 2, "3+"], frame([1, None])),
        (["1", "2", "3+"], frame([1])),
        (["01234", "02345", "K1A"], frame([1234, None])),
        (["0.10", "0.20", "more"], frame([0.1], dtype="float32")),
        ([0.1, 0.2, 0.3], frame([0.1], dtype="float32")),
        (np.float32([0.1, 0.2, 0.3]), frame([0.1])),
        ([10, 20, 30], frame(["10", "other"])),
        (["yes", "no", "maybe"], frame([True])),
        ([pd.Timestamp(0), "soon", "never"], frame([pd.Timestamp(0)])),
    ],
)
def test_a_level_is_found_in_a_batch_of_any_type(levels, batch):
    table = pd.concat([frame(levels)] * 40)
    model = regressor(categorical_features=["odd"]).fit(table, [1, 5, 9] * 40)
    assert_allclose(model.predict(batch)[0], model.predict(table)[0], rtol=1e-6)
    assert model.predict(batch)[0] < 2


def test_dates_with_a_few_zeros():
    dates = X["listed"].astype(object).mask(X.index % 50 == 0, 0)
    assert_read_as(dates, X["listed"].mask(X.index % 50 == 0))
    model, table = fit(dates), frame(dates)
    for rows in (table[:1], table[1:2], frame([0])):
        assert_allclose(model.predict(rows), model.predict(table)[rows.index], 1e-6)


def test_a_batch_is_read_in_the_format_of_fit():
    model = fit(DAYS.dt.strftime("%m/%d/%Y"))
    expected = model.predict(frame([pd.Timestamp("2022-01-02")]))
    assert_array_equal(model.predict(frame(["01/02/2022"])), expected)
    model = fit(swapped(f"{x:,.2f}") for x in AMOUNTS)
    assert_array_equal(model.predict(frame(["1.234"])), model.predict(frame([1234])))


@pytest.mark.parametrize(
    ("in_fit", "given", "message"),
    [
        (AMOUNTS, ["1.5", "2.5", "1.2.3"], r"holds '1\.2\.3', but it held numbers"),
        (AMOUNTS, ["1,5"], "holds '1,5', but it held numbers"),
        (AMOUNTS.map("${}".format), ["€12"], "holds '€12'"),
        (AMOUNTS, DAYS, "holds dates, but it held numbers"),
        (DAYS, ["01/02/2022"], "holds '01/02/2022', but it held dates"),
        (DAYS.dt.strftime("%m/%d/%Y"), ["19/03/2022"], "read as mm-dd-yyyy"),
        (["2022-01-02", "soon"] * 9, DAYS, "holds dates, but it held categories"),
        (DAYS, [1.7e9], "holds numbers, but it held dates"),
        (X["listed"] - DAYS, [3600], "holds numbers, but it held durations"),
        (DAYS, DAYS.dt.tz_localize("UTC"), "with a time zone, but .* without"),
        (DAYS.dt.tz_localize("UTC"), DAYS, "without a time zone, but .* in UTC"),
        (DAYS, ["2022-01-02T03:04Z", "2022-01-02"], "and dates without one"),
    ],
)
def test_what_cannot_be_read_as_in_fit_is_named(in_fit, given, message):
    with pytest.raises(ValueError, match=f"Column 'odd' .*{message}"):
        fit(in_fit).predict(frame(given))


def test_validation_rows_are_read_as_the_training_rows():
    with pytest.raises(ValueError, match="In X_val: Column 'area'"):
        regressor().fit(X, Y, X_val=X.assign(area="1,5"), y_val=Y)


def offset(hours, *name):
    return datetime.timezone(datetime.timedelta(hours=hours), *name)


@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize(
    "zones",
    [
        [tz.tzoffset(None, 7200)],
        [tz.tzutc()],
        [tz.tzlocal()],
        [tz.gettz("Europe/Oslo")],
        [offset(1), offset(2)],
        [offset(2, "CEST")],
        [offset(9)],
    ],
    ids=str,
)
def test_the_same_instants_give_the_same_answers(zones, dtype):
    utc = X["listed"].dropna().dt.tz_localize("UTC").reset_index(drop=True)
    local = [x.tz_convert(zones[i % len(zones)]) for i, x in enumerate(utc)]
    model = fit(local := pd.Series(local, dtype=dtype))
    expected, tokyo = model.predict(frame(local)), utc.dt.tz_convert("Asia/Tokyo")
    assert np.ptp(expected) > 0
    arrow = pa.table({"odd": pa.array(utc).cast(pa.timestamp("us", "+09:00"))})
    for table in (frame(utc), pl.from_pandas(frame(tokyo)), arrow):
        assert_array_equal(model.predict(table), expected)


def test_summer_time_follows_the_clock():
    clock = X["listed"].dt.floor("D") + pd.Timedelta(hours=4) * (X.index % 4 + 1)
    zoned = clock.dt.tz_localize("Europe/Oslo")
    assert_array_equal(
        fit(zoned).predict(frame(zoned)), fit(clock).predict(frame(clock))
    )


def test_polars_frames_that_numpy_cannot_read():
    table = pl.from_pandas(X[["rooms", "area"]])
    model = regressor(max_iter=1).fit(table, Y)
    wide = table.cast({"rooms": pl.Int128})
    assert_array_equal(model.predict(wide), model.predict(table))
    with pytest.raises(TypeError, match=r"LazyFrame.*collect"):
        model.predict(table.lazy())
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["area", "rooms"]])
