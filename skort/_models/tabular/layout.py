"""Which column of the table each encoded column comes from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skort._models.tabular.features import Encoding

#: How an encoded column follows its source. It rises with it, or goes round with its
#: place in a period, or else tells a level or a missing value.
RISING, PERIODIC, LEVEL = range(3)


class Layout(NamedTuple):
    """Has an entry for each column that `encoder.encode` makes."""

    #: The position in the table.
    sources: np.ndarray
    roles: np.ndarray


def layout_of(encoding: Encoding) -> Layout:
    quantities, categories = encoding["quantities"], encoding["categories"]
    values = [(q, PERIODIC if q["period"] else RISING) for q in quantities]
    runs = [
        *((q["column"], LEVEL, q["has_missing"]) for q in quantities),
        *((q["column"], role, q["deviation"] > 0) for q, role in values),
        *((q["column"], role, len(q["edges"][1:])) for q, role in values),
        *((x["column"], LEVEL, x["n_indicators"]) for x in categories),
        *((x["column"], LEVEL, x["means"].shape[2]) for x in categories),
    ]
    # If no column varies, the networks read one column of zeros.
    sources, roles, sizes = np.array(runs or [(0, LEVEL, 1)], int).T
    return Layout(sources.repeat(sizes), roles.repeat(sizes))
