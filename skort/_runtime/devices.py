"""Where a session runs and where its values live."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skort._runtime.errors import explain
from skort._runtime.library import ort

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
# CUDA's codes 35, 100 and 101 mean too old a driver, no GPU, and none of that number.
_NO_GPU = re.compile(
    r"CUDA failure (35|100|101):|Invalid device ID|CUDA wasn't able to be loaded"
    r"|CUDA Provider not available|doesn't match any available GPUs"
)


class Device(NamedTuple):
    kind: str = "cpu"
    number: int = 0

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"{self.kind}:{self.number}"

    @property
    def provider(self) -> str:
        return _CPU if self.kind == "cpu" else _CUDA

    @property
    def providers(self) -> list[Any]:
        """What a session is asked for. The CPU does a GPU's shape arithmetic."""
        if self.kind == "cpu":
            return [_CPU]
        # TF32 would round the factors of float32 products to 10 bits.
        return [(_CUDA, {"device_id": self.number, "use_tf32": 0}), _CPU]

    def require(self) -> None:
        if self.provider not in ort.get_available_providers():
            raise DeviceUnavailableError(self)
        if self != CPU:
            _load_cuda_libraries()

    def is_missing(self, error: Exception) -> bool:
        """Return whether onnxruntime's error says that it can't reach this device."""
        return self != CPU and _NO_GPU.search(str(error)) is not None

    def put(self, array: np.ndarray) -> Any:
        """Return an OrtValue on this device. On the CPU it shares the memory."""
        if self != CPU:
            self.require()
        array = np.asarray(array, order="C")
        try:
            return ort.OrtValue.ortvalue_from_numpy(array, self.kind, self.number)
        except Exception as error:
            if self.is_missing(error):
                raise DeviceUnavailableError(self) from None
            raise explain(error) from None


CPU = Device()


@cache
def _load_cuda_libraries() -> None:
    """Load the CUDA and cuDNN that pip installs, where the system would not look."""
    if hasattr(ort, "preload_dlls"):  # from onnxruntime 1.21
        ort.preload_dlls()


def to_numpy(value: Any) -> np.ndarray:
    """Return a session's output as an array. On the CPU that copies nothing."""
    return value if isinstance(value, np.ndarray) else value.numpy()


class DeviceUnavailableError(RuntimeError):
    def __init__(self, device: Device) -> None:
        super().__init__(device)

    def __str__(self) -> str:
        return (
            f"device='{self.args[0]}' needs onnxruntime's {_CUDA} and that GPU, but "
            "the provider is missing or cannot start (this build has "
            f"{', '.join(ort.get_available_providers())}). Replace onnxruntime with "
            "onnxruntime-gpu[cuda,cudnn], or use device='cpu'."
        )


@cache
def parse_device(name: str) -> Device:
    if name == "cpu":
        return CPU
    if match := re.fullmatch(r"cuda(?::(\d+))?", name):
        return Device("cuda", int(match[1] or 0))
    raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N'. Got {name!r}.")
