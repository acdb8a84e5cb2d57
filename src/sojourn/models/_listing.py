"""A chain with its states listed: what each one is worth, where paths start, and how they move."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from sojourn.arrays import Array, kernel
from sojourn.chains.chain import Chain
from sojourn.chains.convergence import Convergence
from sojourn.chains.histories import Histories
from sojourn.chains.pathlaw import PathLaw
from sojourn.chains.systems import Solved
from sojourn.errors import InputError
from sojourn.language.operators import saturated
from sojourn.language.tree import Expr, X
from sojourn.laws.law import Atoms, Law
from sojourn.models._alias import AliasTable
from sojourn.models.model import Recurrence, State, Tile, rows_after, ticks
from sojourn.streams.elementary import log
from sojourn.streams.sfc64 import Streams, to_unit


@kernel
def _hold(exits: Array, bits: Array, index: Array, t: Array) -> None:
    """Stay in each state for an exponential time, which is infinite at rate 0."""
    for k in range(len(bits)):
        for i in range(bits.shape[1]):
            t[k + 1, i] = t[k, i] - log(to_unit(bits[k, i])) / exits[index[k, i]]


class Listing:
    """`values` holds X in each state, and `columns` any further observables."""

    start: Array | None = None

    def __init__(
        self, chain: Chain, values: Array, columns: Mapping[Expr, Array] | None = None
    ) -> None:
        self._chain, self.values, self.columns = chain, values, {X: values, **(columns or {})}
        self._tables: dict[Expr, Array] = {}

    @property
    def chain(self) -> Chain:
        return self._chain

    def read(self, f: Expr) -> Array:
        if f not in self._tables:
            if len(self._tables) * len(self.values) > 1e7:
                self._tables.clear()
            self._tables[f] = saturated(f, self.columns, self.values.shape)
        return self._tables[f]

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.values)

    def index(self, x: Array) -> Array:
        return np.asarray(self._order[np.searchsorted(self.values, x, sorter=self._order)])

    def starting_from(self, law: Mapping[float, float] | str | None) -> Self:
        """The same chain, started from chances by value of X, or from "stationary"."""
        if not law:
            return self
        if isinstance(law, str):
            if len(self.closed_classes) > 1:
                raise InputError(
                    f"model.start=stationary: the chain has {len(self.closed_classes)} closed "
                    "classes, so its stationary law is not unique; give a state"
                )
            start = self.limit.values.floats()
        else:
            start = np.bincount(
                self.index(np.array(list(law))), list(law.values()), len(self.values)
            )
        started = copy.copy(self)
        vars(started).pop("origin", None)
        started.start = start / start.sum()
        return started

    @cached_property
    def origin(self) -> Array:
        """The start, or else every state."""
        return np.full(len(self.values), 1 / len(self.values)) if self.start is None else self.start

    @cached_property
    def closed_classes(self) -> list[Array]:
        return self.chain.closed_classes(self.chain.reachable(self.origin))

    @cached_property
    def limit(self) -> Solved:
        return self.chain.limit(self.origin)

    @cached_property
    def path_law(self) -> Law:
        return PathLaw(Histories(self.chain, self.origin, self.read))

    @cached_property
    def long_run_law(self) -> Law:
        return Atoms(self.columns, self.limit.values, error=self.limit.error)

    @cached_property
    def convergence(self) -> Convergence:
        return Convergence(self.chain, self.origin)

    def future_range(self, f: Expr) -> tuple[Array, Array]:
        return self.chain.future_range(self.read(f))

    def recurrence(self) -> Recurrence:
        classes, number = self.closed_classes, np.full(len(self.values), -1)
        for k, states in enumerate(classes):
            number[states] = k
        anchors = self.values[[states[0] for states in classes]]
        absorbing = np.array([len(states) == 1 for states in classes])
        return Recurrence(anchors, absorbing, lambda x: number[self.index(x)])

    @cached_property
    def _alias(self) -> AliasTable:
        return AliasTable(self.chain.matrix if self.chain.discrete else self.chain.moves)

    def advance(self, state: State, streams: Streams, steps: int) -> Tile:
        index = rows_after(state["index"], steps)
        if self.chain.discrete:
            self._alias.walk(streams.bits(steps), index)
            return {"t": ticks(state, steps), "index": index}
        bits, t = streams.bits(2 * steps), rows_after(state["t"], steps)
        self._alias.walk(bits[::2].copy(), index)
        _hold(self.chain.exits, bits[1::2].copy(), index, t)
        return {"t": t, "index": index}
