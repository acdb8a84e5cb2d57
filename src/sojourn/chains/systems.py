"""A chain run until it leaks out, solved by whichever method its structure allows."""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.chains.elimination import DenseFactors, SparseFactors
from sojourn.chains.ordering import fill_reducing
from sojourn.errors import Unsupported
from sojourn.wide import Wide

# In updates of a sparse factor, which take a few nanoseconds each.
QUICK, AFFORDABLE = 6e8, 6e9
MAX_DENSE = 8000
PRECISE, USABLE = 1e-12, 1e-6


class Solved(NamedTuple):
    """`error` bounds the relative error that iteration left. It is 0 after elimination."""

    values: Wide
    error: float = 0.0


class System:
    """D - A, with A the `moves` and D their row sums plus the `leak`: I - Q, or else -Q."""

    def __init__(self, moves: Any, leak: Array) -> None:
        self.moves, self.leak = moves, leak

    def _factors(self, budget: float) -> SparseFactors | DenseFactors | None:
        n = len(self.leak)
        dense = n**3 / 200 + 3 * n**2 + 1e6 if n <= MAX_DENSE else np.inf
        if dense < budget:
            crowded = self.moves.nnz**2 / (8 * n) > dense
            if not crowded and (ordering := fill_reducing(self.moves, dense)):
                return SparseFactors(self.moves, self.leak, ordering)
            with suppress(OverflowError):
                return DenseFactors(self.moves, self.leak)
        ordering = fill_reducing(self.moves, budget)
        return ordering and SparseFactors(self.moves, self.leak, ordering)

    @cached_property
    def _quick(self) -> SparseFactors | DenseFactors | None:
        return self._factors(QUICK)

    @cached_property
    def _slow(self) -> SparseFactors | DenseFactors | None:
        return self._factors(AFFORDABLE)

    def _iterated(self, b: Wide, left: bool) -> Solved:
        from sojourn.chains.iteration import Iteration

        method, scale = Iteration(self.moves, self.leak, left), abs(b).sum()
        unit = (b / scale).floats()
        (up, a), (down, c) = (method.solve(np.maximum(sign * unit, 0.0)) for sign in (1, -1))
        cancellation = (up + down).sum() / (np.abs(up - down).sum() or 1.0)
        return Solved(Wide.of(up - down) * scale, max(a, c) * cancellation)

    def _solve(self, b: Wide, left: bool) -> Solved:
        if not b.nonzero.any():
            return Solved(b)
        if self._quick:
            return Solved(self._quick.solve(b, left))
        iterated = self._iterated(b, left) if b.data.ndim == 1 else Solved(b, np.inf)
        if not iterated.error <= PRECISE and self._slow:
            return Solved(self._slow.solve(b, left))
        if not iterated.error <= USABLE:
            raise Unsupported(
                f"its {len(self.leak):,} states are too closely linked to eliminate, "
                "and iteration cannot vouch for its answer"
            )
        return iterated

    def occupation(self, start: Wide | Array) -> Solved:
        """The mean time spent in each state before leaking out: `start` (D - A)^-1."""
        return self._solve(Wide.of(start), left=True)

    def accumulation(self, reward: Wide | Array) -> Solved:
        """From each state, the mean reward earned before leaking out: (D - A)^-1 `reward`."""
        return self._solve(Wide.of(reward), left=False)
