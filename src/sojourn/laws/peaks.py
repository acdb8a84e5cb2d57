"""Where a density has its mass, so that quadrature can be laid out around it."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.intervals import Interval, enclose
from sojourn.language.tree import Expr
from sojourn.laws.cubature import Axis, Quadrature

_STEPS = np.exp2(np.arange(-40.0, 60.0, 0.5))
_MAX_BOXES = 20_000
_HIDDEN = {1: 1.0, 2: 6.0}  # By dimension: the log-height of a spike that may go unseen.


def quadrature(
    variables: Sequence[Expr],
    log_density: Callable[..., Array],
    bounds: Sequence[tuple[float, float]],
    start: Array,
    formula: Expr | None,
) -> Quadrature:
    """The peak nearest `start` is climbed. Only a `formula` can be searched for others."""
    from scipy.optimize import minimize

    if len(variables) > 2:
        raise Unsupported("quadrature reaches only one or two variables")
    axes = [Axis(*ends) for ends in bounds]

    def height(z: Array) -> Array:
        """The log-density at rows of z, on the line."""
        points = [axis.unbounded(each) for axis, each in zip(axes, z.T, strict=True)]
        logs = log_density(*(x for x, _ in points)) + sum(slope for _, slope in points)
        return np.where(np.isfinite(logs), logs, -math.inf)

    with np.errstate(all="ignore"):
        z = np.array([_on_the_line(axis, x) for axis, x in zip(axes, start, strict=True)])
        for _ in range(3):
            simplex = z + np.vstack([np.zeros(len(z)), np.diag(_scales(height, z))])
            options = {"initial_simplex": simplex, "fatol": 1e-3, "xatol": math.inf}
            z = minimize(lambda z: -height(z[None])[0], z, method="Nelder-Mead", options=options).x
        scales, peak = _scales(height, z), float(height(z[None])[0])
        if not (np.abs(z).max() < 1e15 and scales.max() < _STEPS[-1]):
            raise Unsupported("the density does not fall away, so it may have no finite integral")
        axes = [a._replace(centre=c, scale=s) for a, c, s in zip(axes, z, scales, strict=True)]
        found = None if formula is None else _search(formula, variables, axes, height, peak)
    if found is None:
        caveat = "found by quadrature, which could miss a narrow peak far from the start"
        return Quadrature(variables, log_density, axes, peak, caveat)
    return Quadrature(variables, log_density, *found)


def _on_the_line(axis: Axis, x: float) -> float:
    ends = [math.log(abs(x - end)) if math.isfinite(end) else 0.0 for end in axis[:2]]
    return x if math.isinf(axis.lower) and math.isinf(axis.upper) else ends[0] - ends[1]


def _scales(height: Callable[[Array], Array], z: Array) -> Array:
    """How far each coordinate moves, either way, before the density first changes by e."""
    scales = []
    for unit in np.eye(len(z)):
        sides = [height(z + way * _STEPS[:, None] * unit) - height(z[None]) for way in (1, -1)]
        scales.append(max(_STEPS[np.argmax([*(np.abs(side[:-1]) > 1), True])] for side in sides))
    return np.array(scales)


def _search(
    formula: Expr,
    variables: Sequence[Expr],
    axes: list[Axis],
    height: Callable[[Array], Array],
    peak: float,
) -> tuple[list[Axis], float] | None:
    """Halve boxes until none can hide much more than it shows, and put a knot on each further peak.

    Bounds say nothing where a term overflows, so the search stops 1e8 scales from the first peak.
    """
    d, centres, scales = len(axes), *np.array([axis[2:4] for axis in axes]).T
    low, high = np.full((1, d), -19.0), np.full((1, d), 19.0)
    done, spent = [], 0
    for depth in range(50 * d):
        ends = centres + scales * np.sinh([low, (low + high) / 2, high])
        ranges = [Interval(*axis.unbounded(ends[::2, :, k])[0]) for k, axis in enumerate(axes)]
        steepest = np.array([ends[0], np.clip(0.0, ends[0], ends[2]), ends[2]])
        slopes = sum(axis.unbounded(steepest[..., k])[1].max(axis=0) for k, axis in enumerate(axes))
        most = enclose(formula, dict(zip(variables, ranges, strict=True))).high + slopes
        corners = (ends[list(c), :, range(d)].T for c in product((0, 2), repeat=d))
        samples = np.array([height(z) for z in (ends[1], *corners)])
        # The median, since one sample may strike a peak and so vouch for a box far too large.
        shown, peak = np.sort(samples, axis=0)[len(samples) // 2], max(peak, float(samples.max()))
        # Where the density is undefined, no box has a bound however small it is.
        void = (samples[0] == -math.inf) & ~(most < math.inf) & (depth >= 8 * d)
        volume = np.log((ends[2] - ends[0]) / scales).sum(axis=1)
        matters = ~(most + volume < peak - 32) & ~void
        hides = matters & ~(most - shown < _HIDDEN[d])
        done.append(np.stack([ends[1], ends[2] - ends[0]], axis=-1)[matters & ~hides])
        if not hides.any():
            break
        if (spent := spent + 2 * int(hides.sum())) > _MAX_BOXES * d**3:
            return None
        low, high = np.tile(low[hides], (2, 1)), np.tile(high[hides], (2, 1))
        k, n = depth % d, len(low) // 2
        high[:n, k] = low[n:, k] = (low[:n, k] + high[:n, k]) / 2
    points = np.vstack(done)
    return [
        a._replace(knots=_knots(points[:, k, 0], points[:, k, 1], a)) for k, a in enumerate(axes)
    ], peak


def _knots(z: Array, widths: Array, axis: Axis) -> tuple[float, ...]:
    """Enough of `z` that each box which is small for its cell has a knot within a few widths."""
    u, edges = np.arcsinh((z - axis.centre) / axis.scale), axis.edges
    cells = np.diff(edges)[np.searchsorted(edges, u) - 1] * axis.scale * np.cosh(u)
    small = widths < cells / 16
    sizes = np.exp2(np.ceil(np.log2(4 * widths[small]) / 2) * 2)
    return tuple(np.unique(np.round(z[small] / sizes + [[-0.5], [0.5]]) * sizes))
