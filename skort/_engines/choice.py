"""Choosing the engine for a program."""

from __future__ import annotations

from typing import NamedTuple

from skort._engines.fused.executable import FusedExecutable
from skort._engines.fused.plan import make_plan
from skort._engines.fused.values import UnsupportedError
from skort._engines.program import Executable, Program
from skort._engines.standard.epochs import EpochByEpoch
from skort._engines.standard.executable import StandardExecutable
from skort._engines.standard.stepwise import StepwiseExecutable, has_large_state
from skort._engines.stored import with_stored_inputs
from skort._runtime import kernels
from skort._runtime.devices import CPU, Device

ENGINES = ("auto", "fused", "standard")


class Compute(NamedTuple):
    """Where and how a user asks for programs to be run."""

    engine: str = "auto"
    device: Device = CPU
    n_threads: int | None = None


def compile_program(program: Program, engine: str, device: Device) -> Executable:
    return with_stored_inputs(program, lambda x: _compile(x, engine, device), device)


def _compile(program: Program, engine: str, device: Device) -> Executable:
    if engine not in ENGINES:
        raise ValueError(f"engine must be one of {ENGINES}. Got {engine!r}.")
    if engine == "fused":
        if reason := kernels.failure():
            raise ValueError(f"engine='fused' is not available: {reason}")
        try:
            if device != CPU:
                raise UnsupportedError(f"device='{device}'")
            return FusedExecutable(make_plan(program))
        except UnsupportedError as error:
            raise ValueError(
                f"engine='fused' can't take {error}. Use engine='auto' or 'standard'."
            ) from None
    if engine == "auto" and device == CPU and kernels.is_available():
        try:
            if not (plan := make_plan(program)).is_slow:
                return FusedExecutable(plan)
        except UnsupportedError:
            pass
    if device == CPU and has_large_state(program):
        return EpochByEpoch(program, StepwiseExecutable(program))
    standard = StandardExecutable(program, device)
    return EpochByEpoch(program, standard) if program.state else standard
