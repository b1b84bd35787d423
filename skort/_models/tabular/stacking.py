"""The training rows and the validation rows as one table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skort._models.tabular.columns import NOTHING, TEXT, RawColumn, RawTable, factorize
from skort._models.tabular.readings import Reading, learn_reading, read


class Stacked(NamedTuple):
    """Two tables, which may come from different libraries or differ in their types."""

    upper: RawTable
    lower: RawTable

    def subset(self, rows: np.ndarray) -> Stacked:
        n = self.upper.shape[0]
        upper, lower = rows[rows < n], rows[rows >= n] - n
        return Stacked(self.upper.subset(upper), self.lower.subset(lower))

    def learn_reading(self, k: int, is_category: bool) -> tuple[Reading, RawColumn]:
        """Read the lower column as a model of the upper table would."""
        reading, upper = learn_reading(self.upper.column(k), is_category)
        if upper.holds == NOTHING:
            reading, lower = learn_reading(self.lower.column(k), is_category)
            return reading, _joined(upper, lower)
        if upper.holds == TEXT:
            return reading, _joined(upper, self.lower.texts(k, upper.texts))
        return reading, _joined(upper, read(self.lower, k, reading))


def _joined(upper: RawColumn, lower: RawColumn) -> RawColumn:
    like = lower if upper.holds == NOTHING else upper
    if like.holds != TEXT:
        return like._replace(values=np.concatenate([upper.values, lower.values]))
    (above, upper_codes), (below, lower_codes) = upper.distinct(), lower.distinct()
    texts, places = factorize([*above, *below])
    codes = places[upper_codes], places[len(above) :][lower_codes]
    return like._replace(values=np.concatenate(codes), texts=texts)
