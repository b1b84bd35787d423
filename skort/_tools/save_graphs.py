"""Writing out the graphs that an estimator runs."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from skort._engines.fused.plan import make_plan
from skort._engines.fused.values import UnsupportedError
from skort._engines.standard.model import standard_model
from skort._estimators.base import BaseORTEstimator
from skort._estimators.neural import BaseNeuralEstimator
from skort._estimators.tasks import Classification
from skort._formulas import links
from skort._inference.predict import forward_program
from skort._steps.data import Form
from skort._steps.gradient_step import GradientStep
from skort._steps.network_step import NetworkStep

_NAMES = "forward.onnx", "gradient.onnx", "training.onnx", "plan.txt"
_PLAN_HEADING = b"# Written by skort.save_graphs\n"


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
        Where to write. It is made if need be. The files of an earlier call are
        replaced or removed, and no other is touched.

    Returns
    -------
    paths : dict of str to pathlib.Path
        The file `<key>.onnx`, in standard operators, for each of the keys:

        'forward'
            From `X` to the raw predictions, before any link.
        'gradient'
            The loss and its gradients, summed over batches.
        'training'
            A loop over batches, with the update rule. With ``solver='lbfgs'`` there is
            none, as scipy makes the updates.

        If the fused engine can run the last of these, its list of kernels is written
        beside them as `plan.txt`.

    Raises
    ------
    FileExistsError
        If another file has one of these names. Nothing is written then.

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
    model = estimator._snapshot()
    model._check_params(incremental=False)
    network, _ = model._model(model._model_dtype())
    form = _form(model)
    gradients = getattr(model, "gradients", "auto")
    objective = NetworkStep(network, model._loss(network), "adam", gradients, l1=True)
    programs = [
        forward_program(network, links.identity),
        GradientStep(objective).program(form),
    ]
    if getattr(model, "solver", None) != "lbfgs":
        programs.append(model._step(network).program(form))

    paths = {x.name: Path(folder, f"{x.name}.onnx") for x in programs}
    files = {paths[x.name]: standard_model(x).SerializeToString() for x in programs}
    with suppress(UnsupportedError):
        if model.engine != "standard":
            plan = str(make_plan(programs[-1]))
            files[Path(folder, "plan.txt")] = _PLAN_HEADING + plan.encode()
    _write(Path(folder), files)
    return paths


def _write(folder: Path, files: dict[Path, bytes]) -> None:
    earlier = {folder / name for name in _NAMES if _was_saved_here(folder / name)}
    for path in files.keys() - earlier:
        if os.path.lexists(path):
            raise FileExistsError(
                f"{path} exists, and save_graphs did not write it. Move it, or choose "
                "another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    # A full disk must not cost the earlier files, so they are replaced last.
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        for path, content in files.items():
            Path(drafts, path.name).write_bytes(content)
        for path in earlier - files.keys():
            path.unlink()
        for path in files:
            Path(drafts, path.name).replace(path)


def _was_saved_here(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.suffix == ".txt":
        return path.read_bytes().startswith(_PLAN_HEADING)
    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        return False
    # An export is named after its estimator, or has metadata.
    signature = model.producer_name, model.graph.name, len(model.metadata_props)
    return signature == ("skort", path.stem, 0)


def _form(model: BaseORTEstimator) -> Form:
    if not isinstance(task := model._task, Classification):
        return Form()
    # A linear model's step applies the classes' weights itself.
    is_weighted = (
        isinstance(model, BaseNeuralEstimator) and task.class_weight is not None
    )
    return Form(coded=task.out_activation == "softmax", weighted=is_weighted)
