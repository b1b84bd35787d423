"""Running a model's forward and backward passes apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from skort._graph.serialize import to_model
from skort._graph.tensor import Tensor, placeholder
from skort._graph.walk import nodes_of, transform
from skort._models.imported.model import UserModel
from skort._models.imported.reading import ModelSource
from skort._runtime.session import Session
from skort._runtime.threads import choose_threads
from skort._tools.gradient import derive

_WEIGHTS_PER_THREAD = 100_000


class ForwardBackward:
    """The two passes of a model, for a training loop that is written by hand.

    Parameters
    ----------
    model : onnx.ModelProto, bytes or path-like
        The model. It is not changed.

    wrt : list of str, default=None
        The initializers and inputs to differentiate by, as in :func:`gradient`.

    gradients : {"auto", "builtin", "onnxruntime-training"}, default="auto"
        Who derives the backward pass, as in :func:`gradient`.

    Attributes
    ----------
    weights : dict of str to ndarray
        A copy of each initializer in `wrt`. :meth:`forward` reads them, so a loop
        trains by changing them.

    Examples
    --------
    >>> import numpy as np, onnx.parser, skort
    >>> model = onnx.parser.parse_model('''
    ...     <opset_import: ["" : 18]>
    ...     line (double[N] x) => (double[N] y) <double[1] slope = {0}> {
    ...         y = Mul(x, slope)
    ...     }''')
    >>> passes = skort.ForwardBackward(model)
    >>> x = np.array([1.0, 2.0])
    >>> for _ in range(30):
    ...     residual = passes.forward({"x": x})["y"] - 3 * x
    ...     passes.weights["slope"] -= 0.1 * passes.backward({"y": residual})["slope"]
    >>> passes.weights["slope"].round(3)
    array([3.])
    """

    def __init__(
        self,
        model: ModelSource,
        wrt: str | Iterable[str] | None = None,
        *,
        gradients: str = "auto",
    ) -> None:
        loaded = UserModel.load(model)
        self._inputs, outputs, self._seeds, found = derive(loaded, wrt, None, gradients)
        self._defaults = {
            k: v for k, v in loaded.initializers.items() if k in self._inputs
        }
        self.weights = {k: v.copy() for k, v in self._defaults.items() if k in found}
        self._names = list(outputs), list(found)

        kept = _kept_for_backward(
            self._inputs.values(), outputs.values(), found.values()
        )
        stand_ins = {
            x: placeholder(f"skort/kept_{i}", x.dtype, x.known_shape)
            for i, x in enumerate(kept)
        }
        # They are separate outputs even if they are also inputs or outputs, so that the
        # caller is free to overwrite those before the backward pass.
        outputs |= {stand_in.name: x for x, stand_in in stand_ins.items()}
        results = transform(list(found.values()), replace=stand_ins)
        size = sum(array.size for array in loaded.initializers.values())
        n_threads = choose_threads(None, size / _WEIGHTS_PER_THREAD)
        self._forward = Session(to_model([*self._inputs.values()], outputs), n_threads)
        self._backward = Session(
            to_model(
                [*stand_ins.values(), *self._seeds.values()],
                {f"skort/gradient_{i}": g for i, g in enumerate(results)},
            ),
            n_threads,
        )
        self._last: tuple[dict[str, np.ndarray], dict[str, tuple[int, ...]]] | None = (
            None
        )

    def forward(self, feeds: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Run the model, and keep what :meth:`backward` needs.

        Parameters
        ----------
        feeds : dict of str to ndarray or OrtValue
            The model's inputs. A value for one of `weights` takes its place in this
            call.

        Returns
        -------
        outputs : dict of str to ndarray
            The model's outputs.
        """
        self._last = None
        _require_mapping(feeds, "feeds", self._inputs.keys() - self._defaults.keys())
        arrays = _checked(
            {**self._defaults, **self.weights, **feeds}, self._inputs, "input"
        )
        if missing := [name for name in self._inputs if name not in arrays]:
            raise ValueError(f"The feeds lack the model's inputs {missing}.")
        for name in feeds:
            _refuse_empty(name, arrays[name], self._inputs[name])
        values = dict(zip(self._forward.outputs, self._forward.run(arrays)))
        outputs = {name: values.pop(name) for name in self._names[0]}
        self._last = values, {name: outputs[name].shape for name in self._seeds}
        return outputs

    def backward(self, output_grads: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Return the gradients at the latest call of :meth:`forward`.

        Parameters
        ----------
        output_grads : dict of str to ndarray or OrtValue
            The gradient of your loss by each float output, under the output's name. One
            that is left out counts as zero.

        Returns
        -------
        gradients : dict of str to ndarray
            The gradient of your loss by each name in `wrt`.
        """
        if self._last is None:
            raise ValueError("Call forward before backward.")
        _require_mapping(output_grads, "output_grads", self._seeds)
        kept, shapes = self._last
        given = _checked(output_grads, self._seeds, "float output")
        feeds = dict(kept)
        for name, seed in self._seeds.items():
            array = given[name] if name in given else np.zeros(shapes[name], seed.dtype)
            if array.shape != shapes[name]:
                raise ValueError(
                    f"The gradient of {name!r} must have that output's shape "
                    f"{shapes[name]}. Got {array.shape}."
                )
            feeds[seed.name] = array
        return dict(zip(self._names[1], self._backward.run(feeds)))

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "A ForwardBackward can't be pickled or copied, as it holds onnxruntime "
            "sessions. Keep its `weights`, and assign them to a new one."
        )


def _kept_for_backward(
    inputs: Iterable[Tensor], outputs: Iterable[Tensor], gradients: Iterable[Tensor]
) -> list[Tensor]:
    """Return the values of the forward pass that the backward pass reads."""
    forward = set(nodes_of(outputs))
    values = {*inputs, *(x for node in forward for x in node.outputs)}
    read = [x for n in nodes_of(gradients) if n not in forward for x in n.inputs]
    return [x for x in dict.fromkeys(read) if x is not None and x in values]


def _require_mapping(values: Any, argument: str, names: Iterable[str]) -> None:
    if not isinstance(values, Mapping):
        raise TypeError(
            f"{argument} must be a dict of arrays under the names {sorted(names)}. Got "
            f"{type(values).__name__}."
        )


def _refuse_empty(name: str, array: np.ndarray, declared: Tensor) -> None:
    """Keep an empty array from onnxruntime, where some kernels crash or hang on one."""
    if array.size == 0 and 0 not in (declared.known_shape or ()):
        raise ValueError(
            f"{name!r} is empty: its shape is {array.shape}. Each axis needs at least "
            "one entry."
        )


def _checked(
    values: Mapping[str, Any], tensors: Mapping[str, Tensor], kind: str
) -> dict[str, np.ndarray]:
    arrays = {}
    for name, value in values.items():
        if name not in tensors:
            raise ValueError(
                f"{name!r} is no {kind} of the model: use {list(tensors)}."
            )
        array = np.asarray(value.numpy() if hasattr(value, "is_tensor") else value)
        dtype, shape = tensors[name].dtype, tensors[name].known_shape
        if not np.can_cast(array.dtype, dtype, "same_kind"):
            raise ValueError(f"{name!r} must hold {dtype}. Got {array.dtype}.")
        if shape is not None and (
            array.ndim != len(shape)
            or any(isinstance(n, int) and n != m for n, m in zip(shape, array.shape))
        ):
            raise ValueError(
                f"{name!r} must have the shape {shape}. Got {array.shape}."
            )
        arrays[name] = np.asarray(array, dtype, order="C")
    return arrays
