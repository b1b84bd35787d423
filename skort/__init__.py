"""scikit-learn estimators that train on ONNX Runtime."""

from skort import ops
from skort._estimators.graph import ORTGraphClassifier, ORTGraphRegressor
from skort._estimators.mlp import ORTMLPClassifier, ORTMLPRegressor
from skort._estimators.sgd import ORTSGDClassifier, ORTSGDRegressor
from skort._tools.export import to_onnx
from skort._tools.forward_backward import ForwardBackward
from skort._tools.from_sklearn import from_sklearn
from skort._tools.gradient import gradient
from skort._tools.loss import add_loss
from skort._tools.loss_curve import LossCurveDisplay
from skort._tools.profile import profile
from skort._tools.save_graphs import save_graphs
from skort._tools.versions import show_versions
from skort._tools.weights import list_weights
from skort._version import __version__

__all__ = [
    "ForwardBackward",
    "LossCurveDisplay",
    "ORTGraphClassifier",
    "ORTGraphRegressor",
    "ORTMLPClassifier",
    "ORTMLPRegressor",
    "ORTSGDClassifier",
    "ORTSGDRegressor",
    "__version__",
    "add_loss",
    "from_sklearn",
    "gradient",
    "list_weights",
    "ops",
    "profile",
    "save_graphs",
    "show_versions",
    "to_onnx",
]
