"""Running a step over batches. Every estimator's stochastic training comes here."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import onnx

from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import Shape, Tensor, placeholder
from skort._runtime.devices import CPU, Device, to_numpy
from skort._runtime.session import CACHE_SIZE, Session
from skort._training.feeds import Chunk, Form
from skort._training.loop import State
from skort._training.rewrites import tuned
from skort._training.sizing import steps_per_call
from skort._training.source import BatchSource

#: Calls end at multiples of this step count, where tiny numbers are flushed.
_PERIOD = 256

#: Makes further feeds for a call from its first step, its steps, and the batch size.
ExtraFeeds = Callable[[int, int, int], Mapping[str, np.ndarray]]


class Step(Hashable, Protocol):
    """The structure of one training step. Sessions are cached under it."""

    @property
    def network(self) -> Network: ...

    @property
    def form(self) -> Form: ...

    @property
    def hyperparameters(self) -> Any:
        """A NamedTuple type of numbers. They are fed: a change builds nothing."""

    def state_types(self) -> dict[str, tuple[np.dtype, Shape]]: ...

    def graph(
        self, chunk: Chunk, state: State, h: Any, steps_done: Tensor, rows_done: Tensor
    ) -> tuple[State, Tensor]:
        """Return the state after the chunk, and each step's share of the total loss."""


def training_model(step: Step) -> onnx.ModelProto:
    chunk = Chunk(step.network, step.form)
    steps_done, rows_done, *h = chunk.numbers(2 + len(step.hyperparameters._fields))
    state = _placeholders(step)
    new, loss = step.graph(
        chunk, state, step.hyperparameters(*h), steps_done, rows_done
    )
    outputs = {"loss": loss, **{f"new/{name}": new[name] for name in state}}
    return to_model([*chunk.inputs, *state.values()], tuned(outputs), "training")


def _flush_model(step: Step) -> onnx.ModelProto:
    """Zero the numbers that are about to become denormal, and so slow on many CPUs.

    Moments, and the weights of dead units, decay that far in a long fit. The runtime's
    own switch for this would change the arithmetic of the whole calling thread.
    """
    state = _placeholders(step)
    outputs = {}
    for name, x in state.items():
        limits = np.finfo(x.dtype.name)
        outputs[f"new/{name}"] = x * (abs(x) >= float(limits.tiny / limits.eps))
    return to_model(list(state.values()), outputs, "flush")


def _placeholders(step: Step) -> State:
    return {name: placeholder(name, *kind) for name, kind in step.state_types().items()}


@lru_cache(maxsize=CACHE_SIZE)
def _compile(
    step: Step, n_threads: int, device: Device
) -> tuple[Session, Session, list[str]]:
    train = Session(
        training_model(step), n_threads, device, plan_memory=not step.form.sparse
    )
    return train, Session(_flush_model(step), 1, device), list(step.state_types())


class Trainer:
    """Holds the state on the device, and advances it by a bounded call at a time."""

    def __init__(
        self,
        step: Step,
        source: BatchSource,
        state: Mapping[str, np.ndarray],
        n_threads: int,
        device: Device,
        steps_done: int = 0,
    ) -> None:
        self.steps_done = steps_done
        self.rows_done = 0
        self._network = step.network
        self._source = source
        self._train, self._flush, self._names = _compile(step, n_threads, device)
        self._state: Mapping[str, Any] = state
        self._is_first_call = True

    def read(self) -> dict[str, np.ndarray]:
        return {name: to_numpy(value) for name, value in self._state.items()}

    def pause(self) -> bool:
        """Let go of the data. Return whether `read` gives the state's own memory."""
        del self._source
        return self._train.device == CPU

    def go_on(self, source: BatchSource) -> None:
        self._source, self._is_first_call = source, True

    def write(self, state: Mapping[str, np.ndarray]) -> None:
        self._state = {name: state[name] for name in self._names}

    def run(
        self,
        order: np.ndarray,
        batch_size: int,
        h: Sequence[float],
        skip_weightless: bool = True,
        extra_feeds: ExtraFeeds | None = None,
    ) -> Any:
        """Take a step for each batch of `order`; return the rows' total loss."""
        n_full = len(order) // batch_size * batch_size
        total = 0.0
        for index in (order[:n_full].reshape(-1, batch_size), order[None, n_full:]):
            if not index.size:
                continue
            limit = self._steps_per_call(index.shape[1]) if len(index) > 1 else 1
            while len(index):
                n_steps = min(limit, _PERIOD - self.steps_done % _PERIOD)
                now, index = index[:n_steps], index[n_steps:]
                weight = self._source.sample_weight
                if skip_weightless and weight is not None:
                    now = now[weight[now].sum(axis=1) != 0]
                if len(now):
                    total = total + self._call(now, h, extra_feeds)
        return total

    def _steps_per_call(self, n_rows: int) -> int:
        limit = steps_per_call(self._network, n_rows, self._source.form.sparse)
        return max(1, min(limit, self._source.max_rows // n_rows))

    def _call(
        self, index: np.ndarray, h: Sequence[float], extra_feeds: ExtraFeeds | None
    ) -> Any:
        # Binding values to the device pays from the second call on. A small
        # partial_fit makes only one.
        lone, self._is_first_call = self._is_first_call, False
        feeds = self._source.chunk(index, resident=not lone)
        feeds["numbers"] = np.array([self.steps_done, self.rows_done, *h], np.float64)
        if extra_feeds is not None:
            feeds.update(extra_feeds(self.steps_done, *index.shape))
        feeds.update(self._state)
        loss, *values = (self._train.run if lone else self._train.run_on_device)(feeds)
        steps_done = self.steps_done + len(index)
        if steps_done % _PERIOD == 0:
            values = self._flush.run_on_device(dict(zip(self._names, values)))
        self._state, self.steps_done = dict(zip(self._names, values)), steps_done
        self.rows_done += index.size
        losses = to_numpy(loss)
        return losses[0] if len(losses) == 1 else losses.sum(axis=0)
