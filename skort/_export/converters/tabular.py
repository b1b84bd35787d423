"""The tabular estimators, which bring their own encoding of raw columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skort._estimators.tabular import BaseTabular
from skort._export.step import Outputs, Step
from skort._export.table import Table, UnsupportedStep, join
from skort._graph.tensor import Tensor
from skort._models.tabular.columns import TEXT


def ensemble(step: Step, model: BaseTabular, table: Table) -> Outputs:
    columns = [replace(c, fault="") if c.is_time else c for c in table.columns]
    holds = model._encoding["holds"]

    def read(positions: list[int]) -> Tensor:
        for k in positions:
            if not columns[k].fault and columns[k].is_text != (holds[k] == TEXT):
                raise UnsupportedStep(
                    f"its column {columns[k].name or k!r} held {holds[k]} in fit. Pass "
                    "an X with the training data's types, and a value in each column."
                )
            zone, fitted_zone = columns[k].time_zone, model._time_zones.get(k)
            if zone and fitted_zone and zone != fitted_zone:
                raise UnsupportedStep(
                    f"its column {columns[k].name or k!r} is in the time zone {zone}, "
                    f"and was in {fitted_zone} in fit. Convert it to {fitted_zone}, by "
                    "whose clock the export is fed."
                )
        dtype = object if holds[positions[0]] == TEXT else np.float64
        return join([columns[k] for k in positions], dtype)

    for category in model._encoding["categories"]:
        if (marker := columns[category["column"]].marker) in category["levels"]:
            raise UnsupportedStep(
                f"one of its categories is the text {marker!r}, which the export would "
                "read as a missing value. Pass an X that holds that category."
            )
    return model._column_inference(read, {k: c.marker for k, c in enumerate(columns)})
