"""An order in which to eliminate states so that few new links arise.

It is the approximate minimum degree order of Amestoy, Davis and Duff (1996). An eliminated state
becomes an "element" that stands for the clique of its neighbours, so the graph never grows.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sojourn.arrays import Array, inline, kernel

MAX_ENTRIES = 30_000_000  # At 36 bytes each in the factors.
_LIVE, _HUB, _ELEMENT, _ABSORBED = range(4)


class Ordering(NamedTuple):
    """State `order[k]` goes k-th, and is then linked to those at `later[starts[k]:starts[k+1]]`."""

    order: Array
    starts: Array
    later: Array


@inline
def _file(queue: Array, state: int, degree: int) -> None:
    """`queue` holds a ring of states for each degree d, whose head is at n + d."""
    head = len(queue) // 2 + degree
    queue[state, 0], queue[state, 1] = head, queue[head, 1]
    queue[queue[head, 1], 0], queue[head, 1] = state, state


@inline
def _unfile(queue: Array, state: int) -> None:
    before, after = queue[state, 0], queue[state, 1]
    queue[before, 1], queue[after, 0] = after, before


@kernel
def _minimum_degree(
    first: Array,
    links: Array,
    role: Array,
    budget: float,
    order: Array,
    starts: Array,
    later: Array,
) -> bool:
    """Order the live states. False once the elimination is sure to cost more than `budget`."""
    n = len(role)
    length = first[1:] - first[:-1]
    degree, turn, outside = length.copy(), np.empty(n, np.int64), np.empty(n, np.int64)
    stamp, queue = np.full(n, -1), np.repeat(np.arange(2 * n), 2).reshape(-1, 2)
    live = np.flatnonzero(role == _LIVE)
    for state in live[::-1]:
        _file(queue, state, degree[state])
    least, work = 0, 0.0
    for k in range(len(live)):
        while queue[n + least, 1] == n + least:
            least += 1
        pivot = queue[n + least, 1]
        _unfile(queue, pivot)
        order[k], turn[pivot], role[pivot], stamp[pivot], end = pivot, k, _ELEMENT, k, starts[k]
        if end + n - k > len(later):
            return False
        # The clique: the pivot's neighbours, and those of the elements that it was in.
        for q in range(first[pivot], first[pivot] + length[pivot]):
            node = links[q]
            merged = role[node] == _ELEMENT
            low, high = (starts[turn[node]], starts[turn[node] + 1]) if merged else (0, 1)
            role[node] = _ABSORBED if merged else role[node]
            for r in range(low, high):
                state = later[r] if merged else node
                if stamp[state] != k:
                    stamp[state], later[end], end = k, state, end + 1
        starts[k + 1], clique = end, later[starts[k] : end]
        work += len(clique) ** 2 / 2
        if work + len(clique) ** 3 / 6 > budget:
            return False
        # How much of each other element lies outside the clique.
        for state in clique:
            for q in range(first[state], first[state] + length[state] * (role[state] == _LIVE)):
                node = links[q]
                if role[node] == _ELEMENT and node != pivot:
                    if stamp[node] != k:
                        stamp[node], outside[node] = k, starts[turn[node] + 1] - starts[turn[node]]
                    outside[node] -= 1
        for state in clique:
            if role[state] == _HUB:
                continue
            kept, reach = first[state], 0
            for q in range(first[state], first[state] + length[state]):
                node = links[q]
                if role[node] == _ELEMENT and node != pivot and outside[node] > 0:
                    links[kept], kept, reach = node, kept + 1, reach + outside[node]
                elif role[node] <= _HUB and stamp[node] != k:
                    links[kept], kept, reach = node, kept + 1, reach + 1
            links[kept], length[state] = pivot, kept + 1 - first[state]
            degree[state] = min(min(reach, degree[state]) + len(clique) - 1, n - k - 2)
            _unfile(queue, state)
            _file(queue, state, degree[state])
            least = min(least, degree[state])
    return True


def fill_reducing(moves: Any, budget: float) -> Ordering | None:
    """None if elimination would take more than `budget` updates, or too much memory."""
    n, graph = moves.shape[0], sparse.csr_array(moves + moves.T)
    degrees = np.diff(graph.indptr)
    # Keeping track of a state that is linked to very many would take quadratic time.
    is_hub = degrees > max(100, 3 * n**0.5, 10 * graph.nnz / n)
    hubs, room = np.flatnonzero(is_hub), min(MAX_ENTRIES, n * (n + 1) // 2)
    order, starts, later = np.empty(n, int), np.zeros(n + 1, int), np.empty(room, np.int32)
    links, roles = graph.indices.astype(np.int32), np.where(is_hub, _HUB, _LIVE)
    budget -= len(hubs) ** 3 / 6
    if budget < 0 or not _minimum_degree(
        graph.indptr.astype(int), links, roles, budget, order, starts, later
    ):
        return None
    rest = n - len(hubs)
    order[rest:], starts[rest:] = hubs, starts[rest] + np.cumsum([0, *range(len(hubs))[::-1]])
    later = np.concatenate([later[: starts[rest]], hubs[np.triu_indices(len(hubs), 1)[1]]])
    place = np.empty(n, np.int32)
    place[order] = np.arange(n)
    pattern = sparse.csr_array((np.ones(len(later), bool), place[later], starts), (n, n))
    pattern.sort_indices()
    return Ordering(order, starts, pattern.indices.astype(np.int32))
