"""Combinations of independent counts of one family: Poisson counts, or the steps of a walk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.algebra import Powers, coefficients
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import apply, substitute
from sojourn.language.tree import ONE, Expr
from sojourn.laws.independence import Combination, combinations
from sojourn.laws.law import CERTAIN, Atoms, Bounded, Law, Masses, bounded_sum, poisson_window

MAX_OUTCOMES = 3e6


class Family(Protocol):
    """Laws that add as their sizes do."""

    def window(self, size: float) -> tuple[Array, Array, tuple[float, float]]:
        """The values whose chances a float can hold; those chances; and the ends of the law."""

    def cumulant(self, order: int) -> float:
        """At size 1."""


class PoissonCounts:
    def window(self, size: float) -> tuple[Array, Array, tuple[float, float]]:
        return *poisson_window(size), (0.0, math.inf if size else 0.0)

    def cumulant(self, order: int) -> float:
        return 1.0


class Steps(NamedTuple):
    """Sums of steps that are 1 with chance `p`, and otherwise -1."""

    p: float

    def window(self, size: float) -> tuple[Array, Array, tuple[float, float]]:
        from scipy import stats

        if (reach := 40 * math.sqrt(size * self.p * (1 - self.p)) + 350) > 5e6:
            raise Unsupported(f"{size:.3g} steps are too many to sum over")
        ups = np.arange(
            max(math.floor(size * self.p - reach), 0), min(size * self.p + reach, size) + 1
        )
        chances = stats.binom.pmf(ups, size, self.p)
        ends = (size if self.p == 1 else -size), (size if self.p else -size)
        return 2 * ups[chances > 1e-305] - size, chances[chances > 1e-305], ends

    def cumulant(self, order: int) -> float:
        """Each is p (1 - p) times the derivative of the one before."""
        if order <= 2:
            return 2 * self.p - 1 if order == 1 else 4 * self.p * (1 - self.p)
        kappa = p = np.polynomial.Polynomial([0, 1])
        for _ in range(order - 1):
            kappa = p * (1 - p) * kappa.deriv()
        return float(2**order * kappa(self.p))


@dataclass(frozen=True)
class Increments(Law):
    """The parts of the combinations have these `sizes`."""

    family: Family
    sizes: Array

    def _grouped(self, forms: Sequence[Combination]) -> tuple[Array, Array]:
        """Parts that enter everything alike are one part: the loads, and the size, of each."""
        loads = np.array([form.loads for form in forms])
        used = loads.any(axis=0)
        distinct, group = np.unique(loads[:, used], axis=1, return_inverse=True)
        return distinct, np.bincount(group.ravel(), self.sizes[used])

    def mean(self, f: Expr) -> Bounded:
        forms = combinations(f)
        loads, sizes = self._grouped(forms)
        means = self.family.cumulant(1) * (loads * sizes).sum(axis=1)
        centred = substitute(f, {x: apply("+", x, m) for x, m in zip(forms, means, strict=True)})
        if (terms := coefficients(centred, forms)) is None:
            table, share = self.table(f, forms)
            value, error, _ = table.mean(f) if share else Bounded(0.0)
            return Bounded(value * share, error * share)

        @cache
        def moment(powers: Powers) -> float:
            """A central moment is a sum over the cumulants that its first factor can be in."""
            if sum(powers) < 2:
                return float(not any(powers))
            first = np.eye(len(powers), dtype=int)[np.argmax(np.array(powers) > 0)]
            rest, total = np.array(powers) - first, 0.0
            for others in filter(any, product(*(range(k + 1) for k in rest))):
                joint = (np.prod(loads ** (first + others)[:, None], axis=0) * sizes).sum()
                ways = math.prod(map(math.comb, rest, others))
                kappa = self.family.cumulant(sum(others) + 1) * joint
                total += ways * kappa * moment(tuple((rest - others).tolist()))
            return total

        return bounded_sum(c * moment(powers) for powers, c in terms.items())

    def masses(self, f: Expr) -> Masses:
        return self.table(ONE, combinations(f))[0].masses(f)

    def table(self, f: Expr, forms: Sequence[Combination]) -> tuple[Atoms, float]:
        """The outcomes at which f may be other than 0, and the chance of all of them."""
        loads, sizes = self._grouped(forms)
        if len(sizes) > 24:
            raise _too_many()
        values, chances, ends = map(list, zip(*map(self.family.window, sizes), strict=True))
        cuts = [{x[0], x[-1]} - {*end} for x, end in zip(values, ends, strict=True)]
        share = 1.0
        for j in [*range(len(sizes))] * 3:
            ranges = [Interval(x[0], x[-1]) for x in values]
            ranges[j] = Interval(values[j], values[j])
            low, high = enclose(
                f, dict(zip(forms, (_range(row, ranges) for row in loads), strict=True))
            )
            kept = np.broadcast_to((low != 0) | (high != 0), values[j].shape)
            if not kept.any():
                return CERTAIN, 0.0
            share *= chances[j][kept].sum() / chances[j].sum()
            values[j], chances[j] = values[j][kept], chances[j][kept] / chances[j][kept].sum()
        for floor in (0.0, 1e-120, 1e-60, 1e-25):
            likely = [each > floor * each.max() for each in chances]
            if math.prod(int(each.sum()) for each in likely) <= MAX_OUTCOMES:
                break
        else:
            raise _too_many()
        edges = [
            (np.isin(x, [*cut]) | (np.convolve(~kept, [1, 1, 1])[1:-1] > 0))[kept]
            for x, cut, kept in zip(values, cuts, likely, strict=True)
        ]
        axes = np.ix_(*(x[kept] for x, kept in zip(values, likely, strict=True)))
        weights = reduce(
            np.multiply, np.ix_(*(p[kept] for p, kept in zip(chances, likely, strict=True)))
        )
        edge = reduce(np.logical_or, np.meshgrid(*edges, indexing="ij", sparse=True))
        columns: dict[Expr, Array] = {
            form: reduce(np.add, (c * axis for c, axis in zip(row, axes, strict=True) if c))
            for form, row in zip(forms, loads, strict=True)
        }
        return Atoms(columns, weights, edge if edge.any() else None), share


def _range(loads: Array, parts: Sequence[Interval]) -> Interval:
    ends = [
        (c * part[int(c < 0)], c * part[int(c > 0)]) for c, part in zip(loads, parts, strict=True)
    ]
    return Interval(sum(low for low, _ in ends), sum(high for _, high in ends))


def _too_many() -> Unsupported:
    return Unsupported("the counts have too many joint values to sum")
