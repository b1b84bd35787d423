"""An onnxruntime session that survives fork and explains its failures."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx

from skort._graph import caches
from skort._runtime import kernels, profiler
from skort._runtime.devices import CPU, Device, DeviceUnavailableError
from skort._runtime.errors import explain
from skort._runtime.fork_guard import fork_guard
from skort._runtime.library import ort, warn_of_mixed_builds

#: A model is held parsed, serialised, and by the runtime.
_COPIES = 3
_FATAL_ONLY = 4
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
_pooling: list[weakref.ref[Session]] = []


class Session:
    """Runs one model. Feeds are native-endian numpy arrays or OrtValues.

    With `plan_memory` onnxruntime keeps a layout for each set of input shapes that it
    meets: faster if they repeat, a leak if they never do. Without `optimize` it folds
    no constants, which it would hold for as long as the session lives. A `pooled` one
    keeps a run's memory for the next, until `release_pools`. Only one that `is_fused`
    knows skort's operator, which calls whatever addresses a model gives it.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        n_threads: int = 1,
        device: Device = CPU,
        *,
        plan_memory: bool = True,
        optimize: bool = True,
        pooled: bool = False,
        is_fused: bool = False,
    ) -> None:
        warn_of_mixed_builds()
        self.device = device
        self.n_threads = n_threads
        self.outputs = [output.name for output in model.graph.output]
        self._model = model.SerializeToString()
        caches.charge(_COPIES * len(self._model))
        self._is_fused = is_fused
        self._plan_memory = plan_memory
        self._optimize = optimize
        self._pooled = pooled
        self._session = self._open()
        _sessions.add(self)

    def run(
        self, feeds: Mapping[str, Any], outputs: Sequence[str] | None = None
    ) -> list[np.ndarray]:
        """Return `outputs`, by default all of them, as numpy arrays."""
        session = self._current()
        # The wrapper's checks, which the runtime repeats, are a fifth of a small run.
        session = getattr(session, "_sess", session)
        try:
            with fork_guard():
                return session.run(outputs or self.outputs, feeds, None)
        except Exception as error:
            raise explain(error) from None

    def run_on_device(self, feeds: Mapping[str, Any]) -> list[Any]:
        """Return all outputs as OrtValues that stay on the session's device."""
        session = self._current()
        binding = session.io_binding()
        try:
            for name, value in feeds.items():
                if isinstance(value, np.ndarray):
                    binding.bind_cpu_input(name, value)
                else:
                    binding.bind_ortvalue_input(name, value)
            for name in self.outputs:
                binding.bind_output(name, *self.device)
            with fork_guard():
                session.run_with_iobinding(binding)
        except Exception as error:
            raise explain(error) from None
        return binding.get_outputs()

    def _current(self) -> Any:
        if (profile := profiler.current()) is not None:
            return profile.session(self, self._open)
        if (session := self._session) is None:
            self._session = session = self._open()
        return session

    def _open(self, profile_prefix: str = "") -> Any:
        self.device.require()
        options = ort.SessionOptions()
        # Left to itself, onnxruntime ignores OMP_NUM_THREADS and CPU quotas.
        options.intra_op_num_threads = self.n_threads
        options.inter_op_num_threads = 1
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # An arena keeps a cached session's peak. The shared one is the application's.
        options.enable_cpu_mem_arena = self._pooled
        if self._pooled:
            _pooling.append(weakref.ref(self))
        if self._is_fused:
            kernels.register(options)
        options.log_severity_level = _FATAL_ONLY
        options.enable_mem_pattern = self._plan_memory
        if not self._optimize:
            options.graph_optimization_level = (
                ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            )
        if profile_prefix:
            options.enable_profiling = True
            options.profile_file_prefix = profile_prefix
        try:
            with fork_guard():
                session = _create(self._model, options, self.device.providers)
        except Exception as error:
            if self.device.is_missing(error):
                raise DeviceUnavailableError(self.device) from None
            raise explain(error) from None
        session.disable_fallback()
        if self.device.provider not in session.get_providers():
            raise DeviceUnavailableError(self.device)
        return session


def release_pools() -> None:
    """Close the pooled sessions. Each opens again when it is next run."""
    with suppress(IndexError):
        while True:
            if (session := _pooling.pop()()) is not None:
                session._session = None


def _create(model: bytes, options: Any, providers: list[Any]) -> Any:
    # The first only turns a product into a division, and can crash 1.19.2. The second
    # rounds a float64 constant to float32, and so drops `+ 1e-100`.
    faulty = ["DivMulFusion", "NoopElimination"]
    settings = {"enable_fallback": 0, "disabled_optimizers": faulty}
    try:
        return ort.InferenceSession(model, options, providers, **settings)
    except Exception as error:
        if "Failed to find kernel for com.microsoft" not in str(error):
            raise
    # Older runtimes fuse float64 nodes into operators that exist only in float32.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return ort.InferenceSession(model, options, providers, **settings)


def _abandon_inherited_sessions() -> None:
    # A child of fork has none of a session's threads, and freeing the session would
    # wait for them forever. The extra reference outlives even interpreter shutdown.
    for session in _sessions:
        if session.n_threads > 1 and session._session is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session._session))
            session._session = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited_sessions)
