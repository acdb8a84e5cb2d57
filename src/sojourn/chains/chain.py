"""A finite Markov chain: its classes, and where it ends up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sojourn.arrays import Array, kernel
from sojourn.chains.elimination import Elimination


@kernel
def _first_reached(starts: Array, sources: Array, order: Array, first: Array) -> None:
    """For each state, the earliest in `order` that it can reach, by searching backwards."""
    stack = np.empty(len(order), np.int64)
    for target in order:
        if first[target] < 0:
            first[target], stack[0], depth = target, target, 1
            while depth:
                depth -= 1
                state = stack[depth]
                for source in sources[starts[state] : starts[state + 1]]:
                    if first[source] < 0:
                        first[source], stack[depth] = target, source
                        depth += 1


@dataclass(frozen=True, eq=False)
class Chain:
    """`moves[i, j]` is the probability or rate of going from i to another state j.

    `stay` is the probability of not moving in a step, or None in continuous time.
    """

    moves: Any
    stay: Array | None

    @classmethod
    def of(cls, matrix: Any, discrete: bool) -> Self:
        """From a transition matrix, or a matrix of rates whose diagonal is ignored."""
        matrix = sparse.csr_array(matrix, dtype=float)
        moves = sparse.csr_array(sparse.triu(matrix, 1) + sparse.tril(matrix, -1))
        moves.eliminate_zeros()
        moves.sort_indices()
        return cls(moves, matrix.diagonal() if discrete else None)

    def __len__(self) -> int:
        return int(self.moves.shape[0])

    @property
    def discrete(self) -> bool:
        return self.stay is not None

    @cached_property
    def exits(self) -> Array:
        """The probability or rate of leaving each state."""
        return np.asarray(self.moves.sum(axis=1))

    @cached_property
    def matrix(self) -> Any:
        """P in discrete time, the generator in continuous time."""
        diagonal = -self.exits if self.stay is None else self.stay
        return sparse.csr_array(self.moves + sparse.diags_array(diagonal))

    @cached_property
    def classes(self) -> Array:
        """The number of each state's communicating class."""
        return np.asarray(csgraph.connected_components(self.moves, connection="strong")[1])

    @cached_property
    def recurrent(self) -> Array:
        """Whether each state's class is closed."""
        source, target = (self.classes[ends] for ends in self.moves.nonzero())
        return ~np.isin(self.classes, source[source != target])

    def closed_classes(self, within: Array) -> list[Array]:
        """The closed classes among the states marked `within`, in order of their first states."""
        states = np.flatnonzero(self.recurrent & within)
        states = states[np.argsort(self.classes[states], kind="stable")]
        groups = np.split(states, np.flatnonzero(np.diff(self.classes[states])) + 1)
        return sorted(groups, key=lambda group: group[0])

    def _first_reached(self, order: Array, backwards: bool = False) -> Array:
        links = self.moves if backwards else self.moves.tocsc()
        first = np.full(len(self), -1)
        _first_reached(links.indptr.astype(int), links.indices.astype(int), order, first)
        return first

    def reachable(self, start: Array) -> Array:
        """Whether each state can be reached from those at which `start` is not 0."""
        order = np.argsort(start == 0, kind="stable")
        return np.asarray(start[self._first_reached(order, backwards=True)] != 0)

    def future_range(self, values: Array) -> tuple[Array, Array]:
        """For each state, the least and the greatest of `values` on the states it can reach."""
        undefined = np.isnan(values)
        down, up = (np.argsort(np.where(undefined, -np.inf, x)) for x in (values, -values))
        return values[self._first_reached(down)], values[self._first_reached(up)]

    def within(self, states: Array) -> Elimination:
        """The chain run until it leaves `states`, which are indices."""
        rows, outside = self.moves[states], np.ones(len(self))
        outside[states] = 0.0
        return Elimination(rows[:, states], rows @ outside)

    def absorption(self, start: Array) -> Array:
        """The law of the first recurrent state that is visited."""
        transient = np.flatnonzero(self.reachable(start) & ~self.recurrent)
        if len(transient):
            start = (
                start + self.within(transient).occupation(start[transient]) @ self.moves[transient]
            )
        return np.where(self.recurrent, start, 0.0)

    def limit(self, start: Array) -> Array:
        """The limit of time averages: each class's stationary law, by its chance of being met."""
        classes, law = self.closed_classes(self.reachable(start)), np.zeros(len(self))
        entry = self.absorption(start) if len(classes) > 1 else None
        for states in classes:
            stationary = self.within(states).stationary() if len(states) > 1 else 1.0
            law[states] = stationary * (1.0 if entry is None else entry[states].sum())
        return law
