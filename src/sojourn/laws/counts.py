"""The law of one variable on 0, 1, 2, ..., whose probabilities are computed as far as needed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.algebra import coefficients, eventually
from sojourn.language.operators import apply, multiply, substitute, tabulate
from sojourn.language.tree import Expr, Number
from sojourn.laws.law import NEGLIGIBLE, Bounded, Law, Masses, bounded_sum, tally


def from_moments(f: Expr, variable: Expr, mean: float, variance: float) -> Bounded | None:
    """E f, if f is a polynomial in `variable` of degree at most 2."""
    # Expanding about the mean keeps a variance free of cancellation.
    centre = mean if math.isfinite(mean) else 0.0
    terms = coefficients(substitute(f, {variable: apply("+", variable, centre)}), [variable])
    if terms is None or max(terms, default=(0,)) > (2,):
        return None
    moments = (1.0, mean - centre, variance)
    if terms and math.isinf(moments[top := max(terms)[0]]):
        return Bounded(terms[top,] * moments[top])
    return bounded_sum(c * moments[k] for (k,), c in terms.items())


@dataclass(frozen=True)
class MomentsOnly(Law):
    variable: Expr
    first: float
    variance: float = math.nan

    def mean(self, f: Expr) -> Bounded:
        known = from_moments(f, self.variable, self.first, self.variance)
        if known is None or math.isnan(known.value):
            moments = "mean is" if math.isnan(self.variance) else "mean and variance are"
            raise Unsupported(f"of this variable only the {moments} known exactly")
        return known


@dataclass(frozen=True)
class Counts(Law):
    """`head(n)` gives the probabilities of 0 .. n-1, and that of any larger finite value.

    It is never asked for more than `limit`. The variable is infinite with probability `never`.
    """

    variable: Expr
    head: Callable[[int], tuple[Array, Bounded]]
    limit: int
    never: float = 0.0
    moments: tuple[float, float] | None = None

    def _sizes(self, least: int) -> Iterator[int]:
        size = max(least, 1)
        while size <= self.limit:
            yield size
            size = max(2 * size, 32)
        raise Unsupported(f"the answer needs more than {self.limit:,} terms of the law")

    def _at(self, f: Expr, values: Array) -> Array:
        return tabulate(f, self.variable, values)

    def mean(self, f: Expr) -> Bounded:
        if self.moments and (known := from_moments(f, self.variable, *self.moments)):
            return known
        at_infinity = self.never * self._at(f, np.array(math.inf)).item() if self.never else 0.0
        if not math.isfinite(at_infinity):
            return Bounded(at_infinity)
        start, far = eventually(f, self.variable, 2.0**53)
        for size in self._sizes(start):
            head, rest = self.head(size)
            with np.errstate(invalid="ignore", over="ignore"):
                terms = multiply(self._at(f, np.arange(size, dtype=float)), head)
            value, error, _ = bounded_sum(np.append(terms, at_infinity))
            if math.isnan(value):
                return Bounded(value)
            if isinstance(far, Number) and math.isfinite(far.value):
                total, doubt = value + far.value * rest.value, abs(far.value) * rest.error
                if doubt <= 1e-11 * abs(total) or 2 * size > self.limit:
                    return Bounded(total, error + doubt)
            faded = np.abs(terms[size // 2 :]).sum() <= 1e-16 * np.abs(terms).sum()
            if size > start and faded and rest.value <= NEGLIGIBLE + rest.error:
                if np.isinf(terms[size // 2 :]).any():
                    raise Unsupported("the terms of the sum overflow")
                return Bounded(value, error)
        raise AssertionError

    def masses(self, f: Expr) -> Masses:
        start, far = eventually(f, self.variable, 2.0**53)
        for size in self._sizes(max(start, 32)):
            head, rest = self.head(size)
            values = np.append(np.arange(size + 1, dtype=float), math.inf)
            weights = np.append(head, [rest.value, self.never])
            if isinstance(far, Number):
                return tally(self._at(f, values)[weights > 0], weights[weights > 0])
            ascends = far == self.variable and (size >= 10_000 or 2 * size > self.limit)
            if rest.value <= NEGLIGIBLE + rest.error or ascends:
                weights[size] = 0.0
                masses = tally(self._at(f, values)[weights > 0], weights[weights > 0])
                return masses._replace(
                    unbounded=bool(rest.value or head[-2:].any()), rest=rest.value
                )
        raise AssertionError


def masses_from(below: Array, above: Array) -> Array:
    """From P(X <= k) and P(X > k) at k = 0, 1, ...: by the smaller, which keeps its digits."""
    return np.where(below < 0.5, np.diff(below, prepend=0.0), -np.diff(above, prepend=1.0))
