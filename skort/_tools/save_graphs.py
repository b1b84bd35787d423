"""Writing out the graphs that an estimator runs."""

from __future__ import annotations

import os
from pathlib import Path

import onnx

from skort._estimators.base import BaseORTEstimator
from skort._estimators.classifier import BaseClassifier
from skort._estimators.network import BaseNetworkEstimator
from skort._pieces import links
from skort._training.feeds import Form
from skort._training.full_batch import gradient_model
from skort._training.inference import forward_model
from skort._training.trainer import training_model


def save_graphs(
    estimator: BaseORTEstimator, folder: str | os.PathLike[str]
) -> dict[str, Path]:
    """Write a fitted estimator's forward, gradient and training graphs, for reading.

    They are the graphs for dense `X` without `sample_weight`, and take the weights as
    inputs. Their layout may change between releases: to deploy a model, use `to_onnx`.

    Parameters
    ----------
    estimator : estimator
        A fitted skort estimator.

    folder : str or path-like
        Where to write. It is made if need be, and files of these names are replaced.

    Returns
    -------
    paths : dict of str to pathlib.Path
        The file `<key>.onnx` for each of the keys:

        'forward'
            From `X` to the raw predictions, before any link.
        'gradient'
            The loss of a batch, and its gradient.
        'training'
            A loop over batches, with the update rule. With ``solver='lbfgs'`` there is
            none, as scipy makes the updates.

    Examples
    --------
    >>> import tempfile, skort
    >>> est = skort.ORTSGDRegressor().fit([[0], [1], [2]], [0, 1, 2])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in skort.save_graphs(est, folder).values()]
    ['forward.onnx', 'gradient.onnx', 'training.onnx']
    """
    if not isinstance(estimator, BaseORTEstimator):
        raise TypeError(
            f"save_graphs needs a skort estimator. Got {type(estimator).__name__}."
        )
    estimator._check_fitted()
    estimator._check_params(incremental=False)
    network, _ = estimator._model(estimator._model_dtype())
    form, loss = _form(estimator), estimator._loss(network)
    models = {
        "forward": forward_model(network, links.identity),
        "gradient": gradient_model(network, form, loss, estimator.gradients),
    }
    if getattr(estimator, "solver", None) != "lbfgs":
        models["training"] = training_model(estimator._step(network, form))

    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = {name: Path(folder, f"{name}.onnx") for name in models}
    for name, model in models.items():
        onnx.save_model(model, paths[name])
    return paths


def _form(estimator: BaseORTEstimator) -> Form:
    if not isinstance(estimator, BaseClassifier):
        return Form()
    return Form(
        coded=len(estimator.classes_) > 2 and not estimator._multilabel,
        # A linear model's step applies the classes' weights itself.
        weighted=isinstance(estimator, BaseNetworkEstimator)
        and estimator.class_weight is not None,
    )
