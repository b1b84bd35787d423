"""Reading the graph estimators' `learning_rates`."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real

import numpy as np

from skort._models.imported.graph_network import GraphNetwork
from skort._models.imported.names import matching, suggestion


def rate_groups(
    rates: Mapping[str, float] | None, base_rate: float, network: GraphNetwork
) -> tuple[tuple[int, ...], list[np.ndarray]]:
    """Return each weight's group, and each group's rate as a factor of `base_rate`."""
    if not rates:
        return (), []
    names, chosen = network.trainable, dict[str, str]()
    for pattern, rate in rates.items():
        if not (
            isinstance(pattern, str) and isinstance(rate, Real) and 0 < rate < np.inf
        ):
            raise ValueError(
                "learning_rates must map patterns to positive numbers. Got "
                f"{pattern!r}: {rate!r}."
            )
        if not (found := matching(pattern, names, network.aliases)):
            raise ValueError(
                f"{pattern!r} in learning_rates matches no weight that trains. "
                + suggestion(pattern, names, network.aliases)
            )
        chosen = dict.fromkeys(found, pattern) | chosen
    patterns = [chosen.get(name) for name in names]
    groups = list(dict.fromkeys(patterns))
    factors = [1.0 if x is None else float(rates[x]) / base_rate for x in groups]
    return tuple(map(groups.index, patterns)), [np.array(x) for x in factors]
