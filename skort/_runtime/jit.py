"""From LLVM IR to machine code in this process. The only importer of llvmlite.

numba may share this LLVM, so none of its global options is changed.
"""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from functools import cache
from typing import Any, NamedTuple

from skort._runtime import disk_cache
from skort._runtime.fork_guard import fork_guard
from skort._runtime.imports import importing

#: The operator library has these of the C library. LLVM aborts on an unknown name.
_FUNCTIONS = ("erf", "exp", "floor", "log", "pow", "sin", "tanh")
#: Level 1 is the quickest that keeps values in registers.
_OPTIONS = {"opt": 1, "jit": True}


class Target(NamedTuple):
    """An instruction set. Its code is the same on every processor that has it."""

    name: str
    #: As LLVM names it.
    processor: str
    vector_bytes: int
    n_registers: int
    features: tuple[str, ...] = ()


_V3 = ("avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
X86_TARGETS = (
    Target("avx512", "x86-64-v4", 64, 32, _V4),
    Target("avx2", "x86-64-v3", 32, 16, _V3),
    Target("baseline", "x86-64", 16, 16),
)
NEON = Target("baseline", "generic", 16, 32)


def _llvm() -> Any:
    """Import llvmlite when it is first needed: it maps a large library."""
    import llvmlite.binding

    return llvmlite.binding


@cache
def start(library: ctypes.CDLL) -> None:
    """Raise ImportError or OSError if no code can be generated and run here."""
    with importing():
        llvm = _llvm()
        llvm.check_jit_execution()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        for name in (f"skort_{x}" for x in _FUNCTIONS):
            llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)


@cache
def _available() -> list[Target]:
    names = [x.name for x in X86_TARGETS]
    if (limit := os.environ.get("SKORT_ISA") or names[0]) not in names:
        raise ValueError(f"SKORT_ISA must be one of {tuple(names)}. Got {limit!r}.")
    with fork_guard():
        triple, features = _llvm().get_process_triple(), _llvm().get_host_cpu_features()
    if not triple.startswith("x86_64"):
        return [NEON]
    allowed = X86_TARGETS[names.index(limit) :]
    return [x for x in allowed if all(map(features.get, x.features))]


def target(has_products: bool = True) -> Target:
    """Return the widest instruction set that the processor and `SKORT_ISA` allow.

    AVX-512 can lower the clock, and makes up for that only in matrix products.
    """
    return next(x for x in _available() if has_products or x.name != "avx512")


class Function:
    """The function `kernel` of some IR. Its `address` holds while this object lives."""

    def __init__(self, source: str, target: Target) -> None:
        with fork_guard():  # a child of fork must not inherit llvmlite's lock, held
            llvm, context = _llvm(), _llvm().create_context()
            key = f"{_compiler(target)[1]}\n{source}"
            code = disk_cache.fetch(key, lambda: _compile(source, target))
            with llvm.parse_assembly("", context) as empty:
                engine = llvm.create_mcjit_compiler(empty, _machine(target))
                engine.remove_module(empty)  # compiling it takes longer than the rest
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            self.address: int = engine.get_function_address("kernel")
        # At exit a daemon thread may still be running it.
        weakref.finalize(self, _close, engine, context).atexit = False


def _close(*objects: Any) -> None:
    with fork_guard():
        for each in objects:
            each.close()


def _machine(target: Target) -> Any:
    architecture = _llvm().Target.from_triple(_llvm().get_process_triple())
    return architecture.create_target_machine(target.processor, **_OPTIONS)


@cache
def _compiler(target: Target) -> tuple[Any, str]:
    """Return what compiles for a target, and all that its output depends on."""
    machine = _machine(target)
    versions = sys.modules["llvmlite"].__version__, _llvm().llvm_version_info
    return machine, repr((versions, machine.triple, target.processor, _OPTIONS))


def _compile(source: str, target: Target) -> bytes:
    machine, _ = _compiler(target)
    with (
        _llvm().create_context() as context,
        _llvm().parse_assembly(source, context) as module,
    ):
        module.verify()  # on invalid IR the compiler would abort the process
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        return machine.emit_object(module)
