"""Other models of tables with default settings, given a raw frame as each asks."""

from __future__ import annotations

from typing import Any

import catboost
import numpy as np
import pandas as pd
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

#: The most categories that HistGradientBoosting takes in a column.
_MAX_CATEGORIES = 255
Prepared = tuple[Any, pd.DataFrame, pd.DataFrame]


def boosting(
    train: pd.DataFrame, test: pd.DataFrame, classify: bool, seed: int
) -> Prepared:
    train, test = _dates_as_numbers(train), _dates_as_numbers(test)
    for name in _text(train):
        known = train[name].value_counts().index[:_MAX_CATEGORIES]
        for frame in (train, test):
            kept = frame[name].where(frame[name].isin(known))
            frame[name] = pd.Categorical(kept, known)
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    return kind(random_state=seed), train, test


def cat_boost(
    train: pd.DataFrame, test: pd.DataFrame, classify: bool, seed: int
) -> Prepared:
    train, test, text = _dates_as_numbers(train), _dates_as_numbers(test), _text(train)
    for frame in (train, test):
        frame[text] = frame[text].fillna("missing").astype(str)
    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    quiet = {"verbose": False, "allow_writing_files": False}
    model = kind(cat_features=text, random_seed=seed, thread_count=1, **quiet)
    return model, train, test


def real_mlp(
    train: pd.DataFrame, test: pd.DataFrame, classify: bool, seed: int
) -> Prepared:
    """It takes no missing numbers, so they become the median and an indicator."""
    import pytabkit

    train, test, text = _dates_as_numbers(train), _dates_as_numbers(test), _text(train)
    medians = train.drop(columns=text).astype(float).median().fillna(0)
    gaps = [name for name in medians.index if train[name].isna().any()]
    train, test = (
        pd.concat(
            [
                frame[medians.index].astype(float).fillna(medians),
                frame[gaps].isna().astype(float).add_suffix(" is missing"),
                frame[text].fillna("missing").astype(str).astype("category"),
            ],
            axis=1,
        )
        for frame in (train, test)
    )
    options = {"device": "cpu", "random_state": seed, "n_threads": 1}
    if classify:  # by default it would choose its best epoch by accuracy
        options["val_metric_name"] = "cross_entropy"
    kind = pytabkit.RealMLP_TD_Classifier if classify else pytabkit.RealMLP_TD_Regressor
    return kind(**options), train, test


def _text(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if frame[name].dtype.kind == "O"]


def _dates_as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for name in frame:
        if frame[name].dtype.kind == "M":
            start = pd.Timestamp(0, tz=frame[name].dt.tz)
            frame[name] = (frame[name] - start) / np.timedelta64(1, "s")
    return frame
