"""Running a step over batches. Every estimator's stochastic training comes here."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, lru_cache, partial
from typing import Any, Protocol

import numpy as np
import onnx

from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.tensor import Shape, Tensor, placeholder
from skort._runtime.devices import CPU, Device, to_numpy
from skort._runtime.session import CACHE_SIZE, Session
from skort._runtime.threads import choose_threads, read_ahead
from skort._training.feeds import Chunk, Form
from skort._training.loop import State
from skort._training.rewrites import tuned
from skort._training.sizing import steps_per_call, training_threads
from skort._training.source import BatchSource

#: Calls end at multiples of this step count, where tiny numbers are flushed.
_PERIOD = 256
#: With this many calls in a row, a thread that prepares the next one pays.
_MIN_CALLS_AHEAD = 4

#: The step count before a call, and the rows of each of its batches.
_Call = tuple[int, np.ndarray]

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
        n_threads: int | None,
        batch_size: int,
        device: Device,
        steps_done: int = 0,
    ) -> None:
        self._requested_threads = n_threads
        n_threads = training_threads(
            n_threads, step.network, batch_size, step.form.sparse
        )
        self.steps_done = steps_done
        self.rows_done = 0
        self._network = step.network
        self._source = source
        self._train, self._flush, self._names = _compile(step, n_threads, device)
        self._state: Mapping[str, Any] = state
        self._is_fresh = True

    def read(self) -> dict[str, np.ndarray]:
        return {name: to_numpy(value) for name, value in self._state.items()}

    def pause(self) -> bool:
        """Let go of the data. Return whether `read` gives the state's own memory."""
        del self._source
        return self._train.device == CPU

    def go_on(self, source: BatchSource) -> None:
        self._source, self._is_fresh = source, True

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
        calls = list(self._plan(order, batch_size, skip_weightless))
        # Binding values to the device does not pay for the one call of a partial_fit.
        lone, self._is_fresh = self._is_fresh and len(calls) == 1, False
        session_run = self._train.run if lone else self._train.run_on_device
        ahead = len(calls) >= _MIN_CALLS_AHEAD and self._has_spare_thread

        def read(call: _Call) -> dict[str, Any]:
            first_step, index = call  # nothing runs while the first call is read
            feeds = self._source.chunk(index, not lone, ahead and call is not calls[0])
            if extra_feeds is not None:
                feeds.update(extra_feeds(first_step, *index.shape))
            return feeds

        # With map, no variable holds a spent chunk while the next but one is read.
        with closing(read_ahead(read, calls, ahead)) as chunks:
            return sum(map(partial(self._call, session_run, h), chunks), 0.0)

    @cached_property
    def _has_spare_thread(self) -> bool:
        busy = self._train.n_threads
        return choose_threads(self._requested_threads, busy + 1) > busy

    def _plan(
        self, order: np.ndarray, batch_size: int, skip_weightless: bool
    ) -> Iterator[_Call]:
        n_full = len(order) // batch_size * batch_size
        step, weight = self.steps_done, self._source.sample_weight
        for index in (order[:n_full].reshape(-1, batch_size), order[None, n_full:]):
            if not index.size:
                continue
            limit = self._steps_per_call(index.shape[1]) if len(index) > 1 else 1
            while len(index):
                n_steps = min(limit, _PERIOD - step % _PERIOD)
                now, index = index[:n_steps], index[n_steps:]
                if skip_weightless and weight is not None:
                    now = now[weight[now].sum(axis=1) != 0]
                if len(now):
                    yield step, now
                    step += len(now)

    def _steps_per_call(self, n_rows: int) -> int:
        limit = steps_per_call(self._network, n_rows, self._source.form.sparse)
        return max(1, min(limit, self._source.max_rows // n_rows))

    def _call(
        self, run: Callable[..., list[Any]], h: Sequence[float], feeds: dict[str, Any]
    ) -> Any:
        index = feeds["index"]
        feeds["numbers"] = np.array([self.steps_done, self.rows_done, *h], np.float64)
        feeds.update(self._state)
        loss, *values = run(feeds)
        steps_done = self.steps_done + len(index)
        if steps_done % _PERIOD == 0:
            values = self._flush.run_on_device(dict(zip(self._names, values)))
        self._state, self.steps_done = dict(zip(self._names, values)), steps_done
        self.rows_done += index.size
        losses = to_numpy(loss)
        return losses[0] if len(losses) == 1 else losses.sum(axis=0)
