"""What skort asks of the CUDA provider, which a mock plays. Nothing runs on a GPU."""

from unittest import mock

import onnx
import pytest

from skort._runtime import devices
from skort._runtime.devices import Device, DeviceUnavailableError
from skort._runtime.library import ort
from skort._runtime.session import Session

PROVIDERS = ["CUDAExecutionProvider", "CPUExecutionProvider"]


@pytest.fixture
def runtime(monkeypatch):
    runtime = mock.Mock()
    runtime.get_available_providers.return_value = PROVIDERS
    runtime.InferenceSession.return_value.get_providers.return_value = PROVIDERS
    for name in ("get_available_providers", "InferenceSession", "preload_dlls"):
        monkeypatch.setattr(ort, name, getattr(runtime, name), raising=False)
    devices._load_cuda_libraries.cache_clear()
    yield runtime
    devices._load_cuda_libraries.cache_clear()


def open_session():
    return Session(onnx.ModelProto(), device=Device("cuda", 1))


def test_libraries_are_loaded_once_before_a_session_without_tf32(runtime):
    open_session(), open_session()
    calls = [name for name, _, _ in runtime.method_calls if "providers" not in name]
    assert calls == ["preload_dlls", "InferenceSession", "InferenceSession"]
    (_, options), _ = runtime.InferenceSession.call_args.args[2]
    assert options == {"device_id": 1, "use_tf32": 0}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "CUDA failure 100: no CUDA-capable device is detected",
            DeviceUnavailableError,
        ),
        ("CUDA failure 101: invalid device ordinal", DeviceUnavailableError),
        ("CUDA failure 2: out of memory", MemoryError),
        ("A node of CUDAExecutionProvider has a wrong attribute", ValueError),
    ],
)
def test_only_a_missing_device_is_reported_as_one(runtime, text, expected):
    runtime.InferenceSession.side_effect = RuntimeError(text)
    with pytest.raises(expected):
        open_session()
