"""The Galton-Watson process: X(t) is the size of generation t."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PlainValidator

from sojourn.arrays import Array, kernel
from sojourn.chains.chain import Chain
from sojourn.chains.excursions import Excursions, HeavyTailed, Tail, least_order
from sojourn.chains.truncation import Truncated
from sojourn.errors import Unsupported
from sojourn.language.intervals import Interval, enclose
from sojourn.language.scope import Signature
from sojourn.language.tree import (
    ZERO,
    At,
    Expr,
    Hit,
    Number,
    Total,
    X,
    unknowns,
)
from sojourn.laws.counts import Counts, MomentsOnly
from sojourn.laws.law import NEGLIGIBLE, Atoms, Bounded, Law
from sojourn.models._listing import Listing
from sojourn.models._offspring import Offspring, any_of, series_power, to_offspring
from sojourn.models.model import NEVER, Model, Recurrence, State, Tile, Watched, rows_after
from sojourn.settings import Int
from sojourn.streams.sfc64 import Streams
from sojourn.streams.variates import draw_binomial, draw_gamma, draw_poisson

MAX_CUT = 1100  # Its matrix is dense.


@kernel
def _generation(s: Array, i: int, family: int, law: Array, size: float) -> float:
    """The children of `size` parents, drawn all at once."""
    if family == 1:
        return draw_poisson(s, i, size * law[0])
    if family == 2:
        return draw_binomial(s, i, size * law[0], law[1])
    if family == 3:
        return draw_poisson(s, i, draw_gamma(s, i, size * law[1]) * law[0] / law[1])
    children = 0.0
    for k in range(len(law)):  # law[k] is the chance of k children, given no fewer.
        parents = draw_binomial(s, i, size, law[k])
        children, size = children + k * parents, size - parents
    return children


@kernel
def _advance(s: Array, family: int, law: Array, ceiling: float, x: Array, t: Array) -> None:
    for i in range(x.shape[1]):
        for k in range(len(x) - 1):
            x[k + 1, i], t[k + 1, i] = x[k, i], t[k, i] + (x[k, i] <= ceiling)
            if 0.0 < x[k, i] <= ceiling:
                x[k + 1, i] = _generation(s, i, family, law, x[k, i])


class Branching(Model):
    """`start` founders, each of whom has children by the law `offspring`, and so on."""

    kind: ClassVar[str] = "branching"

    offspring: Annotated[Offspring, PlainValidator(to_offspring)]
    start: Annotated[Int, Field(ge=0, le=10**15)] = 1

    @property
    def signature(self) -> Signature:
        return Signature(
            "discrete", has_state=lambda x: x >= 0 and x % 1 == 0, states="0, 1, 2, ..."
        )

    @cached_property
    def _moments(self) -> tuple[float, float]:
        mean, variance = self.offspring.moments
        return 1.0 if abs(mean - 1) < 1e-15 else mean, variance

    def _margin(self, chance: float) -> int | None:
        """A fall that a population has no more than this chance of ever suffering.

        With v = 2 (m - 1) / E[K (K - 1)], (1 - v)^X is a supermartingale. The bound takes only
        two moments, so the simulation owes nothing to the exact chance of extinction.
        """
        m, variance = self._moments
        if self.offspring.f(0.0) == 0 and variance == 0:
            return 1
        if m <= 1:
            return None
        v = 2 * (m - 1) / (variance + m * (m - 1))
        return math.ceil(math.log(chance) / math.log1p(-v)) if v < 1 else 1

    def begin(self, streams: Streams) -> State:
        return self.placed(np.full(len(streams), float(self.start)))

    def advance(self, state: State, streams: Streams, steps: int, watched: Watched) -> Tile:
        law = self.offspring.parameters
        # Whole numbers are exact only up to 2^53, so a path stalls before it would pass that.
        ceiling = 2.0**52 / max(self._moments[0], law[0] if self.offspring.family == 2 else 1.0)
        if self.offspring.family == 0:
            law = law / np.maximum(np.cumsum(law[::-1])[::-1], 1e-300)
        x, t = rows_after(state["X"], steps), rows_after(state["t"], steps)
        _advance(streams.state, self.offspring.family, law, ceiling, x, t)
        return {"t": t, "X": x, "stalled": x > ceiling}

    def future(self, state: State) -> Mapping[Expr, Interval]:
        x, margin = state["X"], self._margin(NEVER)
        low = 0.0 * x if margin is None else np.maximum(x + 1 - margin, 0.0)
        never_grows = self.offspring.survive(1.0) >= self._moments[0]  # At most one child each.
        return {X: Interval(low, np.where((x == 0) | never_grows, x, math.inf))}

    def _tails(self, variable: Expr) -> list[Tail]:
        """A critical line grows to h with chance 1/h, and then lives about as long."""
        m, variance = self._moments
        if m < 1 or not self.start or (m == 1 and not variance):
            return []
        if (
            m == 1
            and isinstance(variable, Hit)
            and variable.since == ZERO
            and self._is_extinction(variable)
        ):
            return [Tail(1.0)]
        peak, duration = (1, 1) if m == 1 else (0, None)
        return Excursions(self._cut, MAX_CUT, self.start, (1,), peak, duration).tails(variable)

    def order(self, variable: Expr) -> float:
        return least_order(self._tails, variable)

    def _is_extinction(self, hit: Hit) -> bool:
        """Whether the condition holds at 0 and nowhere else."""
        bounds = enclose(hit.condition, {X: Interval(np.array([0, 1]), np.array([0, math.inf]))})
        return bool(np.all((bounds.low == [1, 0]) & (bounds.high == [1, 0])))

    @cached_property
    def _extinction(self) -> tuple[float, float]:
        """The chances that one line dies out and that it does not, each to its own precision."""
        from scipy.optimize import brentq

        law = self.offspring
        if law.f(0.0) == 0:
            return 0.0, 1.0
        if self._moments[0] <= 1:
            return 1.0, 0.0
        if law.f(0.5) <= 0.5:
            q = brentq(lambda q: law.f(q) - q, 0.0, 0.5, xtol=1e-320, rtol=1e-15, maxiter=2000)
            return q, 1 - q
        s = brentq(
            lambda s: law.survive(s) / s - 1, 1e-200, 0.5, xtol=1e-300, rtol=1e-15, maxiter=2000
        )
        return 1 - s, s

    def _extinction_time(self, hit: Hit) -> Law:
        q, s = self._extinction
        doomed, founders = self.offspring.doomed(q) if q else self.offspring, self.start

        def head(size: int) -> tuple[Array, Bounded]:
            dead, alive = [0.0], [1.0]
            for _ in range(size - 1):
                dead.append(doomed.f(dead[-1]))
                alive.append(doomed.survive(alive[-1]))
            by, after = np.array(dead) ** founders, np.array([any_of(founders, a) for a in alive])
            masses = np.where(by < 0.5, np.diff(by, prepend=0.0), -np.diff(after, prepend=1.0))
            return q**founders * masses, Bounded(q**founders * after[-1])

        moments = (math.inf, math.inf) if self.order(hit) == 1 else None
        return Counts(hit, head, 2**20, any_of(founders, s), moments)

    def _generation_law(self, variable: Expr, t: int) -> Law:
        m, variance = self._moments
        if m > 1 and 2 * t * math.log(m) > 700:
            moments = None
        else:
            # 1 + m + ... + m^(t-1)
            growth = t if m == 1 else math.expm1(t * math.log(m)) / (m - 1) if m else 1
            spread = variance * m ** (t - 1) * growth if t else 0.0
            moments = self.start * m**t, self.start * spread

        def head(size: int) -> tuple[Array, Bounded]:
            if m > 500 or t > 1e6:
                raise Unsupported("the law of a generation is out of reach with such large numbers")
            series, alive = np.eye(1, max(size, 2), 1)[0], 1.0
            for _ in range(t):
                series, alive = self.offspring.compose(series), self.offspring.survive(alive)
            series, alive = series_power(series, self.start)[:size], any_of(self.start, alive)
            rest, fringe = alive - math.fsum(series[1:]), series[size // 2 :].sum()
            if size > 1 and rest < 1e-13 * alive:
                return series, Bounded(0.0, min(fringe, 1e-13 * alive))
            return series, Bounded(rest, 1e-15 * (alive - rest))

        return Counts(variable, head, int(min(2**15, math.sqrt(4e9 / (t + 1)))), moments=moments)

    def _cut(self, top: int) -> Law:
        """The chain on 0 .. top, in which the top stands for itself and all larger sizes."""
        rows = [np.eye(1, top)[0], self.offspring.compose(np.eye(1, top, 1)[0])]
        while len(rows) <= top:
            rows.append(np.convolve(rows[-1], rows[1])[:top])
        rest = 1 - np.array([math.fsum(row) for row in rows])
        matrix = np.column_stack([rows, np.where(rest > 1e-13, rest, 0.0)])
        if self._moments[0] > 1:
            matrix[top] = np.eye(top + 1)[top]
        listing = Listing(Chain.of(matrix, True), np.arange(top + 1.0))
        return listing.starting_from({self.start: 1.0}).path_law

    def law(self, f: Expr) -> Law:
        m, variance = self._moments
        match unknowns(f):
            case [At(g, Number(t)) as variable] if g == X:
                return self._generation_law(variable, int(t))
            case [Hit(_, since) as hit] if since == ZERO and self._is_extinction(hit):
                return self._extinction_time(hit)
            case [Total() as total] if total == Total(X) and self.start:
                moments = (1 / (1 - m), variance / (1 - m) ** 3) if m < 1 else (math.inf, math.inf)
                return MomentsOnly(total, self.start * moments[0], self.start * moments[1])
        odds = NEGLIGIBLE ** (1 / (self._margin(NEGLIGIBLE) or math.inf))
        law = Truncated(self._cut, MAX_CUT, self.start, "escapes" if m > 1 else "returns", odds)
        return HeavyTailed(law, self._tails)

    def recurrence(self) -> Recurrence:
        if self._moments == (1, 0) or not self.start:
            rest = float(self.start)
        elif self._moments[0] <= 1:
            rest = 0.0
        else:
            raise Unsupported("the population may grow for ever, so it has no long-run law")
        return Recurrence(np.array([rest]), np.array([True]), lambda x: np.where(x == rest, 0, -1))

    def long_run_law(self, f: Expr) -> Law:
        return Atoms({X: self.recurrence().anchors}, np.ones(1))
