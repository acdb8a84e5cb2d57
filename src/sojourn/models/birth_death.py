"""A chain on 0, 1, 2, ... that moves up or down by one."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PlainValidator, PrivateAttr

from sojourn.arrays import Array, kernel
from sojourn.chains.truncation import Truncated
from sojourn.errors import InputError, Unsupported, blame
from sojourn.language.algebra import eventually, polynomial, uncompared
from sojourn.language.intervals import Interval
from sojourn.language.operators import lookup, substitute, tabulate
from sojourn.language.questions import Question
from sojourn.language.scope import Signature
from sojourn.language.tree import (
    ZERO,
    Expr,
    Extreme,
    Fact,
    Hit,
    Number,
    Total,
    Variable,
    X,
    find,
)
from sojourn.laws.law import NEGLIGIBLE, Bounded, Law
from sojourn.models._ladder import MAX_STATE, Ladder, N
from sojourn.models._listed import (
    Labels,
    ListedModel,
    Listing,
    Start,
    definitions,
    starting_law,
    state_named,
)
from sojourn.models.model import NEVER, Model, Recurrence, State, Tile, Watched, rows_after, ticks
from sojourn.settings import Int, formula_in, to_float
from sojourn.streams.elementary import log
from sojourn.streams.sfc64 import Streams

MAX_TRUNCATION = 2_000_000


@kernel
def _step(birth: Array, total: Array, u: Array, index: Array) -> None:
    for k in range(len(u)):
        for i in range(u.shape[1]):
            n = index[k, i]
            index[k + 1, i] = n + 2 * (u[k, i] < birth[n]) - (u[k, i] < total[n])


@kernel
def _jump(birth: Array, total: Array, u: Array, index: Array, t: Array) -> None:
    for k in range(len(t) - 1):
        for i in range(u.shape[1]):
            n = index[k, i]
            t[k + 1, i] = t[k, i] - log(u[2 * k, i]) / total[n]
            index[k + 1, i] = n + 2 * (u[2 * k + 1, i] * total[n] < birth[n]) - (total[n] > 0)


def _to_rate(value: object) -> Expr | tuple[float, ...]:
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(to_float, value))
    return formula_in("n")(value)


Rate = Annotated[Expr | tuple[float, ...], PlainValidator(_to_rate)]


class BirthDeath(ListedModel):
    """`birth` and `death` are probabilities or rates: a list by state, or an expression in n.

    Nothing dies at 0, and nothing is born at `capacity`.
    """

    kind: ClassVar[str] = "birth_death"

    birth: Rate
    death: Rate
    time: Literal["discrete", "continuous"]
    capacity: Annotated[Int, Field(ge=0, le=MAX_STATE)] | None = None
    start: Start = None
    absorbing: Labels = ()
    observables: dict[str, Any] = Field(default_factory=dict)

    _ladder: Ladder = PrivateAttr()
    _signature: Signature = PrivateAttr()
    _start: dict[float, float] = PrivateAttr()
    _range: tuple[int, int | None] = PrivateAttr()  # The states that a path can reach.

    def model_post_init(self, _: Any) -> None:
        rates = {"birth": self.birth, "death": self.death}
        lists = {key: rate for key, rate in rates.items() if isinstance(rate, tuple)}
        capacity = min((len(rate) - 1 for rate in lists.values()), default=math.inf)
        capacity = capacity if self.capacity is None else self.capacity
        for key, rate in lists.items():
            if len(rate) != capacity + 1 or not rate:
                raise InputError(
                    f"model.{key} has {len(rate)} entries; give one for each state, 0 to {capacity}"
                )
        birth, death = (
            lookup(N, dict(enumerate(r))) if isinstance(r, tuple) else r for r in rates.values()
        )
        states = "0, 1, 2, ..." if capacity == math.inf else f"0 to {capacity}"
        signature = Signature(
            self.time, has_state=lambda x: 0 <= x <= capacity and x % 1 == 0, states=states
        )
        with blame("model.absorbing", list(self.absorbing)):
            absorbing = tuple(sorted({state_named(state, signature) for state in self.absorbing}))
        self._ladder = ladder = Ladder(birth, death, self.time == "discrete", absorbing, capacity)
        self._signature = replace(signature, definitions=definitions(self.observables, signature))
        self._start = {} if self.start == "stationary" else starting_law(self.start, signature)
        if max([*self._start, *absorbing], default=0) > MAX_STATE:
            raise InputError(f"model.start and model.absorbing may go up to {MAX_STATE:,}")
        if self._start:
            self._range = ladder.bottom(int(min(self._start))), ladder.top(int(max(self._start)))
        else:
            self._range = 0, int(capacity) if capacity < math.inf else ladder.top(0)
            if capacity == math.inf and self._range[1] is not None:
                raise InputError("model.start is missing; which states are reached depends on it")
        bottom, top = self._range
        ladder.rates(np.arange(bottom, bottom + 4096.0 if top is None else top + 1.0))
        if top is None:
            ladder.rates(np.floor(np.geomspace(bottom + 1, max(bottom + 1, 1e5), 500)))
        if self.start == "stationary":
            try:
                law = self._cut(self._roomy_top()).starting_from("stationary")
            except Unsupported as reason:
                raise InputError(f"model.start=stationary: {reason}") from None
            self._start = {x: p for x, p in zip(law.values, law.origin, strict=True) if p > 1e-30}

    @property
    def signature(self) -> Signature:
        return self._signature

    @property
    def bounded(self) -> bool:
        return self._range[1] is not None

    def identity(self) -> dict[str, Any]:
        start = self.start if self.start == "stationary" else sorted(self._start.items())
        resolved = {
            "absorbing": self._ladder.absorbing,
            "observables": repr(self.signature.definitions),
        }
        return super().identity() | resolved | {"start": start}

    def _cut(self, top: int) -> Listing:
        absorb = not self.bounded and self._ladder.drift.way == "up"
        chain = self._ladder.chain(self._range[0], top, absorb)
        return Listing(chain, np.arange(self._range[0], top + 1.0), None).starting_from(self._start)

    def _roomy_top(self) -> int:
        """A top state above which the long-run law has next to no weight."""
        if self._range[1] is not None:
            return self._range[1]
        drift = self._ladder.drift
        if drift.way != "down":
            raise Unsupported(_NO_LONG_RUN[drift.way])
        top = max(drift.floor, int(max(self._start, default=0))) + (drift.margin(1e-40) or 0)
        if top > MAX_TRUNCATION:
            raise Unsupported(f"the long-run law spreads over more than {MAX_TRUNCATION:,} states")
        return top

    @cached_property
    def listing(self) -> Listing:
        """Every reachable state; or, if there is no end to them, all that count in the long run."""
        return self._cut(self._roomy_top())

    def check(self, question: Question) -> None:
        if self.bounded:
            super().check(question)
        elif not self._start and (question.variables or "tv" in (f.name for f in question.facts)):
            raise InputError("the answer depends on where the chain starts; set model.start")

    def begin(self, streams: Streams) -> State:
        start = self._start or {float(self._range[0]): 1.0}
        return self.placed(np.array(list(start))[streams.choice(np.array(list(start.values())))])

    def placed(self, x: Array) -> State:
        return {"t": np.zeros(len(x)), "index": x.astype(int) - self._range[0]}

    def advance(self, state: State, streams: Streams, steps: int, watched: Watched) -> Tile:
        bottom, top = self._range
        low = max(state["index"].min() - steps, 0)
        high = min(state["index"].max() + steps, math.inf if top is None else top - bottom)
        birth, death = self._ladder.rates(bottom + np.arange(low, high + 1.0))
        index = rows_after(state["index"] - low, steps)
        if self.time == "discrete":
            t = ticks(state, steps)
            _step(birth, birth + death, streams.uniform(steps), index)
        else:
            t = rows_after(state["t"], steps)
            _jump(birth, birth + death, streams.uniform(2 * steps), index, t)
        return {"t": t, "index": index + low}

    def read(self, f: Expr, tile: Tile) -> Array:
        if self.bounded:
            return super().read(f, tile)
        return Model.read(self, f, {"t": tile["t"], "X": tile["index"] + float(self._range[0])})

    def future(self, state: State) -> Mapping[Expr, Interval]:
        bottom, drift = self._range[0], self._ladder.drift
        x = state["index"] + float(bottom)
        low = np.full(len(x), float(bottom))
        if drift.way == "up":
            low = x + 1 - (drift.margin(NEVER) or 0)
            low = np.where(low >= drift.floor, low, bottom)
        stuck = sum(self._ladder.rates(x)) == 0
        return {X: Interval(np.where(stuck, x, low), np.where(stuck, x, math.inf))}

    def outlook(self, f: Expr, state: State) -> Interval:
        return super().outlook(f, state) if self.bounded else Model.outlook(self, f, state)

    def order(self, variable: Variable) -> float:
        """Only a wait that may include a descent from arbitrarily far up has a heavy tail."""
        if self.bounded or self._ladder.drift.way != "level":
            return math.inf
        if isinstance(variable, Hit):
            start, far = eventually(variable.condition, X, MAX_STATE)
            first = max(self._start, default=0)
            on_the_way = tabulate(variable.condition, X, np.arange(first, max(start, first) + 1.0))
            blocked = far != ZERO or (variable.since == ZERO and on_the_way.any())
            return math.inf if blocked else self._ladder.return_order
        if isinstance(variable, Total | Extreme) and not isinstance(variable.until, Number):
            far = eventually(variable.f, X, MAX_STATE)[1]
            descent = min(map(self.order, find(Hit, variable.until)), default=math.inf)
            if descent == math.inf or not isinstance(variable.until, Hit) or far == ZERO:
                return math.inf
            # An excursion reaches height h with chance 1/h, and then lasts about h^(1/descent).
            low, high = np.abs(tabulate(far, X, np.array([2.0**40, 2.0**41])))
            growth = math.log2(high / low) if 0 < low <= high < math.inf else 0.0
            if isinstance(variable, Total) and low <= high:
                growth += 1 / descent
            elif isinstance(variable, Extreme) and variable.op == "min":
                growth = 0.0
            return 1 / round(growth, 6) if growth > 1e-6 else math.inf
        return math.inf

    def recurrence(self) -> Recurrence:
        anchors, absorbing, locate = self.listing.recurrence()
        top = self.listing.values[-1]
        return Recurrence(anchors, absorbing, lambda x: locate(np.minimum(x, top)))

    def _truncated(self, long_run: bool) -> Truncated:
        drift = self._ladder.drift

        def cut(top: int) -> Law:
            return self._cut(top).long_run_law if long_run else self._cut(top).path_law

        floor = max(drift.floor, int(max(self._start, default=0)))
        return Truncated(cut, MAX_TRUNCATION, floor, drift.margin(NEGLIGIBLE), drift.way == "up")

    def law(self, f: Expr) -> Law:
        if self.bounded:
            return super().law(f)
        law = self._truncated(long_run=False)
        if (
            self._ladder.drift.way == "unknown"
            and Watched(tuple(find(Variable, f))).horizon == math.inf
        ):
            return replace(law, recurrence_known=False)
        return _HeavyTailed(law, self) if self._ladder.drift.way == "level" else law

    def long_run_law(self, f: Expr) -> Law:
        self._roomy_top()
        return super().long_run_law(f) if self.bounded else self._truncated(long_run=True)

    def fact(self, fact: Fact) -> Bounded:
        if not self.bounded and fact.name in ("period", "spectral_gap", "mixing_time"):
            raise Unsupported(f"{fact.name} needs finitely many states; set model.capacity")
        return super().fact(fact)


class _HeavyTailed(Law):
    """No truncation shows that a mean is infinite, but the tail of the variable does."""

    def __init__(self, truncated: Law, model: Model) -> None:
        self.truncated, self.model = truncated, model
        self.masses = truncated.masses  # type: ignore[method-assign]

    def mean(self, f: Expr) -> Bounded:
        free = list(dict.fromkeys(uncompared(f)))
        if len(free) == 1 and isinstance(v := free[0], Variable) and (terms := polynomial(f, free)):
            (degree,) = max(terms)
            weight = substitute(terms[degree,], {v: Number(1e300)})
            if degree >= self.model.order(v) and isinstance(weight, Number) and weight.value:
                return Bounded(math.copysign(math.inf, weight.value))
        return self.truncated.mean(f)


_NO_LONG_RUN = {
    "up": "the chain is transient, so it has no long-run law; ask about X(t) at a time t",
    "level": "the chain is null recurrent, so it has no long-run law; ask about X(t) at a time t",
    "unknown": "its rates are too near critical to tell whether it has a long-run law",
}
