"""A small table with every kind of column, and quick models of it."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl

from skort import ORTTabularClassifier, ORTTabularRegressor

QUICK = {
    "n_estimators": 2,
    "hidden_layer_sizes": (16,),
    "max_iter": 8,
    "random_state": 0,
}


def regressor(**params):
    return ORTTabularRegressor(**QUICK | params)


def classifier(**params):
    return ORTTabularClassifier(**QUICK | params)


def flats(n=400, seed=0):
    random = np.random.default_rng(seed)
    district = random.integers(0, 3, n)
    X = pd.DataFrame(
        {
            "area": random.uniform(20, 140, n).round(1),
            "rooms": random.integers(1, 6, n),
            "lift": random.random(n) < 0.5,
            "district": np.array(["centre", "île", "suburb"])[district],
            "street": [f"street {i}" for i in random.integers(0, 30, n)],
            "zone": pd.Categorical(random.choice([10, 2**30 + 1, 2**30 + 2], n)),
            "listed": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(random.integers(0, 20_000, n), "h"),
        }
    )
    y = X["area"] * (20 - 4 * district) + 200 * X["lift"] + random.normal(0, 30, n)
    for name in ("area", "district", "listed"):
        X[name] = X[name].mask(random.random(n) < 0.02)
    return X, y.to_numpy()


def times():
    """Return tables of times in other types, each with the frame that it stands for."""
    when = flats()[0]["listed"]
    day, month = when.dt.floor("D"), when.dt.to_period("M")
    since_midnight = when - day
    forms = {
        "dates": (when.dt.date, day),
        "timestamps": (when.astype(object), when),
        "categorical": (day.astype("category"), day),
        "periods": (month, month.dt.start_time),
        "durations": (since_midnight.astype(object), since_midnight),
        "times of day": (when.dt.time, since_midnight),
    }
    return {
        **{name: [x.to_frame() for x in pair] for name, pair in forms.items()},
        "array": [when.to_frame().to_numpy(), when.to_frame()],
        "objects": [when.to_frame().to_numpy(object), when.to_frame()],
        "polars times": [
            pl.from_pandas(when.to_frame()).select(pl.all().dt.time()),
            since_midnight.to_frame(),
        ],
    }


@cache
def fitted():
    return regressor().fit(*flats())
