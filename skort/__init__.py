"""scikit-learn estimators that train on ONNX Runtime."""

from skort import ops
from skort._tools.export import to_onnx
from skort._version import __version__

__all__ = [
    "__version__",
    "ops",
    "to_onnx",
]
