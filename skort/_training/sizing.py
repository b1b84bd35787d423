"""How much work a call does, and how many threads it pays for."""

from __future__ import annotations

from skort._graph.cost import ENTRY_WORK, NODE_WORK, cost_of
from skort._graph.network import Network
from skort._runtime.threads import choose_threads

#: A call cannot be interrupted, so it does about this much: a fifth of a second.
CALL_WORK = 4e9
#: The work in one step that pays for one more thread.
_THREAD_WORK = 8e6
_UPDATE_PASSES = 15
#: Finding an entry's weights takes as long as this many entrywise operators.
_ENTRY_PASSES = 40


def row_work(network: Network, sparse: bool) -> float:
    """Estimate the forward pass of one row."""
    cost = cost_of(network)
    return cost.values * ENTRY_WORK if sparse else cost.work


def entry_work(network: Network) -> float:
    """Estimate what a stored entry of a sparse row adds to its `row_work`."""
    return ENTRY_WORK * (_ENTRY_PASSES + network.weights[0].shape[1])


def steps_per_call(network: Network, n_rows: int, sparse: bool) -> int:
    starting_nodes = 3 * NODE_WORK * cost_of(network).n_nodes
    return int(CALL_WORK / (_step_work(network, n_rows, sparse) + starting_nodes))


def training_threads(
    requested: int | None, network: Network, n_rows: int, sparse: bool
) -> int:
    return choose_threads(requested, _step_work(network, n_rows, sparse) / _THREAD_WORK)


def _step_work(network: Network, n_rows: int, sparse: bool) -> float:
    """Estimate a forward pass, a backward pass and an update."""
    update = _UPDATE_PASSES * ENTRY_WORK * cost_of(network).n_parameters
    return 3 * n_rows * row_work(network, sparse) + update
