import onnxruntime
import pytest


def pytest_runtest_setup():
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu and a GPU")
