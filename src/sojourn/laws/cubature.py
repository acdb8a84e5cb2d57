"""Expectations under a density in one or two dimensions, by nested adaptive quadrature.

Each axis is mapped to the line and then compressed by sinh, so that heavy tails and singular ends
need few cells. The rule includes the ends of a cell, so a jump cannot hide beside one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import Negligible, Unsupported
from sojourn.language.algebra import comparisons
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import evaluate, multiply
from sojourn.language.tree import ONE, Expr, unknowns
from sojourn.laws.law import Bounded, Law

_EDGES = np.array([0.8, 1.6, 2.4, 3.2, 4.5, 7, 12, 24, 45, 60])
_NODES = np.cos(np.linspace(math.pi, 0, 17))
_TOLERANCE, _MAX_CELLS = 1e-12, 1_000_000


# From values at the nodes to Chebyshev coefficients; and Clenshaw and Curtis's weights.
# Draws by inversion rest on these, so BLAS, whose sums vary with the processor, is kept out.
_HALVED = np.array([0.5, *[1.0] * 15, 0.5])
_SERIES = np.polynomial.chebyshev.chebvander(_NODES, 16).T * np.outer(_HALVED, _HALVED) / 8
_WEIGHTS = np.sum([_SERIES[k] * 2 / (1 - k * k) for k in range(0, 17, 2)], axis=0)


def least_gaps(bound: float) -> Array:
    """Two distances from `bound`, about as small as floats can show."""
    gap = max(2 * math.ulp(bound), 1e-300)
    return np.array([gap, 1024 * gap])


class Axis(NamedTuple):
    """The bulk lies about `scale` around `centre`, once the bounds are mapped away. Further peaks
    may lie near the `knots`."""

    lower: float = -math.inf
    upper: float = math.inf
    centre: float = 0.0
    scale: float = 1.0
    knots: tuple[float, ...] = ()

    def unbounded(self, z: Array) -> tuple[Array, Array]:
        """The point that z on the line stands for, and the log of its derivative."""
        lower, upper = self.lower, self.upper
        if math.isinf(lower) and math.isinf(upper):
            return z, np.zeros_like(z)
        if math.isinf(lower) or math.isinf(upper):
            return (lower + np.exp(z), z) if math.isinf(upper) else (upper - np.exp(-z), -z)
        width = upper - lower
        x = np.where(z < 0, lower + width * special.expit(z), upper - width * special.expit(-z))
        return x, math.log(width) + special.log_expit(z) + special.log_expit(-z)

    def point(self, u: Array) -> tuple[Array, Array]:
        x, slope = self.unbounded(self.centre + self.scale * np.sinh(u))
        return x, slope + np.log(self.scale * np.cosh(u))

    @property
    def brinks(self) -> list[Array]:
        """For each finite bound, the u of the points at its `least_gaps`."""
        found = []
        for way, bound in ((1, self.lower), (-1, self.upper)):
            if math.isfinite(bound):
                gaps = least_gaps(bound)
                width = self.upper - self.lower
                z = way * np.log(gaps / (width - gaps) if width < math.inf else gaps)
                found.append(np.arcsinh((z - self.centre) / self.scale))
        return found

    @property
    def edges(self) -> Array:
        knots = np.arcsinh((np.array(self.knots) - self.centre) / self.scale)
        return np.unique([*-_EDGES, 0.0, *_EDGES, *knots[np.abs(knots) < _EDGES[-1]]])


Integrand = Callable[[Array, Array], Array]
"""At the nodes of some cells, given the owner of each: the value, its size and its error."""


def integrate(
    f: Integrand, edges: Array, owners: int, settled: Callable[[Array, Array, Array], Array]
) -> tuple[Array, list[Array]]:
    """For each owner, the three integrals of `f`; and each cell's ends and value.

    A cell is halved until the rule is exact on it, and it is `settled` or holds next to nothing.
    """
    owner = np.repeat(np.arange(owners), len(edges) - 1)
    low, high = np.tile(edges[:-1], owners), np.tile(edges[1:], owners)
    sums, cells, spent = np.zeros((3, owners)), [], 0
    for depth in range(60):
        half = (high - low) / 2
        values = f(low[:, None] + half[:, None] * (_NODES + 1), owner)
        if not np.isfinite(values).all():
            raise Unsupported("the integrand is infinite or undefined where the density is not 0")
        parts = (values * _WEIGHTS).sum(axis=-1) * half
        error = np.abs(values[0] @ _SERIES[-3:].T).max(axis=-1) * half
        whole = sums[1] + np.bincount(owner, parts[1], owners)
        floor = _TOLERANCE * np.maximum(whole, 1e-6 * whole.max())[owner] + parts[2]
        if (np.abs(high + low) > _EDGES[-2] * 2)[parts[1] > 1e-10 * whole.max()].any():
            raise Unsupported("the integral does not settle far out, so it may be infinite")
        spent += len(owner)
        good = (error <= floor) & (settled(low, high, owner) | (half < 1e-11))
        good |= depth == 59 or spent > _MAX_CELLS / (20 if owners == 1 else 1)
        parts[2] += error
        for total, part in zip(sums, parts, strict=True):
            total += np.bincount(owner[good], part[good], owners)
        cells.append(np.array([low, high, parts[0]])[:, good])
        if good.all():
            break
        owner, middle = np.tile(owner[~good], 2), (low + half)[~good]
        low, high = np.append(low[~good], middle), np.append(middle, high[~good])
    return sums, cells


def _beyond(axis: Axis, u: Array, sizes: Array) -> Array:
    """The mass too near a bound for floats to show, if it keeps to the power law seen at `u`."""
    last, before = (sizes / (axis.scale * np.cosh(u))).T
    power = np.log(before / last) / (axis.scale * np.ptp(np.sinh(u)))
    return np.where(last > 0, last / np.where(power > 1e-6, power, 1e-6), 0.0)


@dataclass(frozen=True, eq=False)
class Quadrature(Law):
    """`log_density` takes an array for each of `variables`, and is about `peak` at its highest."""

    variables: Sequence[Expr]
    log_density: Callable[..., Array]
    axes: Sequence[Axis]
    peak: float = 0.0
    method: str = "found by quadrature"

    def weights(self, points: Sequence[tuple[Array, Array]]) -> Array:
        """The density in the mapped variables. At a bound, to which a point may round, it is 0."""
        logs = self.log_density(*(x for x, _ in points)) + sum(slope for _, slope in points)
        for (x, _), axis in zip(points, self.axes, strict=True):
            logs = np.where((axis.lower < x) & (x < axis.upper), logs, -math.inf)
        return np.asarray(np.exp(np.where(logs < math.inf, logs, -math.inf) - self.peak))

    def _along(self, f: Expr, outer: list[tuple[Array, Array]]) -> tuple[Array, list[Array]]:
        """The integral over the remaining axes, at each of the `outer` points."""
        axis, last = self.axes[len(outer)], len(outer) == len(self.axes) - 1
        names = self.variables[: len(outer) + 1]
        tests = [
            t for t in comparisons(f) if names[-1] in unknowns(t) and {*unknowns(t)} <= {*names}
        ]

        def integrand(u: Array, owner: Array) -> Array:
            if not last:
                parts = np.array_split(u.ravel(), 1 + u.size // 400)
                inner = [self._along(f, [axis.point(part)])[0] for part in parts]
                return np.hstack(inner).reshape(3, *u.shape)
            points = [*((x[owner, None], slope[owner, None]) for x, slope in outer), axis.point(u)]
            values = evaluate(f, {name: x for name, (x, _) in zip(names, points, strict=True)})
            values = multiply(values * 1.0, self.weights(points))
            return np.array([values, np.abs(values), np.zeros_like(values)])

        def settled(low: Array, high: Array, owner: Array) -> Array:
            """An event may be narrower than the gaps between nodes, so each is bounded."""
            ranges = [*(Interval(x[owner], x[owner]) for x, _ in outer)]
            ranges.append(Interval(axis.point(low)[0], axis.point(high)[0]))
            known = [enclose(test, dict(zip(names, ranges, strict=True))).known for test in tests]
            return np.asarray(
                np.logical_and.reduce(np.broadcast_arrays(True, *known)) | (np.abs(low) > 24)
            )

        owners = len(outer[0][0]) if outer else 1
        sums, cells = integrate(integrand, axis.edges, owners, settled)
        for u in axis.brinks:
            sums[2] += _beyond(axis, u, integrand(np.tile(u, (owners, 1)), np.arange(owners))[1])
        return sums, cells

    @np.errstate(all="ignore")
    def integral(self, f: Expr, whole: float = 0.0) -> tuple[Bounded, Array]:
        """Unnormalised, as the `whole` mass is; and the first axis's cells, with their values."""
        sums, cells = self._along(f, [])
        value, size, error = sums[:, 0].tolist()
        if not size or error > 1e-4 * size:
            raise (Negligible if size + error < 1e-15 * whole else Unsupported)(
                "quadrature cannot resolve it: it is too rough, next to nowhere, "
                "or piled up at a bound, where its integral may be infinite"
            )
        return Bounded(value, error + 1e-14 * size, self.method), np.hstack(cells)

    @cached_property
    def mass(self) -> tuple[Bounded, Array]:
        return self.integral(ONE)

    def mean(self, f: Expr) -> Bounded:
        inside = (
            Interval(*np.nextafter([a.lower, a.upper], [a.upper, a.lower])) for a in self.axes
        )
        if enclose(f, dict(zip(self.variables, inside, strict=True))) == (0, 0):
            return Bounded(0.0)
        mass = self.mass[0]
        part = self.integral(f, mass.value)[0]
        value = part.value / mass.value
        return Bounded(value, (part.error + abs(value) * mass.error) / mass.value, self.method)

    def log_normalizer(self) -> Bounded:
        mass = self.mass[0]
        return Bounded(self.peak + math.log(mass.value), mass.error / mass.value, self.method)

    @np.errstate(all="ignore")
    def quantiles(self, shares: Array) -> Array:
        """In one dimension. Within its cell, each is found by Newton's method."""
        low, high, masses = self.mass[1][:, np.argsort(self.mass[1][0])]
        below = np.append(0.0, np.cumsum(masses))
        cell = np.searchsorted(below, shares * below[-1], side="right") - 1
        start, wanted = low[cell], shares * below[-1] - below[cell]
        low, high, u = start, high[cell], (start + high[cell]) / 2
        for _ in range(60):
            half = (u - start) / 2
            weights = self.weights(
                [self.axes[0].point(start[:, None] + half[:, None] * (_NODES + 1))]
            )
            excess = (weights * _WEIGHTS).sum(axis=-1) * half - wanted
            if np.abs(excess).max() < 1e-13 * below[-1]:
                break
            low, high = np.where(excess < 0, u, low), np.where(excess < 0, high, u)
            newton = u - excess / weights[:, -1]
            u = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        return self.axes[0].point(u)[0]
