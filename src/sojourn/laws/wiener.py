"""The exact laws of Brownian motion with drift, which may be pinned at some times."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import InputError, Unsupported
from sojourn.language.algebra import (
    closed_region,
    coefficients,
    comparisons,
    exponential,
    levels,
    linear,
    restated,
    separate,
    thresholds,
    uncompared,
)
from sojourn.language.operators import apply, multiply, substitute, tabulate
from sojourn.language.tree import (
    INF,
    ONE,
    UNDEFINED,
    ZERO,
    At,
    Expr,
    Extreme,
    Hit,
    Name,
    Number,
    T,
    Total,
    X,
    find,
    times_of,
    unknowns,
)
from sojourn.laws import passage
from sojourn.laws.continuous import Continuous, Gaussian, knots_around, normal
from sojourn.laws.independence import Combination, Factored, combinations, increments_of, merged
from sojourn.laws.law import CERTAIN, Atoms, Bounded, Cases, Law, Rewritten, added

_Y = Name("y")


def barriers(hit: Hit, start: float) -> tuple[float, float]:
    """The nearest points of the target below and above `start`."""
    if substitute(hit.condition, {X: Number(start)}) == ONE:
        return start, start
    marks = [-math.inf, *levels(hit.condition), math.inf]
    return max(m for m in marks if m < start), min(m for m in marks if m > start)


@dataclass(frozen=True)
class Wiener:
    drift: float
    sigma: float
    start: float
    through: Mapping[float, float]

    @property
    def law(self) -> Law:
        return Rewritten([self._gaussian, self._passage, self._mean_totals, self._corridors])

    @property
    def _pins(self) -> list[tuple[float, float]]:
        return [(0.0, self.start), *sorted(self.through.items())]

    def _gaussian(self, f: Expr) -> tuple[Expr, Law]:
        """X is linear in the increments of a free motion: between pins, less its chord."""
        knots, values = np.array(self._pins).T
        readings = unknowns(f)
        times = increments_of(apply("+", 0, *readings, *(At(X, Number(t)) for t in knots)))[1]
        states: dict[Expr, Expr] = {}
        for reading in find(At, *readings):
            t = float(tabulate(reading.time, T, np.array(0.0)))
            k = np.searchsorted(knots, t, side="right")
            since, until = knots[k - 1], np.append(knots, math.inf)[k]
            loads = (times > since) * (
                (times <= t) - (times <= until) * (t - since) / (until - since)
            )
            mean = np.interp(t, knots, values) + self.drift * max(t - knots[-1], 0.0)
            states[reading] = substitute(reading.f, {X: apply("+", Combination.of(loads), mean)})
        variances = self.sigma**2 * np.diff(times, prepend=0.0)

        def joint(g: Expr) -> Law:
            loads = np.array([each.loads for each in combinations(g)])
            return Gaussian(combinations(g), np.zeros(len(loads)), (loads * variances) @ loads.T)

        return merged(substitute(f, states), whole=False), Factored(joint)

    def _passage(self, f: Expr) -> tuple[Expr, Law]:
        stopped = [at for at in find(At, f) if isinstance(at.time, Hit)]
        f = substitute(f, {at: substitute(at.f, {X: At(X, at.time)}) for at in stopped})
        variables, hits = unknowns(f), find(Hit, f)
        free = not self.through and all(hit.since == ZERO for hit in hits)
        match variables, hits:
            case [Extreme(op, Name("X"), Number(0), Number(until)) as extreme], []:
                side = 1 if op == "max" else -1
                if free:
                    return f, self._extreme(extreme, side, until)
                if until == min(self.through):
                    end = side * (self.through[until] - self.start) / self.sigma
                    value = apply("+", apply("*", side * self.sigma, _Y), self.start)
                    return substitute(f, {extreme: value}), passage.bridge_maximum(_Y, end, until)
            case _, [hit] if free and set(variables) <= {hit, At(X, hit)}:
                return f, self._exit(hit)
            case [Hit(), Hit()], [first, second] if free and _only_ordered(f):
                return f, self._race(first, second)
        raise Unsupported("it is no passage")

    def _mean_totals(self, f: Expr) -> tuple[Expr, Law]:
        """A total that is only added in is as good as its mean."""
        totals = find(Total, f)
        if not totals or linear(f, unknowns(f)) is None:
            raise Unsupported("of total() only the mean is exact")
        return substitute(f, {total: Number(self._mean_total(total)) for total in totals}), self.law

    def _mean_total(self, total: Total) -> float:
        from scipy.integrate import quad

        start, end = (t.value if isinstance(t, Number) else math.inf for t in times_of(total))
        if max(start, end) == math.inf or not all(
            exponential(g) or coefficients(g, [T]) for _, g in separate(total.f)
        ):
            raise Unsupported("total() is exact only between fixed times")

        def mean(t: float) -> float:
            return self.law.mean(At(substitute(total.f, {T: Number(t)}), Number(t))).value

        # The law changes fastest just after the start and beside a pin, so cells shrink toward
        # them.
        ends = [start, *(t for t in sorted(self.through) if start < t < end), end]
        cuts = sorted(
            {*ends, *(a + (b - a) * x for a, b in pairwise(ends) for x in (1e-9, 1e-6, 1e-3, 0.5))}
        )
        value, error, *_ = quad(
            mean,
            start,
            end,
            points=cuts,
            epsabs=0,
            epsrel=1e-11,
            limit=40 + len(cuts),
            full_output=True,
        )
        if not error <= 1e-9 * abs(value):
            raise Unsupported("the mean of total() does not settle under quadrature")
        return float(value)

    def _corridors(self, f: Expr) -> tuple[Expr, Law]:
        """Whether levels are reached by one time, jointly with where the path is then."""
        for extreme in find(Extreme, f):
            if extreme.since == ZERO and isinstance(extreme.until, Number):
                f = restated(f, extreme, partial(_as_hit, extreme))
        hits = [v for v in unknowns(f) if isinstance(v, Hit) and v.since == ZERO]
        readings = [v for v in unknowns(f) if isinstance(v, At) and isinstance(v.time, Number)]
        tests = [test for test in comparisons(f) if {*hits} & {*unknowns(test)}]
        plain = not {*hits} & {*uncompared(f)} and all(
            len(unknowns(t)) == 1 and INF not in t.args for t in tests
        )
        if plain and 0 < len(hits) <= 4 and len(hits + readings) == len(unknowns(f)):
            times = {x for test in tests for x in thresholds(test, unknowns(test)[0]) if x > 0}
            times |= {r.time.value for r in readings if isinstance(r.time, Number)}
            if len(times) == 1 and (until := times.pop()) > 0:
                f = substitute(f, {r: substitute(r.f, {X: _Y}) for r in readings})
                return f, _Corridors(self, hits, until)
        raise Unsupported(
            "exact laws cover values at fixed times, one extreme or exit, a race of two levels, "
            "whether levels are reached by a time with the value then, and the mean of a total"
        )

    def _extreme(self, extreme: Extreme, side: int, until: float) -> Law:
        drift = side * self.drift / self.sigma
        if until == 0 or (until == math.inf and drift >= 0):
            return Cases([(1.0, {extreme: Number(self.start + side * until)}, CERTAIN)])
        value = apply("+", apply("*", side * self.sigma, _Y), self.start)
        return Cases([(1.0, {extreme: value}, passage.maximum(_Y, drift, until))])

    def _exit(self, hit: Hit) -> Law:
        below, above = barriers(hit, self.start)
        up, down = (above - self.start) / self.sigma, (self.start - below) / self.sigma
        drift, place = self.drift / self.sigma, At(X, hit)
        if min(up, down) in (0, math.inf):
            values: dict[Expr, Expr] = {
                place: Number(self.start) if up == 0 else UNDEFINED,
                hit: Number(up),
            }
            return Cases([(1.0, values, CERTAIN)])
        cases: list[tuple[float, dict[Expr, Expr], Law]] = []
        for level, near, far, toward in ((above, up, down, drift), (below, down, up, -drift)):
            there: dict[Expr, Expr] = {place: Number(level), hit: _Y}
            if far == math.inf:
                ever, never = passage.reach(near, toward)
                # Given that it arrives against the drift, it does so as if with the drift.
                cases.append((ever, there, passage.first_passage(_Y, near, abs(toward))))
                cases.append((never, {place: UNDEFINED, hit: INF}, CERTAIN))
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
            hit: [end for end in set(barriers(hit, self.start)) if math.isfinite(end)]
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


@dataclass(frozen=True)
class _Corridors(Law):
    """Given where a path ends it is a chain of bridges, and each stays in a corridor or does
    not."""

    motion: Wiener
    hits: list[Hit]
    until: float

    def mean(self, f: Expr) -> Bounded:
        def given(stays: tuple[int, ...]) -> Expr:
            times = (
                self.until * (2 if stay else 0.5)
                if barriers(hit, self.motion.start)[0] != self.motion.start
                else 0.0
                for hit, stay in zip(self.hits, stays, strict=True)
            )
            return substitute(f, dict(zip(self.hits, map(Number, times), strict=True)))

        if len(self.hits) == 1:
            return added(self._part(given((stay,)), self.hits, stay) for stay in (0, 1))
        # By inclusion and exclusion, since staying in several corridors is staying in their
        # overlap.
        subsets = list(product((0, 1), repeat=len(self.hits)))
        terms = []
        for some in subsets:
            hits = [hit for hit, member in zip(self.hits, some, strict=True) if member]
            for stays in (each for each in subsets if all(np.less_equal(each, some))):
                value, error, _ = self._part(given(stays), hits, 1)
                terms.append(Bounded((-1) ** (sum(some) - sum(stays)) * value, error))
        return added(terms)

    def _part(self, f: Expr, hits: list[Hit], stay: int) -> Bounded:
        """The mean of f on the paths that `stay` clear of all the `hits`, or on the others."""
        motion, until = self.motion, self.until
        ends = [(-math.inf, math.inf), *(barriers(hit, motion.start) for hit in hits)]
        low, high = max(a for a, _ in ends), min(b for _, b in ends)
        pins = [pin for pin in motion._pins if pin[0] < until]

        def chance(x: Array) -> Array:
            left, stayed = np.zeros_like(x), np.ones_like(x)
            course: list[tuple[float, Any]] = [*pins, (until, x)]
            for (s, a), (t, b) in pairwise(course):
                leaves, stays = passage.corridor(
                    low - a, high - a, b - a + 0 * x, motion.sigma**2 * (t - s)
                )
                left, stayed = left + stayed * leaves, stayed * stays
            return stayed if stay else left

        end = At(X, Number(until))
        centre = motion.law.mean(end).value
        sd = math.sqrt(motion.law.mean(apply("^", apply("-", end, centre), 2)).value)
        if not sd:
            return Bounded(
                float(multiply(tabulate(f, _Y, np.array(centre)), chance(np.array([centre]))[0]))
            )
        marks = [knots_around(x, sd) for x in (centre, low, high) if math.isfinite(x)]
        knots = np.concatenate([*marks, [x for x in (low, high) if math.isfinite(x)]])
        density = normal(_Y, centre, sd).density
        return Continuous(
            _Y, lambda x: density(x) * chance(x), lambda: knots[abs(knots - centre) < 128 * sd]
        ).integral(f)


def _as_hit(extreme: Extreme, level: float, closed: bool) -> Expr:
    """That it is below `level`. It equals one with chance 0, unless that is where it starts."""
    if level == math.inf:
        return ONE
    try:
        region = closed_region(apply(">=" if extreme.op == "max" else "<=", extreme.f, level))
    except InputError as reason:
        raise Unsupported(str(reason)) from None
    return apply(">" if extreme.op == "max" else "<=", Hit(region), extreme.until)


def _only_ordered(f: Expr) -> bool:
    sides = (side for test in comparisons(f) for side in test.args)
    return not uncompared(f) and all(isinstance(side, Hit) or side == INF for side in sides)
