"""Brownian motion with drift: X(t) = start + drift t + sigma W(t)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from sojourn.chains.excursions import tail_over
from sojourn.errors import InputError, Unsupported
from sojourn.language.algebra import comparisons, levels, polynomial, uncompared
from sojourn.language.intervals import Interval
from sojourn.language.operators import apply, substitute
from sojourn.language.questions import Question
from sojourn.language.scope import Signature
from sojourn.language.tree import (
    INF,
    ONE,
    UNDEFINED,
    ZERO,
    Apply,
    At,
    Expr,
    Extreme,
    Hit,
    Name,
    Number,
    Total,
    X,
    find,
    unknowns,
    walk,
)
from sojourn.laws import passage
from sojourn.laws.continuous import Gaussian
from sojourn.laws.law import Atoms, Cases, Law
from sojourn.models import _skeleton
from sojourn.models.model import NEVER, Model, State, Tile, Watched, rows_after
from sojourn.settings import Float
from sojourn.streams.sfc64 import Streams

_CERTAIN = Atoms({}, np.ones(1))
_Y = Name("y")


class Brownian(Model):
    """`through` pins the path to given values at given times, which makes it a bridge."""

    kind: ClassVar[str] = "brownian"

    drift: Float = 0.0
    sigma: Annotated[Float, Field(gt=0)] = 1.0
    start: Float = 0.0
    through: dict[Annotated[Float, Field(gt=0)], Float] = Field(default_factory=dict)

    @property
    def signature(self) -> Signature:
        return Signature("diffusion")

    def conditioned(self, question: Question) -> tuple[Model, Question]:
        split = {statistic: _pins(statistic.given) for statistic in question.statistics}
        if not any(pins for pins, _ in split.values()):
            return self, question
        (pins, _), *others = split.values()
        if any(other != pins for other, _ in others):
            raise Unsupported("every part of a question must be conditioned on the same X(s) == a")
        through = {0.0: self.start, **self.through}
        for time, value in pins:
            if through.setdefault(time, value) != value:
                raise InputError(
                    f"its condition is never true, since X({time:g}) is {through[time]:g}"
                )
        del through[0.0]
        freed: dict[Expr, Expr] = {s: replace(s, given=rest) for s, (_, rest) in split.items()}
        model = Brownian(drift=self.drift, sigma=self.sigma, start=self.start, through=through)
        return model, replace(question, expr=substitute(question.expr, freed))

    def check_simulation(self, question: Question) -> None:
        for extreme in find(Extreme, question.expr):
            nodes = list(walk(extreme.f))
            jumps = any(
                isinstance(n, Apply) and n.op in ("==", "!=", "if", "%", "tan") for n in nodes
            )
            if nodes.count(X) > 1 or jumps:
                raise Unsupported(
                    f"on a diffusion {extreme.op}() needs a continuous function that has X once"
                )
        if not (totals := find(Total, question.expr)):
            return
        for statistic in question.statistics:
            value = statistic.args[0]
            terms = polynomial(value, totals)
            linear = terms is not None and max(map(sum, terms), default=0) <= 1
            compared = find(Total, statistic.given, *comparisons(value))
            if find(Total, statistic) and (statistic.kind != "E" or compared or not linear):
                raise Unsupported("on a diffusion only the mean of total() has an unbiased scheme")

    @cached_property
    def _courses(self) -> dict[Watched, _skeleton.Course]:
        return {}

    def _course(self, watched: Watched) -> _skeleton.Course:
        hits, extremes = find(Hit, *watched.variables), find(Extreme, *watched.variables)
        marks = sorted({level for hit in hits for level in levels(hit.condition)})
        pins = sorted(self.through.items())
        spacing = 0.0
        if totals := find(Total, *watched.variables):
            spans = [
                t.until.value for t in totals if isinstance(t.until, Number) and t.until != INF
            ]
            spans += [((level - self.start) / self.sigma) ** 2 for level in marks] * (
                len(spans) < len(totals)
            )
            spans += [(self.sigma / self.drift) ** 2] if self.drift and not spans else []
            spacing = max(spans, default=1.0) / 64 or 1.0
        return _skeleton.Course(
            self.drift,
            self.sigma,
            np.array(sorted({*watched.times, *self.through, math.inf})),
            np.array([-math.inf, *marks, math.inf]),
            all(hit.since == ZERO for hit in hits),
            _last_needed("max", extremes),
            _last_needed("min", extremes),
            all(extreme.since == ZERO for extreme in extremes),
            np.array([*(time for time, _ in pins), math.inf]),
            np.array([*(value for _, value in pins), 0.0]),
            spacing,
        )

    def begin(self, streams: Streams) -> State:
        x = np.full(len(streams), self.start)
        return self.placed(x) | {"least": x, "most": x, "grid": np.full(len(x), math.inf)}

    def advance(self, state: State, streams: Streams, steps: int, watched: Watched) -> Tile:
        if watched not in self._courses:
            self._courses[watched] = self._course(watched)
        t, weight = rows_after(state["t"], steps), rows_after(np.zeros(len(streams)), steps)
        x, low, high = (rows_after(state["X"], steps) for _ in range(3))
        memory = np.array([state["least"], state["most"], state["grid"]])
        _skeleton.advance(streams.state, self._courses[watched], t, x, low, high, weight, memory)
        carried = dict(zip(("least", "most", "grid"), memory[:, None], strict=True))
        return {"t": t, "X": x, "low": low, "high": high, "weight": weight, **carried}

    def future(self, state: State) -> Mapping[Expr, Interval]:
        """A distance d against the drift is covered with chance exp(-2 |drift| d / sigma^2)."""
        x, free = state["X"], state["t"] >= max(self.through, default=0.0)
        margin = (
            -math.log(NEVER) * self.sigma**2 / (2 * abs(self.drift)) if self.drift else math.inf
        )
        low = np.where(free & (self.drift > 0), x - margin, -math.inf)
        return {X: Interval(low, np.where(free & (self.drift < 0), x + margin, math.inf))}

    def _barriers(self, hit: Hit, start: float) -> tuple[float, float]:
        """The nearest points of the target below and above `start`."""
        if substitute(hit.condition, {X: Number(start)}) == ONE:
            return start, start
        marks = [-math.inf, *levels(hit.condition), math.inf]
        return max(m for m in marks if m < start), min(m for m in marks if m > start)

    def _ends(self, time: Expr) -> set[float]:
        """Where the path can be at a time. An infinity stands for arbitrarily far that way."""
        if not isinstance(time, Hit):
            return {self.start} if time == ZERO else {-1e300, 1e300}
        starts = filter(math.isfinite, self._ends(time.since))
        return {end for start in starts for end in self._barriers(time, start)}

    def order(self, variable: Expr) -> float:
        """With no drift, a wait with an open side strays a distance h with chance 1/h, for h^2."""
        if isinstance(variable, Hit) and not self.drift:
            opens = any(map(math.isinf, self._ends(variable))) and levels(variable.condition)
            return 0.5 if opens else self.order(variable.since)
        if (
            isinstance(variable, Total | Extreme)
            and variable.since != variable.until
            and not self.drift
        ):
            sides = [1 if end > 0 else -1 for end in self._ends(variable.until) if math.isinf(end)]
            tails = (tail for side in sides for tail in tail_over(variable, side, 1, 2))
            return min((tail.order for tail in tails), default=math.inf)
        return math.inf

    def law(self, f: Expr) -> Law:
        variables = unknowns(f)
        readings = [v for v in variables if isinstance(v, At) and v.f == X]
        if len(readings) == len(variables) and all(isinstance(v.time, Number) for v in readings):
            return self._gaussian(readings)
        hits = find(Hit, f)
        if not self.through and all(hit.since == ZERO for hit in hits):
            match variables, hits:
                case [Extreme(op, Name("X"), Number(0), Number(until)) as extreme], []:
                    return self._extreme(extreme, 1 if op == "max" else -1, until)
                case _, [hit] if set(variables) <= {hit, At(X, hit)}:
                    return self._exit(hit)
                case [Hit(), Hit()], [first, second] if _only_ordered(f):
                    return self._race(first, second)
        raise Unsupported(
            "exact laws cover values at fixed times, one extreme, one exit, and a race of two"
        )

    def _gaussian(self, readings: list[At]) -> Law:
        """Between pins the path is a bridge, and after the last it is free."""
        times = np.array([r.time.value for r in readings if isinstance(r.time, Number)])
        knots, values = np.array([(0.0, self.start), *sorted(self.through.items())]).T
        means = np.interp(times, knots, values) + self.drift * np.maximum(times - knots[-1], 0.0)
        stretch = np.searchsorted(knots, times, side="right") - 1
        into, length = times - knots[stretch], np.diff(knots, append=math.inf)[stretch]
        covariance = np.minimum.outer(into, into) * (1 - np.maximum.outer(into, into) / length)
        return Gaussian(
            readings, means, self.sigma**2 * covariance * np.equal.outer(stretch, stretch)
        )

    def _extreme(self, extreme: Extreme, side: int, until: float) -> Law:
        drift = side * self.drift / self.sigma
        if until == 0 or (until == math.inf and drift >= 0):
            return Cases([(1.0, {extreme: Number(self.start + side * until)}, _CERTAIN)])
        value = apply("+", apply("*", side * self.sigma, _Y), self.start)
        return Cases([(1.0, {extreme: value}, passage.maximum(_Y, drift, until))])

    def _exit(self, hit: Hit) -> Law:
        below, above = self._barriers(hit, self.start)
        up, down = (above - self.start) / self.sigma, (self.start - below) / self.sigma
        drift, place = self.drift / self.sigma, At(X, hit)
        if min(up, down) in (0, math.inf):
            values: dict[Expr, Expr] = {
                place: Number(self.start) if up == 0 else UNDEFINED,
                hit: Number(up),
            }
            return Cases([(1.0, values, _CERTAIN)])
        cases: list[tuple[float, dict[Expr, Expr], Law]] = []
        for level, near, far, toward in ((above, up, down, drift), (below, down, up, -drift)):
            there: dict[Expr, Expr] = {place: Number(level), hit: _Y}
            if far == math.inf:
                ever, never = passage.reach(near, toward)
                # Given that it arrives against the drift, it does so as if with the drift.
                cases.append((ever, there, passage.first_passage(_Y, near, abs(toward))))
                cases.append((never, {place: UNDEFINED, hit: INF}, _CERTAIN))
            elif near < math.inf:
                cases.append(
                    (
                        passage.exit_above(near, far, toward),
                        there,
                        passage.exit_time(_Y, near, far, toward),
                    )
                )
        return Cases(cases)

    def _race(self, first: Hit, second: Hit) -> Law:
        """The order in which two levels are reached, if they are."""
        ends = {
            hit: [end for end in set(self._barriers(hit, self.start)) if math.isfinite(end)]
            for hit in (first, second)
        }
        if any(len(each) != 1 for each in ends.values()):
            raise Unsupported("a race has an exact law only between two single levels")
        (a, near), (b, far) = sorted(
            (((x - self.start) / self.sigma, hit) for hit, (x,) in ends.items()),
            key=lambda pair: abs(pair[0]),
        )
        drift = math.copysign(1, b) * self.drift / self.sigma
        a, b = math.copysign(1, b) * a, abs(b)
        onward = passage.reach(b - a, drift)
        if a >= 0:
            ever, never = passage.reach(a, drift)
            outcomes = [
                (ever * onward[0], 1, 1 + (a < b)),
                (ever * onward[1], 1, math.inf),
                (never, math.inf, math.inf),
            ]
        else:
            low, high, back = (
                passage.exit_above(-a, b, -drift),
                passage.exit_above(b, -a, drift),
                passage.reach(b - a, -drift),
            )
            outcomes = [
                (low * onward[0], 1, 2),
                (low * onward[1], 1, math.inf),
                (high * back[0], 2, 1),
                (high * back[1], math.inf, 1),
            ]
        weights, *times = np.array([outcome for outcome in outcomes if outcome[0]]).T
        return Atoms({near: times[0], far: times[1]}, weights)


def _last_needed(op: str, extremes: list[Extreme]) -> float:
    """The time until which the path's highs, or its lows, bear on any of `extremes`."""
    ends = (extreme.until for extreme in extremes if extreme.op == op or extreme.f != X)
    return max((end.value if isinstance(end, Number) else math.inf for end in ends), default=0.0)


def _only_ordered(f: Expr) -> bool:
    sides = (side for test in comparisons(f) for side in test.args)
    return not uncompared(f) and all(isinstance(side, Hit) or side == INF for side in sides)


def _pins(given: Expr) -> tuple[set[tuple[float, float]], Expr]:
    """The parts X(s) == a of a condition, and the rest of it."""
    match given:
        case Apply("==", (At(f, Number(time)), Number(value))) if f == X:
            return {(time, value)}, ONE
        case Apply("and", parts):
            pins, rests = zip(*map(_pins, parts), strict=True)
            return set().union(*pins), apply("and", *rests)
    return set(), given
