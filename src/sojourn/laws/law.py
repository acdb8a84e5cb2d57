"""What every law can do, and the simplest one: a finite table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.operators import evaluate, multiply
from sojourn.language.tree import Expr

ROUNDING = 1e-14  # The relative error allowed for in each term of a sum that may cancel.
NEGLIGIBLE = 1e-18


class Bounded(NamedTuple):
    """A value, and how far truncation or cancellation may have moved it."""

    value: float
    error: float = 0.0


def bounded_sum(terms: Array | Iterable[float]) -> Bounded:
    terms = np.fromiter(terms, float) if not isinstance(terms, np.ndarray) else terms
    with np.errstate(invalid="ignore", over="ignore"):
        total = float(terms.sum())
        if not math.isfinite(total):
            return Bounded(total)
        return Bounded(total, ROUNDING * float(np.abs(terms).sum() - abs(total)))


class Masses(NamedTuple):
    """A discrete law: ascending `values` (NaN last) and their `probabilities`.

    If it is `unbounded` the list was cut short, and left out the probability `rest` above it.
    """

    values: Array
    probabilities: Array
    unbounded: bool = False
    rest: float = 0.0


def tally(values: Array, weights: Array) -> Masses:
    distinct, index = np.unique(values, return_inverse=True)
    return Masses(distinct, np.bincount(index.ravel(), weights.ravel(), len(distinct)))


class Law(ABC):
    """The joint law of some variables. `f` is any expression in them."""

    @abstractmethod
    def mean(self, f: Expr) -> Bounded:
        """E f; NaN if f is undefined with positive probability."""

    def masses(self, f: Expr) -> Masses:
        raise Unsupported("its law is not known value by value; ask for P(...) or quantile(...)")


@dataclass(frozen=True)
class Atoms(Law):
    """A table of outcomes: the value of each variable in `columns`, and the `weights`.

    If the table is cut from an infinite one, `edge` marks the outcomes next to the cut.
    """

    columns: Mapping[Expr, Array]
    weights: Array
    edge: Array | None = None

    def _values(self, f: Expr) -> Array:
        return np.full(self.weights.shape, evaluate(f, self.columns), float)

    def mean(self, f: Expr) -> Bounded:
        with np.errstate(invalid="ignore", over="ignore"):
            terms = multiply(self._values(f), self.weights)
        if self.edge is not None and not np.isnan(terms).any():
            outer, whole = np.abs(terms[self.edge]).sum(), np.abs(terms).sum()
            if np.isinf(outer) or outer > max(1e-15 * whole, 1e-290):
                raise Unsupported("the answer lies too far out in the tail of the law")
        value, error = bounded_sum(terms)
        # Dividing by the sum makes a sure event's probability exactly 1.
        return Bounded(value / float(self.weights.sum()), error)

    def masses(self, f: Expr) -> Masses:
        values = self._values(f)
        masses = tally(values, self.weights / self.weights.sum())
        return masses._replace(unbounded=self.edge is not None and len(masses.values) > 2)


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
