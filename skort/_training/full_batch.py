"""The loss and gradient of a whole data set, summed over chunks, for L-BFGS."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import onnx

from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.shapes import take
from skort._pieces.losses import Loss
from skort._runtime.devices import Device
from skort._runtime.session import CACHE_SIZE, Session
from skort._training.feeds import Chunk, Form
from skort._training.inference import rows_per_call
from skort._training.network_step import NetworkNumbers, penalise, penalty_value
from skort._training.objective import predictions_and_gradients
from skort._training.packing import Group
from skort._training.rewrites import tuned
from skort._training.sizing import training_threads
from skort._training.source import BatchSource

#: A compacted sparse batch grows with the square of its rows.
_COMPACT_ROWS = 128


def gradient_model(
    network: Network, form: Form, loss: Loss, gradients: str
) -> onnx.ModelProto:
    """Return the graph of one chunk's share of the loss and of its flat gradient."""
    chunk = Chunk(network, form)
    share, *rest = chunk.numbers(1 + len(NetworkNumbers._fields))
    h = NetworkNumbers(*rest)
    group = _all_weights(network)
    joined = chunk.feed("weights", network.dtype, group.shape)
    y = take(chunk.y, 0)
    raw, grads = predictions_and_gradients(
        network,
        group.split(joined),
        chunk.X(0),
        y,
        loss=loss,
        loss_parameter=h.loss_parameter,
        row_weight=share if chunk.weight is None else share * take(chunk.weight, 0),
        gradients=gradients,
    )
    (grad,), norms = penalise([group], [joined], [group.join(grads)], h, share, True)
    value = chunk.sum_by_step(loss.rows(y, raw, h.loss_parameter), chunk.weight) * share
    outputs = {"loss": value + penalty_value(norms, h, share), "gradient": grad}
    return to_model(chunk.inputs, tuned(outputs), "gradient")


def _all_weights(network: Network) -> Group:
    return Group(network.weights, range(len(network.weights)))


@lru_cache(maxsize=CACHE_SIZE)
def _compile(
    network: Network,
    form: Form,
    loss: Loss,
    gradients: str,
    n_threads: int,
    device: Device,
) -> Session:
    model = gradient_model(network, form, loss, gradients)
    return Session(model, n_threads, device, plan_memory=not form.sparse)


class FullBatchObjective:
    """A function of one float64 vector of weights, as scipy's optimizers take it."""

    def __init__(
        self,
        network: Network,
        source: BatchSource,
        n_samples: int,
        loss: Loss,
        h: NetworkNumbers,
        gradients: str,
        n_threads: int | None,
        device: Device,
    ) -> None:
        self._source = source
        self._dtype = network.dtype
        self._group = _all_weights(network)
        sparse = source.form.sparse
        limit = _COMPACT_ROWS if sparse else rows_per_call(network, sparse)
        size = min(n_samples, source.max_rows, limit)
        self._chunks = np.split(
            np.arange(n_samples)[None], range(size, n_samples, size), 1
        )
        weight = source.sample_weight
        share = 1 / (n_samples if weight is None else weight.sum(dtype=np.float64))
        # The first chunk brings the penalty.
        self._first = np.array([share, *h], np.float64)
        self._later = np.array([share, *h._replace(alpha=0.0)], np.float64)
        n_threads = training_threads(n_threads, network, size, sparse)
        self._session = _compile(
            network, source.form, loss, gradients, n_threads, device
        )

    def pack(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        return self._group.pack(weights).astype(np.float64).ravel()

    def unpack(self, vector: np.ndarray) -> list[np.ndarray]:
        return self._group.unpack(self._shaped(vector))

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        weights = self._session.device.put(self._shaped(vector))
        total, gradient = 0.0, np.zeros(len(vector))
        for i, index in enumerate(self._chunks):
            feeds = self._source.chunk(index)
            feeds.update(weights=weights, numbers=self._later if i else self._first)
            loss, grad = self._session.run(feeds)
            total += loss.item()
            gradient += grad.ravel()
        return total, gradient

    def _shaped(self, vector: np.ndarray) -> np.ndarray:
        return vector.astype(self._dtype).reshape(self._group.shape)
