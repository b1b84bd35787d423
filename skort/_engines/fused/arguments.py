"""A call of a kernel, and the compiling of the kernel for it.

A call's arguments are nested tuples. Their `Argument`s get values at run time, and all
else is fixed in the code. So calls that differ only in sizes and addresses share it.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from skort._engines.fused.kernels.code import FLOAT64, INT, Code
from skort._engines.fused.kernels.operands import Number
from skort._engines.fused.kernels.trees import substitute
from skort._runtime import jit


class Counter(IntEnum):
    """What changes in a run, in the order of native/plan.h."""

    BATCH_ROWS = 0
    #: The stored entries of a sparse batch.
    ENTRIES = 1
    #: Of the batch's or the tile's first row in the run, and the number of positions.
    POSITION = 2
    END = 3
    IS_ORDERED = 4
    EPOCH = 5
    #: The epoch if each one's state is kept, and else 0.
    KEPT_EPOCH = 6
    #: The number of chunks that have sums, and that of this one.
    CHUNKS = 7
    CHUNK = 8
    #: The number of the tile in its chunk, its first row, and its rows.
    TILE = 9
    TILE_START = 10
    TILE_ROWS = 11


class Argument(NamedTuple):
    """The address of `buffer`, plus `constant`, plus `step` times `counter`."""

    constant: int = 0
    counter: Counter | None = None
    step: int = 1
    buffer: Any = None
    dtype: np.dtype = INT
    #: Whether the kernel takes it as a matrix of one entry.
    is_number: bool = False


class Literal(NamedTuple):
    """A single number that is part of the code."""

    number: float


class _Parameter(NamedTuple):
    number: int
    dtype: np.dtype
    is_number: bool


class Call(NamedTuple):
    #: For profiles.
    name: str
    kernel: Callable[..., None]
    arguments: tuple[Any, ...]
    #: Whether equal arguments are passed once, which then is part of the signature.
    merges_arguments: bool = False

    def compile(self, target: jit.Target) -> tuple[jit.Function, list[Argument]]:
        """Return the kernel's machine code, and the arguments that it takes."""
        taken: list[Argument] = []
        merged: dict[Argument, _Parameter] = {}

        def take(argument: Argument) -> _Parameter:
            parameter = _Parameter(len(taken), argument.dtype, argument.is_number)
            if self.merges_arguments:
                parameter = merged.setdefault(argument, parameter)
            if parameter.number == len(taken):
                taken.append(argument)
            return parameter

        signature = substitute(self.arguments, Argument, take)
        return _compiled(self.kernel, signature, target), taken


@lru_cache(maxsize=512)
def _compiled(
    kernel: Callable[..., None], signature: tuple[Any, ...], target: jit.Target
) -> jit.Function:
    code = Code()

    @cache
    def load(parameter: _Parameter) -> Any:
        term = code.argument(parameter.number, parameter.dtype)
        return Number(term) if parameter.is_number else term

    def write(literal: Literal) -> Number:
        return Number(code.constant(literal.number, FLOAT64))

    kernel(code, *substitute(substitute(signature, _Parameter, load), Literal, write))
    return jit.Function(str(code), target)
