"""scikit-learn estimators that train on ONNX Runtime."""

from skort import ops
from skort._tools.export import to_onnx
from skort._tools.forward_backward import ForwardBackward
from skort._tools.gradient import gradient
from skort._tools.loss import add_loss
from skort._tools.weights import list_weights
from skort._version import __version__

__all__ = [
    "ForwardBackward",
    "__version__",
    "add_loss",
    "gradient",
    "list_weights",
    "ops",
    "to_onnx",
]
