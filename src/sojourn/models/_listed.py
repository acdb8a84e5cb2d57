"""Models whose states can be listed, and so get every answer that `chains` has."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from sojourn.arrays import Array
from sojourn.chains.chain import Chain
from sojourn.chains.convergence import Convergence
from sojourn.chains.evolution import evolve
from sojourn.chains.histories import PathLaw
from sojourn.errors import InputError, Unsupported, blame
from sojourn.language.binding import formula
from sojourn.language.intervals import Interval
from sojourn.language.operators import lookup, tabulate
from sojourn.language.parser import KEYWORDS
from sojourn.language.questions import Question
from sojourn.language.scope import Signature, plain
from sojourn.language.tree import Expr, Fact, Label, Number, X, unknowns
from sojourn.laws.law import Atoms, Bounded, Law
from sojourn.models.model import Efficiency, Model, Recurrence, State, Tile
from sojourn.settings import current_params, to_float, to_label
from sojourn.streams.sfc64 import Streams


def _to_start(value: object) -> str | dict[str, float] | None:
    if isinstance(value, list | tuple | np.ndarray):
        raise InputError("give one state, `stationary`, or a mapping such as {a: 0.5, b: 0.5}")
    if not isinstance(value, Mapping):
        return None if value is None else to_label(value)
    law = {to_label(state): to_float(chance) for state, chance in value.items()}
    if min(law.values(), default=0) < 0 or not math.isclose(sum(law.values()), 1, abs_tol=1e-9):
        raise InputError(
            f"probabilities must be at least 0 and sum to 1, not {sum(law.values()):g}"
        )
    return law


def _to_labels(value: object) -> tuple[str, ...]:
    listed = isinstance(value, list | tuple | set | range | np.ndarray)
    return tuple(map(to_label, value if listed else [value]))  # type: ignore[call-overload]


Start = Annotated[str | dict[str, float] | None, PlainValidator(_to_start)]
Labels = Annotated[tuple[str, ...], PlainValidator(_to_labels)]


def state_named(text: str, signature: Signature) -> float:
    """The value of X in the state that `text` names, or works out to."""
    try:
        return signature.state(Label(text))
    except InputError as unknown:
        try:
            value = current_params().get(text)
            return signature.state(
                Label(value) if isinstance(value, str) else Number(to_float(text))
            )
        except InputError:
            raise unknown from None


def starting_law(start: Start, signature: Signature) -> dict[float, float]:
    """The chance of starting at each value of X."""
    law: dict[float, float] = {}
    with blame("model.start", start):
        for text, chance in ({start: 1.0} if isinstance(start, str) else start or {}).items():
            x = state_named(text, signature)
            law[x] = law.get(x, 0.0) + chance
    return {x: chance for x, chance in law.items() if chance}


def definitions(observables: Mapping[str, Any], signature: Signature) -> dict[str, Expr]:
    """The user's own observables as functions of X. Each may use those before it."""
    defined: dict[str, Expr] = {}
    for name, value in observables.items():
        with blame(f"model.observables.{name}", value):
            if not name.isidentifier() or name in (*KEYWORDS, "X", "t", "P", "E", "hit", "total"):
                raise InputError("it needs a plain name that the language does not use itself")
            if isinstance(value, Mapping):
                pairs = ((to_label(state), number) for state, number in value.items())
                table = {state_named(state, signature): to_float(number) for state, number in pairs}
                defined[name] = lookup(X, table) if table else Number(0)
            else:
                scope = replace(signature, definitions=defined)
                text = value if isinstance(value, str) else plain(to_float(value))
                defined[name] = formula(text, current_params(), "X", *defined, signature=scope)
    return defined


@dataclass(frozen=True, eq=False)
class Listing:
    """A chain, the value of X in each of its states, and its `start` law if it has one."""

    chain: Chain
    values: Array
    start: Array | None
    _tables: dict[Expr, Array] = field(default_factory=dict)

    def read(self, f: Expr) -> Array:
        if f not in self._tables:
            if len(self._tables) * len(self.values) > 1e7:
                self._tables.clear()
            self._tables[f] = tabulate(f, X, self.values)
        return self._tables[f]

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.values)

    def index(self, x: Array) -> Array:
        return np.asarray(self._order[np.searchsorted(self.values, x, sorter=self._order)])

    def starting_from(self, law: Mapping[float, float] | str | None) -> "Listing":
        """The same chain, started from chances by value of X, or from "stationary"."""
        if isinstance(law, str):
            if len(self.closed_classes) > 1:
                raise InputError(
                    f"model.start=stationary: the chain has {len(self.closed_classes)} closed "
                    "classes, so its stationary law is not unique; give a state"
                )
            return Listing(self.chain, self.values, self.limit)
        if not law:
            return self
        start = np.zeros(len(self.values))
        start[self.index(np.array(list(law)))] = list(law.values())
        return Listing(self.chain, self.values, start / start.sum())

    @cached_property
    def origin(self) -> Array:
        """The start, or else every state."""
        return np.full(len(self.values), 1 / len(self.values)) if self.start is None else self.start

    @cached_property
    def closed_classes(self) -> list[Array]:
        return self.chain.closed_classes(self.chain.reachable(self.origin))

    @cached_property
    def limit(self) -> Array:
        return self.chain.limit(self.origin)

    @cached_property
    def path_law(self) -> Law:
        return PathLaw(self.chain, self.origin, self.read)

    @cached_property
    def long_run_law(self) -> Law:
        return Atoms({X: self.values}, self.limit)

    @cached_property
    def convergence(self) -> Convergence:
        return Convergence(self.chain, self.origin)

    def recurrence(self) -> Recurrence:
        classes, number = self.closed_classes, np.full(len(self.values), -1)
        for k, states in enumerate(classes):
            number[states] = k
        anchors = self.values[[states[0] for states in classes]]
        absorbing = np.array([len(states) == 1 for states in classes])
        return Recurrence(anchors, absorbing, lambda x: number[self.index(x)])


class ListedModel(Model):
    """A path's state is its "index" in the `listing`."""

    @property
    def listing(self) -> Listing:
        raise NotImplementedError

    def check(self, question: Question) -> None:
        if self.listing.start is not None:
            return
        if question.variables or any(fact.name == "tv" for fact in question.facts):
            raise InputError("the answer depends on where the chain starts; set model.start")
        if question.long_run and (count := len(self.listing.closed_classes)) > 1:
            raise InputError(
                f"the chain has {count} closed classes, so the long run depends on where it "
                "starts; set model.start"
            )

    def begin(self, streams: Streams) -> State:
        return {"t": np.zeros(len(streams)), "index": streams.choice(self.listing.origin)}

    def placed(self, x: Array) -> State:
        return {"t": np.zeros(len(x)), "index": self.listing.index(x)}

    def _spread(self, chains: int) -> Array:
        states = np.concatenate(self.listing.closed_classes)
        return np.asarray(states[np.linspace(0, len(states) - 1, chains).round().astype(int)])

    def begin_chains(self, streams: Streams) -> State:
        if self.listing.start is not None:
            return self.begin(streams)
        return self.placed(self.listing.values[self._spread(len(streams))])

    def read(self, f: Expr, tile: Tile) -> Array:
        if unknowns(f) in ([X], []):
            return self.listing.read(f).take(tile["index"])
        return super().read(f, {**tile, "X": self.listing.values.take(tile["index"])})

    @cached_property
    def _ranges(self) -> dict[Expr, tuple[Array, Array]]:
        return {}

    def outlook(self, f: Expr, state: State) -> Interval:
        if f not in self._ranges:
            self._ranges[f] = self.listing.chain.future_range(self.listing.read(f))
        low, high = self._ranges[f]
        return Interval(low.take(state["index"]), high.take(state["index"]))

    def recurrence(self) -> Recurrence:
        return self.listing.recurrence()

    def law(self, f: Expr) -> Law:
        return self.listing.path_law

    def long_run_law(self, f: Expr) -> Law:
        return self.listing.long_run_law

    @cached_property
    def _skeletons(self) -> dict[float, Convergence]:
        return {}

    def efficiency(
        self, f: Expr, chains: int, burn_in: int, draws: int, spacing: float
    ) -> Efficiency | None:
        listing = self.listing
        if not set(unknowns(f)) <= {X}:
            return None
        start = listing.start
        if start is None:
            start = np.bincount(self._spread(chains), minlength=len(listing.values)) / chains
        try:
            if spacing not in self._skeletons:
                self._skeletons[spacing] = listing.convergence.skeleton(spacing)
            seen, values = self._skeletons[spacing], listing.read(f)
            variance, (asymptotic, error) = seen.variances(values)
            if not asymptotic > 100 * error:
                return None
            first = evolve(seen.chain, start, burn_in + 1)
            bias = seen.bias(values, first, evolve(seen.chain, first, draws), draws)
        except Unsupported:
            return None
        n = chains * draws
        return Efficiency(n * variance / asymptotic, math.sqrt(asymptotic / n), bias)

    def fact(self, fact: Fact) -> Bounded:
        listing, argument = self.listing, fact.argument
        whole = Convergence(listing.chain, np.ones(len(listing.values)))
        number = argument.value if isinstance(argument, Number) else math.nan
        facts: dict[str, Callable[[], Bounded]] = {
            "period": lambda: Bounded(listing.convergence.period()),
            "spectral_gap": whole.spectral_gap,
            "mixing_time": lambda: Bounded(whole.mixing_time(number)),
            "tv": lambda: listing.convergence.distance(listing.origin, number),
            "asymptotic_variance": lambda: listing.convergence.variances(listing.read(argument))[1],
        }
        return facts[fact.name]() if fact.name in facts else super().fact(fact)
