"""The Poisson process: arrivals at a constant rate."""

import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from sojourn.arrays import Array, kernel
from sojourn.errors import Unsupported
from sojourn.language.tree import ZERO, Expr, Number
from sojourn.laws.continuous import Continuous, knots_around
from sojourn.laws.law import Atoms, Law
from sojourn.models._counting import CountingProcess, gamma_density
from sojourn.models.birth_death import BirthDeath
from sojourn.models.model import State, Tile, Watched, rows_after
from sojourn.settings import Float
from sojourn.streams.sfc64 import Streams


@kernel
def _arrive(rate: float, gaps: Array, t: Array) -> None:
    for k in range(len(gaps)):
        for i in range(gaps.shape[1]):
            t[k + 1, i] = t[k, i] + gaps[k, i] / rate


class Poisson(CountingProcess):
    kind: ClassVar[str] = "poisson"

    rate: Annotated[Float, Field(ge=0)]

    def advance(self, state: State, streams: Streams, steps: int, watched: Watched) -> Tile:
        t = rows_after(state["t"], steps)
        _arrive(self.rate, streams.exponential(steps), t)
        # A step is an arrival, so every path has the same count.
        return {"t": t, "X": state["X"][0] + np.arange(steps + 1.0)[:, None] * (self.rate > 0)}

    def mean_counts(self, times: Array) -> Array:
        return self.rate * np.diff(times, prepend=0.0)

    def arrival_time(self, variable: Expr, k: float) -> Law:
        """A sum of k independent exponential gaps."""
        if not (rate := self.rate):
            return Atoms({variable: np.array([math.inf])}, np.ones(1))
        return Continuous(
            variable,
            lambda t: rate * gamma_density(k, rate * t),
            lambda: knots_around(k / rate, math.sqrt(k) / rate),
            least=0.0,
            tails=lambda t: (special.gammainc(k, rate * t), special.gammaincc(k, rate * t)),
            moments=(k / rate, k / rate**2),
        )

    def law(self, f: Expr) -> Law:
        try:
            return super().law(f)
        except Unsupported:  # The rest is known of it as a pure birth process.
            return BirthDeath(
                birth=Number(self.rate), death=ZERO, time="continuous", start="0"
            ).law(f)
