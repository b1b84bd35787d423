"""Deriving the model that computes a model's gradients."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import onnx

from skort._autodiff.backward import backward
from skort._graph.serialize import to_model
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Tensor, placeholder
from skort._models.imported.editing import refuse_names_in_use
from skort._models.imported.model import UserModel
from skort._models.imported.reading import ModelSource


class Derivation(NamedTuple):
    """A model's two passes. Seeds and gradients go by the name of their tensor."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    seeds: dict[str, Tensor]
    gradients: dict[str, Tensor]


def derive(
    model: UserModel, wrt: str | Iterable[str] | None, loss: str | None, gradients: str
) -> Derivation:
    roots = model.float_outputs() if loss is None else [model.choose_output(loss)]
    names = model.select(wrt, roots, with_inputs=True)
    # An initializer that is also an input may be fed, unless it could be axes or sizes.
    floats = {name for name, x in model.initializers.items() if x.dtype.kind == "f"}
    open_names = [*(value.name for value in model.proto.graph.input), *names]
    inputs = model.placeholders(name for name in open_names if name in floats)
    outputs = model(inputs)
    if loss is None:
        seeds = {
            name: placeholder(
                f"{name}_grad", outputs[name].dtype, outputs[name].known_shape
            )
            for name in roots
        }
    elif all(size == 1 for size in outputs[loss].known_shape or ()):
        seeds = {loss: broadcast_like(1, outputs[loss])}
    else:
        raise ValueError(
            f"loss must name a scalar output, but {loss!r} has the shape "
            f"{outputs[loss].shape}. skort.add_loss adds one."
        )
    tensors = [inputs[name] for name in names]
    found = backward([outputs[y] for y in seeds], [*seeds.values()], tensors, gradients)
    results = {
        x.name: broadcast_like(0, x) if g is None else g for x, g in zip(tensors, found)
    }
    return Derivation(inputs, outputs, seeds if loss is None else {}, results)


def gradient(
    model: ModelSource,
    wrt: str | Iterable[str] | None = None,
    loss: str | None = None,
    *,
    gradients: str = "auto",
) -> onnx.ModelProto:
    """Return a model that also computes gradients.

    Parameters
    ----------
    model : onnx.ModelProto, bytes or path-like
        The model. It is not changed.

    wrt : list of str, default=None
        The initializers and inputs to differentiate by. A glob pattern picks among the
        initializers that train by default, and None takes all of those: see
        :func:`list_weights`.

    loss : str, default=None
        The scalar output to differentiate. With None, the new model has an input
        ``<output>_grad`` for each float output, and differentiates the sum of
        ``output * output_grad``.

    gradients : {"auto", "builtin", "onnxruntime-training"}, default="auto"
        Who derives the backward pass. "builtin" is skort's rule table, which writes
        standard operators. "onnxruntime-training" is that package's builder, whose
        operators only it can run. "auto" uses the table, and the builder, if it is
        installed, for what the table lacks.

    Returns
    -------
    model : onnx.ModelProto
        A model with the original outputs, and then ``<name>_grad`` for each name in
        `wrt`.

    Examples
    --------
    >>> import numpy as np, onnx.parser, onnxruntime, skort
    >>> model = onnx.parser.parse_model('''
    ...     <opset_import: ["" : 18]>
    ...     line (double[N] x) => (double[N] y) <double[1] slope = {2}> {
    ...         y = Mul(x, slope)
    ...     }''')
    >>> derived = skort.gradient(skort.add_loss(model), loss="loss")
    >>> session = onnxruntime.InferenceSession(derived.SerializeToString())
    >>> session.run(["slope_grad"], {"x": np.array([3.0]), "y_true": np.array([5.0])})
    [array([3.])]
    """
    loaded = UserModel.load(model)
    inputs, outputs, seeds, found = derive(loaded, wrt, loss, gradients)
    original = loaded.proto.graph
    refuse_names_in_use(original, [f"{name}_grad" for name in (*seeds, *found)])
    if both := sorted(seeds.keys() & found.keys()):
        raise ValueError(
            f"{both[0]!r} is an output of the model, so '{both[0]}_grad' would be both "
            "an input and an output. Pass loss=, or leave it out of wrt."
        )
    outputs |= {f"{name}_grad": g for name, g in found.items()}
    result = to_model(
        [*inputs.values(), *seeds.values()], outputs, original.name or "gradient"
    )

    graph = result.graph
    graph.initializer.extend(t for t in original.initializer if t.name in inputs)
    del graph.input[: len(inputs)]
    for position, value in enumerate(x for x in original.input if x.name in inputs):
        graph.input.insert(position, value)
    # The model's own declarations have the user's names for symbolic sizes.
    declared = {value.name: value.type for value in (*original.input, *original.output)}
    declared |= {f"{x}_grad": declared[x] for x in (*seeds, *found) if x in declared}
    for value in (*graph.input, *graph.output):
        if value.name in declared and declared[value.name].tensor_type.HasField(
            "shape"
        ):
            value.type.CopyFrom(declared[value.name])
    result.metadata_props.extend(loaded.proto.metadata_props)
    return result
