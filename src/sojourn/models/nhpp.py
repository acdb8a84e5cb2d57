"""The non-homogeneous Poisson process: arrivals at a rate that varies with time."""

import math
from functools import cache
from typing import ClassVar

import numpy as np
from scipy import special

from sojourn.arrays import Array, kernel
from sojourn.errors import Unsupported
from sojourn.language.operators import apply, substitute, tabulate
from sojourn.language.questions import Question
from sojourn.language.tree import Expr, Hit, T
from sojourn.laws.continuous import Continuous
from sojourn.laws.law import Law
from sojourn.laws.quadrature import OCTAVES, Antiderivative, remainders
from sojourn.models._counting import CountingProcess, gamma_density
from sojourn.models._envelope import checked_rate, envelope
from sojourn.models.model import State, Tile, Watched, rows_after
from sojourn.settings import FormulaInTime
from sojourn.streams.elementary import log
from sojourn.streams.sfc64 import Streams


@kernel
def _candidates(
    edges: Array, heights: Array, areas: Array, u: Array, area: Array, t: Array, ceiling: Array
) -> None:
    """Arrivals at the envelope's rate: unit gaps in the area under it, turned back into times."""
    for i in range(t.shape[1]):
        cell = np.searchsorted(areas, area[0, i], side="right") - 1
        for k in range(len(t) - 1):
            area[k + 1, i] = area[k, i] - log(u[2 * k, i])
            while cell < len(heights) and area[k + 1, i] >= areas[cell + 1]:
                cell += 1
            t[k + 1, i], ceiling[k, i] = edges[cell], 0.0
            if cell < len(heights):
                into = (area[k + 1, i] - areas[cell]) / heights[cell]
                t[k + 1, i], ceiling[k, i] = min(edges[cell] + into, edges[cell + 1]), heights[cell]


class NHPP(CountingProcess):
    """`rate` is an expression in t."""

    kind: ClassVar[str] = "nhpp"

    rate: FormulaInTime

    def check(self, question: Question) -> None:
        if question.variables:
            envelope(self.rate, Watched(tuple(question.variables)).horizon)

    def check_simulation(self, question: Question) -> None:
        edges, _, areas, complete = envelope(self.rate, Watched(tuple(question.variables)).horizon)
        if not complete and areas[-1] < 1e6 and edges[-1] < OCTAVES[-1]:
            raise Unsupported(
                f"thinning needs a bounded rate, and none is known near t = {edges[-1]:.6g}"
            )

    def begin(self, streams: Streams) -> State:
        return super().begin(streams) | {"area": np.zeros(len(streams))}

    def advance(self, state: State, streams: Streams, steps: int, watched: Watched) -> Tile:
        """Thinning: each candidate is kept with the chance rate / envelope at its own time."""
        edges, heights, areas, complete = envelope(self.rate, watched.horizon)
        area, t = rows_after(state["area"], steps), rows_after(state["t"], steps)
        u, ceiling = streams.uniform(2 * steps), np.empty_like(t[1:])
        _candidates(edges, heights, areas, u, area, t, ceiling)
        past = ceiling == 0
        rate = np.where(past, 0.0, checked_rate(self.rate, np.where(past, t[1:].min(), t[1:])))
        if not (rate <= ceiling).all():
            raise ArithmeticError(
                f"the rate exceeds its bound at t = {t[1:][~(rate <= ceiling)][0]:g}"
            )
        x = np.cumsum(np.vstack([state["X"], u[1::2] * ceiling < rate]), axis=0)
        if complete:
            t[1:][past] = math.inf
        return {"t": t, "X": x, "area": area, "stalled": past & (not complete)}

    def order(self, variable: Expr) -> float:
        """A rate like c/t gives a wait a tail like t^-c; a smaller one, like t rate(t)."""
        if not isinstance(variable, Hit):
            return math.inf
        t = np.array([2.0**100, 2.0**200])
        near, far = t * tabulate(self.rate, T, t)
        if remainders(self.rate)[200] < math.inf:
            return round(math.log2(near / far) / 100, 6) if 0 < far < near else math.inf
        return float(far) if far < 100 and math.isclose(near, far, rel_tol=1e-6) else math.inf

    def mean_counts(self, times: Array) -> Array:
        # Each stretch is integrated from its own start, so that a quiet one keeps its digits.
        means = []
        for start, end in zip([0.0, *times[:-1]], times, strict=True):
            integral = Antiderivative(substitute(self.rate, {T: apply("+", T, start)}), end - start)
            if not integral.complete:
                raise Unsupported("the time is too large to integrate the rate up to it")
            means.append(integral.sums[-1])
        return np.array(means)

    def arrival_time(self, variable: Expr, k: float) -> Law:
        """On the clock of the integrated rate it is a sum of k unit exponential gaps."""
        enough = k + 40 * math.sqrt(k) + 750

        @cache
        def clock() -> Antiderivative:
            integral = Antiderivative(self.rate, math.inf, enough)
            settled = special.gammaincc(k, integral.sums[-1]) < 1e-30
            if not integral.complete and not settled:
                raise Unsupported(
                    "the rate fades too slowly to tell whether the arrival ever comes"
                )
            return integral

        def never() -> float:
            return float(special.gammaincc(k, clock().sums[-1])) if clock().complete else 0.0

        def tails(t: float) -> tuple[float, float]:
            if t == math.inf:
                ever = special.gammainc(k, clock().sums[-1]) if clock().complete else 1.0
                return ever, never()
            mean = self.mean_counts(np.array([t]))[0]
            return special.gammainc(k, mean), special.gammaincc(k, mean)

        def knots() -> Array:
            marks = k + math.sqrt(k) * np.arange(-40.0, 40.0)
            return np.append(clock().edges, np.interp(marks, clock().sums, clock().edges))

        def density(t: Array) -> Array:
            return np.asarray(clock().integrand(t) * gamma_density(k, clock()(t)))

        return Continuous(variable, density, knots, 0.0, never, tails, order=self.order(variable))
