"""How fast a chain with one closed class forgets its start, and what its averages are worth."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph

from sojourn.arrays import Array
from sojourn.chains.chain import Chain
from sojourn.chains.elimination import Elimination
from sojourn.chains.evolution import evolve
from sojourn.errors import Unsupported
from sojourn.laws.law import Bounded

MAX_DENSE = 2000


@dataclass(frozen=True, eq=False)
class Convergence:
    """`chain`, run from the law `start`, or from anywhere if that is all ones."""

    chain: Chain
    start: Array

    @cached_property
    def reached(self) -> Array:
        return self.chain.reachable(self.start)

    @cached_property
    def states(self) -> Array:
        """The closed class."""
        first, *others = self.chain.closed_classes(self.reached)
        if others:
            raise Unsupported(f"the chain has {len(others) + 1} closed classes, not one")
        return first

    @cached_property
    def stationary(self) -> Array:
        return self.chain.limit(np.isin(np.arange(len(self.chain)), self.states).astype(float))

    def period(self) -> int:
        if self.chain.stay is None:
            raise Unsupported("a chain in continuous time has no period")
        if self.chain.stay[self.states].any():
            return 1
        moves = self.chain.moves[self.states][:, self.states]
        depth = csgraph.shortest_path(moves, unweighted=True, indices=0).astype(int)
        source, target = moves.nonzero()
        return int(np.gcd.reduce(depth[source] + 1 - depth[target]))

    def _identity(self) -> Array:
        if len(self.chain) > MAX_DENSE:
            raise Unsupported(f"it needs a dense matrix, so at most {MAX_DENSE:,} states")
        return np.eye(len(self.chain))

    def spectral_gap(self) -> Bounded:
        """1 less the second largest modulus of an eigenvalue; or the slowest rate of decay."""
        chain = self.chain
        if len(chain.closed_classes(self.reached)) > 1 or (chain.discrete and self.period() > 1):
            return Bounded(0.0)
        matrix = self._identity() @ chain.matrix
        flow = self.stationary[:, None] * matrix
        if self.stationary.all() and np.allclose(flow, flow.T, rtol=1e-12, atol=0):
            # A reversible chain is similar to this symmetric matrix, whose spectrum is stable.
            values = np.linalg.eigvalsh(np.sign(matrix) * np.sqrt(matrix * matrix.T))
            error = 0.0
        else:
            values = np.linalg.eigvals(matrix)
            error = abs(self._gap(values) - self._gap(np.linalg.eigvals(matrix.T[::-1, ::-1])))
        return Bounded(self._gap(values), 10 * error + 1e-15 * float(np.abs(matrix).max()))

    def _gap(self, eigenvalues: Array) -> float:
        if self.chain.discrete:
            return float(1 - np.sort(np.append(np.abs(eigenvalues), 0.0))[-2])
        return float(np.sort(np.append(-eigenvalues.real, math.inf))[1])

    def distance(self, laws: Array, time: float) -> Bounded:
        """The largest total variation from the stationary law of any of `laws`, after `time`."""
        gaps = np.abs(evolve(self.chain, laws, time) - self.stationary)
        return Bounded(float(gaps.sum(axis=-1).max() / 2), 1e-15)

    def mixing_time(self, distance: float) -> float:
        discrete, starts = self.chain.discrete, self._identity()
        if discrete and 1 - 1 / self.period() > distance:
            return math.inf

        def mixed(time: float) -> bool:
            return self.distance(starts, time).value <= distance * (1 + 1e-12)

        low, high = 0.0, 0.0
        while not mixed(high):
            low, high = high, 2 * high or (1.0 if discrete else 1 / self.chain.exits.max())
            if high > 1e30:
                raise Unsupported("the chain does not mix within 1e30")
        while high - low > max(float(discrete), 1e-12 * high):
            middle = (low + high) // 2 if discrete else (low + high) / 2
            low, high = (low, middle) if mixed(middle) else (middle, high)
        return high

    @cached_property
    def _until_likeliest(self) -> tuple[Array, Elimination]:
        others = np.flatnonzero(
            self.reached & (np.arange(len(self.chain)) != self.stationary.argmax())
        )
        return others, self.chain.within(others)

    def _potential(self, f: Array) -> tuple[Array, Array]:
        """F = f less its mean, and a solution g of Poisson's equation (I - P) g = F."""
        others, system = self._until_likeliest
        if not np.isfinite(f[self.reached]).all():
            raise Unsupported("the function is not finite in every state")
        f = np.where(self.reached, f - f[self.stationary.argmax()], 0.0)
        centred, g = f - self.stationary @ f, np.zeros(len(f))
        g[others] = system.accumulation(centred[others])
        return centred, g

    def variances(self, f: Array) -> tuple[float, Bounded]:
        """The stationary variance of f, and the limit of n times that of its average up to n."""
        centred, g = self._potential(f)
        variance = float(self.stationary @ centred**2)
        twice = 2 * float(self.stationary @ (centred * g))
        return variance, Bounded(max(twice - variance * self.chain.discrete, 0.0), 1e-14 * twice)

    def bias(self, f: Array, first: Array, after: Array, n: int) -> float:
        """The bias of the mean of n values of f, from the laws of the `first` and one `after`."""
        return float((first - after) @ self._potential(f)[1]) / n

    def skeleton(self, spacing: float) -> "Convergence":
        """The chain as it is seen at multiples of `spacing`."""
        if self.chain.discrete:
            return self
        return Convergence(
            Chain.of(evolve(self.chain, self._identity(), spacing), True), self.start
        )
