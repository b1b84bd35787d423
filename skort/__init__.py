"""scikit-learn estimators that train on ONNX Runtime."""

# A name's module is imported when the name is first used. So `python -m skort` and
# joblib's workers load neither numpy nor onnxruntime before a program needs them.

import importlib as _importlib
import os as _os
import typing as _t

from skort._runtime.imports import importing as _importing
from skort._version import __version__

# onnxruntime reads it when it loads, and the program may import it next.
_os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "ForwardBackward",
    "LossCurveDisplay",
    "ORTGraphClassifier",
    "ORTGraphRegressor",
    "ORTMLPClassifier",
    "ORTMLPRegressor",
    "ORTSGDClassifier",
    "ORTSGDRegressor",
    "ORTTabularClassifier",
    "ORTTabularRegressor",
    "__version__",
    "add_loss",
    "from_sklearn",
    "gradient",
    "list_weights",
    "load_ipython_extension",
    "ops",
    "patch_sklearn",
    "profile",
    "save_graphs",
    "show_versions",
    "to_onnx",
    "to_sklearn",
    "unload_ipython_extension",
    "unpatch_sklearn",
]

if _t.TYPE_CHECKING:
    from skort import ops
    from skort._estimators.public.graph import ORTGraphClassifier, ORTGraphRegressor
    from skort._estimators.public.mlp import ORTMLPClassifier, ORTMLPRegressor
    from skort._estimators.public.sgd import ORTSGDClassifier, ORTSGDRegressor
    from skort._estimators.public.tabular import (
        ORTTabularClassifier,
        ORTTabularRegressor,
    )
    from skort._switch.patch import (
        load_ipython_extension,
        patch_sklearn,
        unload_ipython_extension,
        unpatch_sklearn,
    )
    from skort._tools.export import to_onnx
    from skort._tools.forward_backward import ForwardBackward
    from skort._tools.from_sklearn import from_sklearn
    from skort._tools.gradient import gradient
    from skort._tools.loss import add_loss
    from skort._tools.loss_curve import LossCurveDisplay
    from skort._tools.profile import profile
    from skort._tools.save_graphs import save_graphs
    from skort._tools.to_sklearn import to_sklearn
    from skort._tools.versions import show_versions
    from skort._tools.weights import list_weights
else:
    _MODULES = {
        **{
            f"ORT{family}{task}": f"_estimators.public.{family.lower()}"
            for family in ("Graph", "MLP", "SGD", "Tabular")
            for task in ("Classifier", "Regressor")
        },
        "ForwardBackward": "_tools.forward_backward",
        "LossCurveDisplay": "_tools.loss_curve",
        "add_loss": "_tools.loss",
        "from_sklearn": "_tools.from_sklearn",
        "gradient": "_tools.gradient",
        "list_weights": "_tools.weights",
        "load_ipython_extension": "_switch.patch",
        "patch_sklearn": "_switch.patch",
        "profile": "_tools.profile",
        "save_graphs": "_tools.save_graphs",
        "show_versions": "_tools.versions",
        "to_onnx": "_tools.export",
        "to_sklearn": "_tools.to_sklearn",
        "unload_ipython_extension": "_switch.patch",
        "unpatch_sklearn": "_switch.patch",
    }

    def __getattr__(name: str) -> _t.Any:
        if name == "ops":
            return _importlib.import_module("skort.ops")
        if name not in _MODULES:
            raise AttributeError(f"module 'skort' has no attribute {name!r}")
        with _importing():
            module = _importlib.import_module(f"skort.{_MODULES[name]}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
