"""Choosing the engine for a program."""

from __future__ import annotations

from typing import NamedTuple

from skort._engines.program import Executable, Program
from skort._engines.standard.epochs import EpochByEpoch
from skort._engines.standard.executable import StandardExecutable
from skort._engines.standard.stepwise import StepwiseExecutable, has_large_state
from skort._engines.stored import with_stored_inputs
from skort._runtime import kernels
from skort._runtime.devices import CPU, Device
from skort._runtime.imports import importing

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
    if engine == "fused" and (reason := kernels.failure()):
        raise ValueError(f"engine='fused' is not available: {reason}")
    may_fuse = engine == "auto" and device == CPU and kernels.is_available()
    if (may_fuse or engine == "fused") and (fused := _fused(program, engine, device)):
        return fused
    if device == CPU and has_large_state(program):
        return EpochByEpoch(program, StepwiseExecutable(program))
    standard = StandardExecutable(program, device)
    return EpochByEpoch(program, standard) if program.state else standard


def _fused(program: Program, engine: str, device: Device) -> Executable | None:
    """Return None if the choice is free, and the standard engine is the one to take."""
    with importing():  # a process that only predicts single rows does without
        from skort._engines.fused.executable import FusedExecutable
        from skort._engines.fused.plan import make_plan
        from skort._engines.fused.values import UnsupportedError
    try:
        if device != CPU:
            raise UnsupportedError(f"device='{device}'")
        plan = make_plan(program)
        return None if engine == "auto" and plan.is_slow else FusedExecutable(plan)
    except UnsupportedError as error:
        if engine == "auto":
            return None
        raise ValueError(
            f"engine='fused' can't take {error}. Use engine='auto' or 'standard'."
        ) from None
