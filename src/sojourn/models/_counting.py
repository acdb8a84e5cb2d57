"""What all Poisson processes share: independent Poisson counts, and gamma arrival times."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.algebra import comparisons, thresholds
from sojourn.language.intervals import Interval
from sojourn.language.operators import evaluate, tabulate
from sojourn.language.scope import Signature
from sojourn.language.tree import ZERO, At, Expr, Hit, Number, X, unknowns
from sojourn.laws.law import Atoms, Law, poisson_window
from sojourn.models.model import Model, State
from sojourn.streams.sfc64 import Streams


def gamma_density(k: float, x: Array) -> Array:
    """x^(k-1) e^-x / (k-1)!, written about its mode so that a large k loses no digits."""
    if (n := k - 1) < 20:
        return np.asarray(np.exp(special.xlogy(n, x) - x - special.gammaln(k)))
    stirling = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / n**2) / n**2) / n**2) / n
    deviance = (x - n) - n * np.log1p((x - n) / n)
    return np.asarray(np.exp(-deviance - stirling) / math.sqrt(math.tau * n))


class CountingProcess(Model):
    """X(t) counts the arrivals up to time t."""

    @property
    def signature(self) -> Signature:
        return Signature(
            "continuous", has_state=lambda x: x >= 0 and x % 1 == 0, states="0, 1, 2, ..."
        )

    def begin(self, streams: Streams) -> State:
        return self.placed(np.zeros(len(streams)))

    def future(self, state: State) -> Mapping[Expr, Interval]:
        return {X: Interval(state["X"], math.inf)}

    def mean_counts(self, times: Array) -> Array:
        """The mean number of arrivals between 0 and the first time, and from each to the next."""
        raise NotImplementedError

    def arrival_time(self, variable: Expr, k: float) -> Law:
        """The law of the time of arrival number k."""
        raise NotImplementedError

    def law(self, f: Expr) -> Law:
        variables = unknowns(f)
        match variables:
            case [Hit(condition, since) as hit] if since == ZERO:
                k = _first_count(condition)
                if k in (0, math.inf):
                    return Atoms({hit: np.array([k])}, np.ones(1))
                return self.arrival_time(hit, k)
        readings = [v for v in variables if isinstance(v, At) and isinstance(v.time, Number)]
        if len(readings) < len(variables):
            raise Unsupported("only counts at fixed times, and one arrival time, have exact laws")
        return self._joint_counts(readings)

    def _joint_counts(self, readings: list[At]) -> Law:
        times = sorted({float(evaluate(reading.time, {})) for reading in readings})
        means = self.mean_counts(np.array(times))
        for floor in (1e-305, 1e-60, 1e-25):
            windows = [poisson_window(mean, floor) for mean in means]
            if math.prod(len(counts) for counts, _ in windows) <= 3e6 * (1 + (floor > 1e-30)):
                break
        else:
            raise Unsupported("the counts at so many times have too many joint values to sum")
        gains = np.ix_(*(counts for counts, _ in windows))
        weights = reduce(np.multiply, np.ix_(*(chances for _, chances in windows)))
        cuts = ((g == g.max()) & (g > 0) | (g == g.min()) & (g > 0) for g in gains)
        edge = np.broadcast_to(reduce(np.logical_or, cuts), weights.shape)
        totals: dict[Expr, Array] = {
            Number(t): reduce(np.add, gains[: k + 1]) for k, t in enumerate(times)
        }
        columns: dict[Expr, Array] = {r: tabulate(r.f, X, totals[r.time]) for r in readings}
        return Atoms(columns, weights, edge if edge.any() else None)


def _first_count(condition: Expr) -> float:
    """The least count at which `condition` holds."""
    cuts = [cut for test in comparisons(condition) for cut in thresholds(test, X)]
    counts = np.unique([0.0, *(max(math.floor(cut) + d, 0.0) for cut in cuts for d in (0, 1, 2))])
    return float(counts[tabulate(condition, X, counts) > 0].min(initial=math.inf))
