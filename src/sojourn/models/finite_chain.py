"""A Markov chain on finitely many states, in discrete or continuous time."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PrivateAttr
from scipy import sparse

from sojourn.arrays import Array, kernel
from sojourn.chains.chain import Chain
from sojourn.errors import InputError, blame
from sojourn.language.scope import Signature, is_plain_number, plain
from sojourn.models._alias import AliasTable
from sojourn.models._listed import (
    Labels,
    ListedModel,
    Listing,
    Start,
    definitions,
    starting_law,
    state_named,
)
from sojourn.models._transitions import (
    as_table,
    check_entries,
    check_generator,
    labelled_matrix,
    stochastic,
)
from sojourn.models.model import State, Tile, Watched, rows_after, ticks
from sojourn.streams.elementary import log
from sojourn.streams.sfc64 import Streams, to_unit


@kernel
def _hold(exits: Array, bits: Array, index: Array, t: Array) -> None:
    """Stay in each state for an exponential time, which is infinite at rate 0."""
    for k in range(len(bits)):
        for i in range(bits.shape[1]):
            t[k + 1, i] = t[k, i] - log(to_unit(bits[k, i])) / exits[index[k, i]]


class FiniteChain(ListedModel):
    """`matrix[i][j]` is the probability, or in continuous time the rate, of going from i to j."""

    kind: ClassVar[str] = "finite_chain"
    sources: ClassVar[tuple[str, ...]] = ("matrix",)
    tied_to_source: ClassVar[tuple[str, ...]] = ("states", "start", "absorbing", "observables")

    matrix: Any
    states: Labels | None = None
    start: Start = None
    absorbing: Labels = ()
    normalize: bool = False
    time: Literal["discrete", "continuous"] = "discrete"
    observables: dict[str, Any] = Field(default_factory=dict)

    _signature: Signature = PrivateAttr()
    _listing: Listing = PrivateAttr()
    _notices: list[str] = PrivateAttr(default_factory=list)

    def model_post_init(self, _: Any) -> None:
        discrete = self.time == "discrete"
        if self.normalize and not discrete:
            raise InputError("model.normalize=true: rates are never normalized; leave it out")
        with blame("model.matrix", self.matrix if isinstance(self.matrix, str) else None):
            table = as_table(self.matrix, len(self.states) if self.states else None)
            labels, matrix = labelled_matrix(table, self.states, self.absorbing, discrete)
            check_entries(matrix, labels, discrete)
            signature, values = _states(tuple(labels), self.time)
        with blame("model.absorbing", list(self.absorbing)):
            absorbing = np.isin(values, [state_named(s, signature) for s in self.absorbing])
        with blame("model.matrix", self.matrix if isinstance(self.matrix, str) else None):
            if discrete:
                matrix, self._notices = stochastic(matrix, labels, absorbing, self.normalize)
            else:
                check_generator(matrix, labels)
                matrix = sparse.diags_array(1.0 - absorbing) @ matrix
        stationary = self.start == "stationary" and self.start not in labels
        start = "stationary" if stationary else starting_law(self.start, signature)
        self._listing = Listing(Chain.of(matrix, discrete), values, None).starting_from(start)
        self._signature = replace(signature, definitions=definitions(self.observables, signature))

    @property
    def signature(self) -> Signature:
        return self._signature

    @property
    def listing(self) -> Listing:
        return self._listing

    @property
    def notices(self) -> list[str]:
        return self._notices

    def identity(self) -> dict[str, Any]:
        """The chain itself, so that a file and the same numbers inline are one model."""
        listing, content = self.listing, hashlib.sha256()
        moves = listing.chain.moves
        for array in (moves.indptr, moves.indices, moves.data, listing.values):
            content.update(np.asarray(array, "<f8").tobytes())
        content.update(repr((self.signature.labels, self.signature.definitions)).encode())
        # A stationary law comes from linear algebra, whose last bits may vary.
        if self.start != "stationary" and listing.start is not None:
            content.update(listing.start.astype("<f8").tobytes())
        stationary = self.start == "stationary"
        return {
            "kind": self.kind,
            "time": self.time,
            "stationary": stationary,
            "chain": content.hexdigest(),
        }

    @cached_property
    def _table(self) -> AliasTable:
        chain = self.listing.chain
        return AliasTable(chain.matrix if chain.discrete else chain.moves)

    def advance(self, state: State, streams: Streams, steps: int, watched: Watched) -> Tile:
        index = rows_after(state["index"], steps)
        if self.time == "discrete":
            self._table.walk(streams.bits(steps), index)
            return {"t": ticks(state, steps), "index": index}
        bits, t = streams.bits(2 * steps), rows_after(state["t"], steps)
        self._table.walk(bits[::2].copy(), index)
        _hold(self.listing.chain.exits, bits[1::2].copy(), index, t)
        return {"t": t, "index": index}


def _states(
    labels: tuple[str, ...], time: Literal["discrete", "continuous"]
) -> tuple[Signature, Array]:
    """States are numbers if every label is written as one, and otherwise text."""
    if not all(map(is_plain_number, labels)) or len({*map(float, labels)}) < len(labels):
        return Signature(time, labels=labels), np.arange(len(labels), dtype=float)
    values = np.array(labels, float)
    listed = ", ".join(map(plain, values[:8])) + (f", ..., {labels[-1]}" if len(labels) > 8 else "")
    return Signature(time, has_state=frozenset(values.tolist()).__contains__, states=listed), values
