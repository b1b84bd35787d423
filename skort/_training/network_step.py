"""One step of a network: loss, penalty, backward pass and update rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from skort._graph.network import Network
from skort._graph.serialize import to_model
from skort._graph.shapes import take
from skort._graph.tensor import ROWS, Shape, Tensor, constant, op, placeholder, scope
from skort._pieces import penalties, schedules
from skort._pieces.custom_rule import TracedRule
from skort._pieces.losses import Loss
from skort._pieces.optimizers import BUILTIN_RULES, UpdateRule
from skort._runtime.session import CACHE_SIZE, Session
from skort._training.dropout import mask_name
from skort._training.feeds import Chunk, Form
from skort._training.loop import STEPS, State, loop
from skort._training.objective import predictions_and_gradients
from skort._training.packing import WEIGHT, Arrays, Group, Packing


class NetworkNumbers(NamedTuple):
    """Floats when they are fed, float64 scalar tensors in the graph."""

    rate: Any = 0.0
    alpha: Any = 0.0
    l1_ratio: Any = 0.0
    loss_parameter: Any = 0.0
    momentum: Any = 0.0
    beta_1: Any = 0.0
    beta_2: Any = 0.0
    epsilon: Any = 0.0
    weight_decay: Any = 0.0
    max_grad_norm: Any = 0.0
    dropout: Any = 0.0
    n_steps: Any = 0.0


def _bind(rule: str | TracedRule, h: NetworkNumbers) -> UpdateRule:
    return BUILTIN_RULES[rule](h) if isinstance(rule, str) else rule


class Layout:
    """Where the engine keeps a network's weights and an update rule's slots."""

    def __init__(self, network: Network, rule: str | TracedRule) -> None:
        self.packing = Packing(network.weights, join=isinstance(rule, str))
        init = _bind(rule, NetworkNumbers()).init
        weights, self._initial = [], {}
        #: The names of each group's slots, its weights among them.
        self.slots = []
        for group in self.packing.groups:
            weights.append(placeholder(group.key(WEIGHT), network.dtype, group.shape))
            slots = init(weights[-1])
            self.slots.append([WEIGHT, *slots])
            self._initial.update({group.key(name): x for name, x in slots.items()})
        tensors = {x.name: x for x in weights} | self._initial
        self.types = {name: (x.dtype, x.shape) for name, x in tensors.items()}
        self._init = (
            Session(to_model(weights, self._initial), optimize=False)
            if self._initial
            else None
        )

    def start(self, weights: Sequence[np.ndarray]) -> Arrays:
        """Return the state before the first step."""
        state = self.packing.pack([{WEIGHT: weight} for weight in weights])
        if self._init is not None:
            state.update(zip(self._initial, self._init.run(state)))
        return state

    def resume(
        self, weights: Sequence[np.ndarray], slots: Sequence[Arrays]
    ) -> Arrays | None:
        """Return the state made of stored slots, or None if they no longer fit."""
        try:
            state = self.packing.pack(
                [
                    {**own, WEIGHT: weight}
                    for own, weight in zip(slots, weights, strict=True)
                ]
            )
        except (KeyError, ValueError):
            return None
        if len(state) != len(self.types):
            return None
        for name, (dtype, shape) in self.types.items():
            if name not in state or state[name].shape != shape:
                return None
            state[name] = state[name].astype(dtype, copy=False)
        return state

    def unpack(self, state: Arrays) -> tuple[list[np.ndarray], list[Arrays]]:
        """Return the weights, and the slots of each, in the weights' own shapes."""
        slots = self.packing.unpack(state, self.slots)
        return [own.pop(WEIGHT) for own in slots], slots


layout_of = lru_cache(maxsize=CACHE_SIZE)(Layout)


@dataclass(frozen=True)
class NetworkStep:
    """A `trainer.Step`. The flags leave out the nodes of what is switched off."""

    network: Network
    form: Form
    loss: Loss
    rule: str | TracedRule
    gradients: str = "auto"
    dropout: bool = False
    l1: bool = False
    weight_decay: bool = False
    clip: bool = False
    cosine: bool = False

    hyperparameters = NetworkNumbers

    def state_types(self) -> dict[str, tuple[np.dtype, Shape]]:
        return layout_of(self.network, self.rule).types

    def graph(
        self,
        chunk: Chunk,
        state: State,
        h: NetworkNumbers,
        steps_done: Tensor,
        rows_done: Tensor,
    ) -> tuple[State, Tensor]:
        layout = layout_of(self.network, self.rule)
        groups = layout.packing.groups
        widths = self.network.mask_widths if self.dropout else ()
        kept = [
            chunk.feed(mask_name(layer), np.uint8, (STEPS, ROWS, width))
            for layer, width in enumerate(widths)
        ]
        step_numbers = steps_done + 1 + chunk.counter()
        # As in scikit-learn, loss and penalty are both divided by the batch's weight.
        n_rows = total = chunk.n_rows.astype(np.float64)
        if chunk.weight is not None:
            total = op("ReduceSum", chunk.weight, [1, 2], keepdims=0).astype(np.float64)

        def body(i: Tensor, state: State) -> tuple[State, list[Tensor]]:
            share = 1 / (total if chunk.weight is None else take(total, i))
            joined = [state[group.key(WEIGHT)] for group in groups]
            dtype = self.network.dtype
            raw, grads = predictions_and_gradients(
                self.network,
                layout.packing.split(joined),
                chunk.X(i),
                take(chunk.y, i),
                loss=self.loss,
                loss_parameter=h.loss_parameter,
                row_weight=share
                if chunk.weight is None
                else share * take(chunk.weight, i),
                gradients=self.gradients,
                masks=[take(k, i).astype(dtype) * (1 / (1 - h.dropout)) for k in kept],
            )
            with scope("penalty"):
                grads, norms = penalise(
                    groups, joined, layout.packing.join(grads), h, share, self.l1
                )
            with scope("update"):
                step = take(step_numbers, i)
                return self._update(layout, state, grads, h, step), [raw, *norms]

        state, (raw, *norms) = loop(body, state, chunk.n_steps, chunk.n_rows)
        rows = self.loss.rows(
            chunk.flatten(chunk.y), chunk.flatten(raw), h.loss_parameter
        )
        loss = chunk.sum_by_step(rows, chunk.weight) / total
        return state, n_rows * (loss + penalty_value(norms, h, 1 / total))

    def _update(
        self,
        layout: Layout,
        state: State,
        grads: Sequence[Tensor],
        h: NetworkNumbers,
        step: Tensor,
    ) -> State:
        rule = _bind(self.rule, h)
        rate = schedules.cosine(h.rate, step, h.n_steps) if self.cosine else h.rate
        if self.clip:
            grads = penalties.clip_by_norm(grads, h.max_grad_norm)
        new = {}
        for group, names, grad in zip(layout.packing.groups, layout.slots, grads):
            slots = {name: state[group.key(name)] for name in names}
            weight = slots.pop(WEIGHT)
            delta, slots = rule.update(grad, slots, weight, rate, step)
            if self.weight_decay and group.penalised.any():
                decay = (rate * h.weight_decay).astype(weight.dtype) * group.penalised
                delta = delta - decay * weight
            slots[WEIGHT] = weight + delta
            new.update({group.key(name): x for name, x in slots.items()})
        return new


def penalise(
    groups: Sequence[Group],
    weights: Sequence[Tensor],
    grads: Sequence[Tensor],
    h: NetworkNumbers,
    share: Tensor,
    l1: bool,
) -> tuple[list[Tensor], list[Tensor]]:
    """Add the penalty's gradient to `grads`; also return norms for `penalty_value`."""
    strengths = _l2(h, share), (h.alpha * h.l1_ratio * share if l1 else None)
    totals: list[Tensor] = []
    results = []
    for group, weight, grad in zip(groups, weights, grads):
        if group.penalised.any():
            term, norms = penalties.elastic_net(weight, group.penalised, *strengths)
            totals = [a + b for a, b in zip(totals, norms)] if totals else norms
            grad = grad + term
        results.append(grad)
    return results, totals


def penalty_value(norms: Sequence[Tensor], h: NetworkNumbers, share: Tensor) -> Tensor:
    return penalties.elastic_net_value(norms, _l2(h, share)) if norms else constant(0.0)


def _l2(h: NetworkNumbers, share: Tensor) -> Tensor:
    return h.alpha * (1 - h.l1_ratio) * share
