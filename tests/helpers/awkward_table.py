"""Columns that pickle format 2 read otherwise than later formats do."""

import datetime

import numpy as np
import pandas as pd


def awkward_table():
    """Return the training rows, their targets, and tables to predict."""
    i = np.arange(120)
    when = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(i * i * 97, "min"))
    offsets = [datetime.timezone(datetime.timedelta(hours=k)) for k in (1, 2)]
    X = pd.DataFrame(
        {
            "typo": np.where(i == 7, 999, np.sin(i)),
            "town": np.array(["Oslo", "oslo", "Lima"])[i % 3],
            "comma": [f"{k % 20},5" for k in i],
            "bytes": [(b"a", "é".encode())[k % 7 % 2] for k in i],
            "mixed": [(1, 2, "3+", None)[k % 4] for k in i],
            "code": pd.Categorical(i % 5 / 10),
            "wait": when - when.dt.floor("D"),
            "naive": when,
            "zoned": when.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
            "offsets": [x.tz_localize(offsets[k % 2]) for k, x in enumerate(when)],
            "key": [f"row {k}" for k in i],
        }
    )
    new = X.assign(
        typo=50.0 * np.cos(i),
        town=np.array(["OSLO", "Lima ", "oslo", None])[i % 4],
        wait=600.0 * i,
        naive=when.dt.tz_localize("Asia/Tokyo"),
        zoned=when,
    )
    return X, np.cos(i) + i % 3, [X, new]
