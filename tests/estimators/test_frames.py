"""Frames of pandas, polars and Arrow give an array's model, or a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import REGRESSORS, answers, assert_same, data, every, make, weights

DAYS = np.arange(45).astype("datetime64[D]").astype("datetime64[s]")
DURATIONS = np.arange(45).astype("timedelta64[s]")
FRAMES = pd.DataFrame, pl.DataFrame, pa.table


def columns_of(X):
    return dict(zip("abcd", X.T.copy()))


@every
@pytest.mark.parametrize("frame", FRAMES)
def test_swapped_columns_are_refused(name, frame):
    X, y = data(name)
    columns = columns_of(X)
    model = make(name).fit(frame(columns), y)
    assert list(model.feature_names_in_) == list("abcd")
    assert_same(answers(model, frame(columns)), answers(make(name).fit(X, y), X))
    swapped = frame({k: columns[k] for k in "bacd"})
    for call in (model.predict, lambda X: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match="must be in the same order"):
            call(swapped)


@every
def test_a_lazy_frame_is_refused_with_the_remedy(name):
    X, y = data(name)
    frame = pl.DataFrame(columns_of(X))
    model = make(name).fit(frame, y)
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(TypeError, match=r"Pass X\.collect\(\)"):
            call(frame.lazy())
    with pytest.raises(TypeError, match=r"Pass y\.collect\(\)"):
        model.fit(frame, pl.LazyFrame({"y": y}))


@every
def test_integers_of_128_bits(name):
    X, y = data(name)
    y, weight = y.round().astype(int), np.arange(45) % 3 + 1
    frame = pl.DataFrame(columns_of(X)).cast(pl.Int128)
    wide = [pl.Series(x, dtype=pl.Int128) for x in (y, weight)]
    model = make(name).fit(frame, wide[0], sample_weight=wide[1])
    expected = make(name).fit(X, y, sample_weight=weight)
    assert_same(weights(model), weights(expected))
    X[:, 0] = 2.0**70
    frame = frame.with_columns(a=pl.Series([2**70] * 45, dtype=pl.Int128))
    assert_same(answers(model, frame), answers(expected, X))


TIMES = {
    "arrow dates": (pa.table, pa.array(DAYS).cast(pa.date32())),
    "arrow instants": (pa.table, pa.array(DAYS, pa.timestamp("s", "UTC"))),
    "arrow durations": (pa.table, pa.array(DURATIONS)),
    "arrow dictionary": (pa.table, pa.array(DAYS).dictionary_encode()),
    "arrow batch": (pa.record_batch, pa.array(DAYS)),
    "categorical dates": (pd.DataFrame, pd.Categorical(DAYS)),
    "categorical durations": (pd.DataFrame, pd.Categorical(DURATIONS)),
    "zoned dates": (pd.DataFrame, pd.Series(DAYS).dt.tz_localize("UTC")),
    "periods": (pd.DataFrame, pd.Series(DAYS).dt.to_period("D")),
    "objects": (pd.DataFrame, pd.Series(list(DURATIONS), dtype=object)),
    "arrow in pandas": (pd.DataFrame, pd.Series(DAYS, dtype="timestamp[s][pyarrow]")),
    "polars times": (pl.DataFrame, pl.Series(np.arange(45)).cast(pl.Time)),
}


@every
@pytest.mark.parametrize("kind", TIMES)
def test_times_in_any_container_are_refused(name, kind):
    (X, y), (frame, times) = data(name), TIMES[kind]
    with pytest.raises(ValueError, match=r"columns \['d'\], holds dates or durations"):
        make(name).fit(frame(columns_of(X) | {"d": times}), y)
    with pytest.raises(ValueError, match="sample_weight holds dates or durations"):
        make(name).fit(X, y, sample_weight=times)
    if name in REGRESSORS:
        with pytest.raises(ValueError, match="y holds dates or durations"):
            make(name).fit(X, times)
