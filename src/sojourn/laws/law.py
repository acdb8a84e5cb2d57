"""What every law can do, and the simplest one: a finite table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.operators import multiply, refuse_huge, saturated, substitute
from sojourn.language.tree import Expr, unknowns
from sojourn.wide import Wide

ROUNDING = 1e-14  # The relative error allowed for in each term of a sum that may cancel.
NEGLIGIBLE = 1e-18
_Answer = TypeVar("_Answer")


class Bounded(NamedTuple):
    """A value, and how far cancellation or the approximate `method`, if any, may have moved it."""

    value: float
    error: float = 0.0
    method: str = ""

    def iterated(self, relative: float) -> "Bounded":
        """With the error of an iterative solver added."""
        if not relative or not math.isfinite(self.value):
            return self
        size = abs(self.value) + self.error / ROUNDING
        return Bounded(self.value, self.error + relative * size, "found by iteration")


class OutOfRange(Unsupported):
    """A mean is the wide number `value`, which no float can hold."""

    def __init__(self, value: Wide) -> None:
        super().__init__("a part of it is finite, but beyond the range of floating point")
        self.value = value


def bounded_sum(terms: Array | Iterable[float]) -> Bounded:
    terms = np.fromiter(terms, float) if not isinstance(terms, np.ndarray) else terms
    with np.errstate(invalid="ignore", over="ignore"):
        total = float(terms.sum())
        if not math.isfinite(total):
            return Bounded(total)
        return Bounded(total, ROUNDING * float(np.abs(terms).sum() - abs(total)))


def added(terms: Iterable[Bounded]) -> Bounded:
    values, errors, methods = zip(Bounded(0.0), *terms, strict=True)
    total = bounded_sum(values)
    return Bounded(total.value, total.error + sum(errors), max(methods))


def weighted_sum(values: Array, weights: Wide) -> Bounded:
    """Infinite or undefined if any of `values` is so that has a weight, however small."""
    refuse_huge(values[weights.nonzero])
    if len(wild := values[~np.isfinite(values) & weights.nonzero]):
        return bounded_sum(wild)
    terms = weights * np.where(weights.nonzero, values, 0.0)
    if not abs(terms).sum().fits:
        raise OutOfRange(terms.sum())
    return bounded_sum(terms.floats())


class Masses(NamedTuple):
    """A discrete law: ascending `values` (NaN last) and their `probabilities`.

    If it is `unbounded` the list was cut short, and left out the probability `rest` above it.
    `worst` has the relative error of the probabilities, and the method that left it.
    """

    values: Array
    probabilities: Array
    unbounded: bool = False
    rest: float = 0.0
    worst: Bounded = Bounded(1.0)


def tally(values: Array, weights: Array) -> Masses:
    distinct, index = np.unique(values, return_inverse=True)
    return Masses(distinct, np.bincount(index.ravel(), weights.ravel(), len(distinct)))


class Law(ABC):
    """The joint law of some variables. `f` is any expression in them."""

    @abstractmethod
    def mean(self, f: Expr) -> Bounded:
        """E f; NaN if f is undefined with positive probability."""

    def chance(self, event: Expr) -> float:
        """0 if it is too small for a float."""
        with suppress(OutOfRange):
            return self.mean(event).value
        return 0.0

    def masses(self, f: Expr) -> Masses:
        raise Unsupported("its law is not known value by value; ask for P(...) or quantile(...)")


@dataclass(frozen=True)
class Atoms(Law):
    """A table of outcomes: the value of each variable in `columns`, and the `weights`.

    If the table is cut from an infinite one, `edge` marks the outcomes next to the cut. `error` is
    the relative error that iteration left in the weights.
    """

    columns: Mapping[Expr, Array]
    weights: Array | Wide
    edge: Array | None = None
    error: float = 0.0

    @cached_property
    def _floats(self) -> Array:
        return self.weights.floats() if isinstance(self.weights, Wide) else self.weights

    def _values(self, f: Expr) -> Array:
        return saturated(f, self.columns, self._floats.shape)

    @np.errstate(invalid="ignore", over="ignore")
    def mean(self, f: Expr) -> Bounded:
        values = self._values(f)
        terms = multiply(values, self._floats)
        if self.edge is not None and not np.isnan(terms).any():
            outer, whole = np.abs(terms[self.edge]).sum(), np.abs(terms).sum()
            if np.isinf(outer) or outer > max(1e-15 * whole, 1e-290):
                raise Unsupported("the answer lies too far out in the tail of the law")
        refuse_huge(values[self._floats > 0])
        wide = self.weights
        total = weighted_sum(values, wide) if isinstance(wide, Wide) else bounded_sum(terms)
        # Dividing by the sum makes a sure event's probability exactly 1.
        return Bounded(total.value / float(self._floats.sum()), total.error).iterated(self.error)

    def masses(self, f: Expr) -> Masses:
        masses = tally(self._values(f), self._floats / self._floats.sum())
        unbounded = self.edge is not None and len(masses.values) > 2
        return masses._replace(unbounded=unbounded, worst=Bounded(1.0).iterated(self.error))


CERTAIN = Atoms({}, np.ones(1))  # The law of no variables at all.


@dataclass(frozen=True)
class Rewritten(Law):
    """Each of `routes` in turn may turn an expression into one in other variables, and give their
    law. The first that answers is taken; if none does, the first that got that far says why."""

    routes: Sequence[Callable[[Expr], tuple[Expr, Law]]]

    def _first(self, f: Expr, ask: Callable[[Law, Expr], _Answer]) -> _Answer:
        refusals: list[Unsupported] = []
        for route in self.routes:
            law = None
            try:
                g, law = route(f)
                return ask(law if unknowns(g) else CERTAIN, g)
            except OutOfRange:
                raise
            except Unsupported as reason:
                refusals += [reason] * (law is not None or route is self.routes[-1])
        raise refusals[0]

    def mean(self, f: Expr) -> Bounded:
        return self._first(f, lambda law, g: law.mean(g))

    def masses(self, f: Expr) -> Masses:
        return self._first(f, lambda law, g: law.masses(g))


@dataclass(frozen=True)
class Cases(Law):
    """With each probability, the variables are these expressions in others that have this law."""

    cases: Sequence[tuple[float, dict[Expr, Expr], Law]]

    def mean(self, f: Expr) -> Bounded:
        means = [(p, law.mean(substitute(f, values))) for p, values, law in self.cases if p]
        whole = sum(p for p, _ in means)
        value = sum(p * mean.value for p, mean in means) / whole
        error = sum(p * (mean.error + 1e-15 * abs(mean.value)) for p, mean in means)
        method = max(mean.method for _, mean in means)
        return Bounded(value, error if math.isfinite(value) else 0.0, method)

    def masses(self, f: Expr) -> Masses:
        parts = [(p, law.masses(substitute(f, values))) for p, values, law in self.cases if p]
        values = np.concatenate([masses.values for _, masses in parts])
        whole = tally(values, np.concatenate([p * masses.probabilities for p, masses in parts]))
        rest = sum(p * masses.rest for p, masses in parts)
        return whole._replace(unbounded=any(masses.unbounded for _, masses in parts), rest=rest)


def poisson_window(mean: float, floor: float = 1e-305) -> tuple[Array, Array]:
    """The counts whose Poisson probability is over `floor` times the mode's, and those chances.

    Ratios outward from the mode keep their digits, where exp(k log mean - log k!) would not.
    """
    depth = -math.log(floor)
    mode, reach = math.floor(mean), math.ceil(math.sqrt(2 * depth * mean) + depth / 2)
    if reach > 5e6:
        raise Unsupported(f"a Poisson mean of {mean:.3g} is too large to sum over")
    counts = np.arange(max(mode - reach, 0), mode + reach + 1, dtype=float)
    below, above = counts[counts < mode], counts[counts > mode]
    down = np.cumprod((below[::-1] + 1) / mean)[::-1] if mode else below
    weights = np.concatenate([down, [1.0], np.cumprod(mean / above)])
    kept = weights > floor
    return counts[kept], weights[kept] / weights.sum()
