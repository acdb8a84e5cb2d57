"""The exact laws of a Galton-Watson process, from its generating function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.algebra import coefficients
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import apply, substitute, tabulate
from sojourn.language.tree import (
    INF,
    ZERO,
    At,
    Expr,
    Hit,
    Number,
    Total,
    Variable,
    X,
    unknowns,
    walk,
)
from sojourn.laws.continuous import Gaussian
from sojourn.laws.counts import Counts, masses_from
from sojourn.laws.law import CERTAIN, Atoms, Bounded, Cases, Law, Masses, added, tally
from sojourn.models._offspring import Offspring, any_of, series_power

PROGENY = Total(X)
_FOURIER = "found by Fourier inversion"


def is_extinction(hit: Hit) -> bool:
    """Whether the condition holds at 0 and nowhere else."""
    bounds = enclose(hit.condition, {X: Interval(np.array([0, 1]), np.array([0, math.inf]))})
    return bool(np.all((bounds.low == [1, 0]) & (bounds.high == [1, 0])))


def endings(f: Expr) -> list[Expr]:
    """The variables of f that are finite just if the population dies out."""
    hits = (v for v in unknowns(f) if isinstance(v, Hit) and v.since == ZERO and is_extinction(v))
    return [*hits, *[PROGENY] * (PROGENY in unknowns(f))]


def if_extinct(f: Expr) -> Expr:
    """`f` where those variables are known to be finite."""
    for variable in endings(f):
        f = substitute(
            f,
            {apply(op, variable, INF): Number(op in ("<", "!=")) for op in ("<", "!=", "==", ">=")},
        )
    return f


@dataclass(frozen=True)
class Lineage:
    """The descendants of `start` founders."""

    offspring: Offspring
    start: int

    @cached_property
    def moments(self) -> tuple[float, float]:
        mean, variance = self.offspring.moments
        return 1.0 if abs(mean - 1) < 1e-15 else mean, variance

    @cached_property
    def extinction(self) -> tuple[float, float]:
        """The chances that one line dies out and that it does not, each to its own precision."""
        from scipy.optimize import brentq

        law = self.offspring
        if law.f(0.0) == 0:
            return 0.0, 1.0
        if self.moments[0] <= 1:
            return 1.0, 0.0
        if law.f(0.5) <= 0.5:
            q = brentq(lambda q: law.f(q) - q, 0.0, 0.5, xtol=1e-320, rtol=1e-15, maxiter=2000)
            return q, 1 - q
        s = brentq(
            lambda s: law.survive(s) / s - 1, 1e-200, 0.5, xtol=1e-300, rtol=1e-15, maxiter=2000
        )
        return 1 - s, s

    def _extinction_time(self, hit: Hit) -> Law:
        q, s = self.extinction
        doomed, founders = self.offspring.doomed(q) if q else self.offspring, self.start

        def head(size: int) -> tuple[Array, Bounded]:
            dead, alive = [0.0], [1.0]
            for _ in range(size - 1):
                dead.append(doomed.f(dead[-1]))
                alive.append(doomed.survive(alive[-1]))
            by, after = np.array(dead) ** founders, np.array([any_of(founders, a) for a in alive])
            return q**founders * masses_from(by, after), Bounded(q**founders * after[-1])

        moments = (
            (math.inf, math.inf)
            if self.moments[0] == 1 and self.moments[1] and self.start
            else None
        )
        return Counts(hit, head, 2**20, any_of(founders, s), moments)

    def _generation_law(self, variable: Expr, t: int) -> Law:
        m, variance = self.moments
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

    def _progeny(self) -> Law:
        """By the hitting time theorem: n have ever lived when n parents have had n - start
        children."""
        (q, s), k = self.extinction, self.start
        if not (q**k):
            return Atoms({PROGENY: np.array([math.inf])}, np.ones(1))
        doomed = Lineage(self.offspring.doomed(q), k)
        m, variance = doomed.moments

        def head(size: int) -> tuple[Array, Bounded]:
            n = np.arange(k, max(size, k))
            masses = np.append(np.zeros(min(k, size)), k / n * doomed.offspring.ladder(n, k))
            rest, fringe = 1 - math.fsum(masses), masses[size // 2 :].sum()
            return masses, Bounded(rest, 1e-15) if rest > 1e-12 else Bounded(
                0.0, min(fringe, 1e-12)
            )

        moments = (k / (1 - m), k * variance / (1 - m) ** 3) if m < 1 else (math.inf, math.inf)
        finite = Counts(
            PROGENY, head, 2**14 if self.offspring.family == 0 else 2**21, moments=moments
        )
        return Cases([(q**k, {}, finite), (any_of(k, s), {PROGENY: INF}, CERTAIN)])

    def closed_form(self, f: Expr) -> tuple[Expr, Law]:
        match unknowns(f):
            case [At(g, Number(t)) as variable]:
                size = At(X, Number(t))
                return substitute(f, {variable: substitute(g, {X: size})}), self._generation_law(
                    size, int(t)
                )
            case [Hit() as hit] if endings(f):
                return f, self._extinction_time(hit)
            case [variable] if variable == PROGENY:
                return f, self._progeny()
        raise Unsupported("it has no closed form")

    def by_fourier(self, f: Expr) -> tuple[Expr, Law]:
        """A large generation, from its generating function on the unit circle. That gives its law
        modulo the number of points, which are doubled until a stretch far above the mean is
        empty."""
        match unknowns(f):
            case [At(g, Number(t)) as variable] if t < 1000:
                f = substitute(f, {variable: g})
            case _:
                raise Unsupported("it is not about one generation")
        size = At(X, Number(t))
        law = self.closed_form(size)[1]
        mean = law.mean(size).value
        sd = math.sqrt(law.mean(apply("^", apply("-", size, mean), 2)).value)
        least = max(math.floor(mean - 12 * sd), 0)
        points = 2 ** math.ceil(math.log2(mean - least + 24 * sd + 2))
        while points * (t + 4) <= 2e8 and points <= 2**24 and mean < 1e9:
            z = np.exp(-1j * math.tau * np.arange(points // 2 + 1) / points)
            for _ in range(int(t)):
                z = self.offspring.on_circle(z)
            masses = np.roll(np.fft.irfft(z**self.start), -least)
            noise = float(np.abs(masses[-points // 8 :]).max())
            if noise * points <= 1e-14 * (mean + 1e3):
                return f, _Noisy(least + np.arange(points + 0.0), masses, noise)
            points *= 2
        raise Unsupported("the generation has too many values to list")

    def second_order(self, f: Expr) -> tuple[Expr, Law]:
        """Generation t is its mean plus m^(t-j) times the surprise in each generation j up to t.
        These are uncorrelated, so two moments are those of a normal law."""
        (m, variance), variables, spans = self.moments, unknowns(f), []
        for variable in variables:
            match variable:
                case At(g, Number(t)) if g == X:
                    spans.append((t, t + 1))
                case Total(g, Number(since), Number(until)) if g == X:
                    spans.append((since, until))
        terms, last = (
            coefficients(f, variables),
            max((until for _, until in spans), default=math.inf),
        )
        if (
            len(spans) < len(variables)
            or terms is None
            or max(map(sum, terms), default=0) > 2
            or last > 1e5
            or 2 * last * math.log(max(m, 1)) > 600
        ):
            raise Unsupported("it is not of the second order in some generations")
        times = np.arange(int(last) + 1)
        loads = np.array([(since <= times) & (times < until) for since, until in spans], float)
        for j in times[-2::-1]:
            loads[:, j] += m * loads[:, j + 1]
        surprises = np.append(0.0, self.start * variance * float(m) ** times[:-1])
        return f, Gaussian(variables, self.start * loads[:, 0], (loads * surprises) @ loads.T)


@dataclass(frozen=True)
class _Noisy(Law):
    """The chances of some `values` of X, each good to about `noise`."""

    values: Array
    chances: Array
    noise: float

    def mean(self, f: Expr) -> Bounded:
        values = tabulate(f, X, self.values)
        value, error = float(values @ self.chances), self.noise * float(np.abs(values).sum())
        if not error < 1e-4 * abs(value):
            raise Unsupported("it lies too far out in the tail of so large a generation")
        return Bounded(value, error, _FOURIER)

    def masses(self, f: Expr) -> Masses:
        seen = self.chances > 10 * self.noise
        masses = tally(tabulate(f, X, self.values[seen]), self.chances[seen])
        worst = Bounded(1.0, self.noise * len(self.values), _FOURIER)
        return masses._replace(unbounded=len(masses.values) > 2, worst=worst)


@dataclass(frozen=True)
class Fates(Law):
    """A population dies out with the chance `extinction`, and then has the law `doomed`. Whatever
    else f asks of one that lives is what is left of the law of them `all`."""

    extinction: float
    doomed: Callable[[Expr], Law]
    all: Callable[[Expr], Law]
    survival: float

    def _mean(self, law: Callable[[Expr], Law], f: Expr, weight: float) -> Bounded:
        value, error, method = (law(f) if unknowns(f) else CERTAIN).mean(f)
        return Bounded(weight * value, abs(weight) * error, method)

    def mean(self, f: Expr) -> Bounded:
        alive = substitute(f, dict.fromkeys(endings(f), INF))
        terms = [self._mean(self.doomed, if_extinct(f), self.extinction)]
        if isinstance(alive, Number):
            return added([*terms, Bounded(self.survival * alive.value)])
        if endings(alive) or INF in walk(alive, Variable):
            raise Unsupported("it is infinite on some of the lines that survive")
        return added(
            [
                *terms,
                self._mean(self.all, alive, 1.0),
                self._mean(self.doomed, alive, -self.extinction),
            ]
        )

    def masses(self, f: Expr) -> Masses:
        if not isinstance(alive := substitute(f, dict.fromkeys(endings(f), INF)), Number):
            return super().masses(f)
        doomed = self.doomed(g).masses(g) if unknowns(g := if_extinct(f)) else CERTAIN.masses(g)
        both = tally(
            np.append(doomed.values, alive.value),
            np.append(self.extinction * doomed.probabilities, self.survival),
        )
        return both._replace(unbounded=doomed.unbounded, rest=self.extinction * doomed.rest)
