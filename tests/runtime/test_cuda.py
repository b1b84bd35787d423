"""What skort asks of the CUDA provider, which a mock plays. Nothing runs on a GPU."""

from unittest import mock

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import skort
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


@pytest.mark.parametrize(
    "text", ["CUDA Provider not available, can't get", "CUDA failure 35: old driver"]
)
def test_without_a_gpu_many_rows_are_predicted_on_the_cpu(monkeypatch, text):
    X = np.random.default_rng(0).normal(size=(20, 3))
    model = skort.ORTSGDRegressor().fit(X, X[:, 0])
    expected = model.predict(X)
    monkeypatch.setattr(Device, "require", lambda self: None)
    failing = mock.Mock(side_effect=RuntimeError(text))
    monkeypatch.setattr(ort.OrtValue, "ortvalue_from_numpy", failing)
    with pytest.warns(UserWarning, match="predicting on the CPU"):
        assert_array_equal(model.set_params(device="cuda:3").predict(X), expected)
    assert failing.called
