"""A member whose prediction can only rise, or only fall, with some of the columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skort import ops
from skort._graph.network import Weight
from skort._graph.tensor import Tensor, constant
from skort._models.tabular.features import Encoding
from skort._models.tabular.layout import LEVEL, RISING, layout_of
from skort._models.tabular.networks import Member

#: The units in which the constrained columns meet. Half are convex, and half concave.
_N_UNITS = 32
#: The mean size of the weights that can't be negative, at first, and their rate.
_FIRST_SIZE, _RATE = 0.1, 0.3


def monotonic_member(
    units: tuple[int, ...], encoding: Encoding, constraints: Sequence[int]
) -> Member:
    """Take 1, -1 or 0 for each column of the table."""
    sources, roles = layout_of(encoding)
    signs = np.array(constraints)[sources]
    is_free, signs = (signs == 0) | (roles == LEVEL), signs * (roles == RISING)
    if not signs.any():
        return Member(units)
    return MonotonicMember(units, tuple(is_free.tolist()), tuple(signs.tolist()))


@dataclass(frozen=True)
class MonotonicMember(Member):
    """The hidden layers read only the free columns.

    The constrained ones reach the output through weights that can't be negative:
    directly, and by way of units that can only rise. The hidden layers shift those
    units, and give a positive factor to each unit and to each constrained column.
    """

    #: For each encoded column. One that is neither free nor signed is not read.
    is_free: tuple[bool, ...]
    signs: tuple[int, ...]

    @cached_property
    def _own_weights(self) -> list[Weight]:
        n_signed, n_hidden = np.count_nonzero(self.signs), self.units[-2]
        shapes = {
            "slopes": (int(n_signed), self.n_outputs),
            "into_units": (int(n_signed), _N_UNITS),
            "out_of_units": (_N_UNITS, self.n_outputs),
            "column_factors": (n_hidden, int(n_signed)),
            "unit_factors": (n_hidden, _N_UNITS),
            "unit_shifts": (n_hidden, _N_UNITS),
            "unit_biases": (_N_UNITS,),
        }
        return [Weight(name, x, len(x) > 1) for name, x in shapes.items()]

    @cached_property
    def weights(self) -> Sequence[Weight]:
        return [*Member(self.units).weights, *self._own_weights]

    @property
    def rates(self) -> tuple[float, ...]:
        fan_ins = [weight.shape[0] for weight in self._own_weights]
        own = [_RATE * x**-0.5 for x in fan_ins[:3]] + [x**-0.5 for x in fan_ins[3:]]
        return *super().rates, *own

    def draw(self, seed: int, intercept: np.ndarray) -> list[np.ndarray]:
        generator = np.random.default_rng([seed, 0])
        own = [
            generator.normal(0, _FIRST_SIZE * x.shape[0] ** -0.5, x.shape)
            for x in self._own_weights
        ]
        return [*super().draw(seed, intercept), *(x.astype(self.dtype) for x in own)]

    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        n_own = len(self._own_weights)
        scale, *layers = weights[:-n_own]
        *positive, column_factors, unit_factors, shifts, biases = weights[-n_own:]
        slopes, into_units, out_of_units = map(abs, positive)

        signed = np.flatnonzero(self.signs)
        selection = np.zeros((self.n_features, len(signed)))
        selection[signed, range(len(signed))] = np.take(self.signs, signed)
        rising = X @ constant(selection, X.dtype)
        hidden, raw = self._layers(X * constant(self.is_free, X.dtype), scale, layers)

        # Rounding keeps the order of sums and of ReLUs, which it may not of a sigmoid.
        turns = constant(np.resize([1, -1], _N_UNITS), X.dtype)
        units = turns * ops.relu(
            turns * (rising @ into_units + hidden @ shifts + biases)
        )
        raw += (rising * ops.softplus(hidden @ column_factors)) @ slopes
        return raw + (units * ops.softplus(hidden @ unit_factors)) @ out_of_units
