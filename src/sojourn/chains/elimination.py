"""Linear algebra without subtraction (Grassmann, Taksar and Heyman 1985).

A pivot is found by adding up the ways out of a state, never as 1 minus the chance of staying, so
every result keeps its digits however weakly the states are coupled.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from sojourn.arrays import Array, kernel
from sojourn.errors import Unsupported

MAX_WORK, MAX_ENTRIES = 3e10, 1.5e8


@kernel
def _eliminate(band: Array, leak: Array, pivots: Array) -> None:
    """Remove the states in turn. Entry (i, j) is band[i, w + j - i]."""
    n, w = len(band), band.shape[1] // 2
    for k in range(n):
        reach = min(w, n - 1 - k)
        onward = band[k, w + 1 : w + 1 + reach]
        pivot = leak[k]
        for j in range(reach):
            pivot += onward[j]
        pivots[k] = pivot
        for j in range(reach):
            onward[j] /= pivot
        for d in range(1, reach + 1):
            inward = band[k + d, w - d]
            if inward != 0.0:
                row = band[k + d, w + 1 - d : w + 1 - d + reach]
                for j in range(reach):
                    row[j] += inward * onward[j]
                leak[k + d] += inward * (leak[k] / pivot)


@kernel
def _solve(band: Array, pivots: Array, x: Array, left: bool) -> None:
    n, w = len(band), band.shape[1] // 2
    for k in range(n):
        if not left:
            x[k] /= pivots[k]
        for d in range(1, min(w, n - 1 - k) + 1):
            x[k + d] += x[k] * (band[k, w + d] if left else band[k + d, w - d])
    for k in range(n - 1, -1, -1):
        for d in range(1, min(w, n - 1 - k) + 1):
            x[k] += x[k + d] * (band[k + d, w - d] if left else band[k, w + d])
        if left:
            x[k] /= pivots[k]


@kernel
def _balance(band: Array, pivots: Array, mantissas: Array, exponents: Array) -> None:
    """Weights relative to the last state's, whose range may be far beyond that of a float."""
    n, w = len(band), band.shape[1] // 2
    for k in range(n - 2, -1, -1):
        reach = min(w, n - 1 - k)
        top, inflow = -(2**62), 0.0
        for d in range(1, reach + 1):
            if band[k + d, w - d] != 0.0:
                top = max(top, exponents[k + d])
        for d in range(1, reach + 1):
            if band[k + d, w - d] != 0.0:
                scale = max(exponents[k + d] - top, -2000)
                inflow += math.ldexp(mantissas[k + d] * band[k + d, w - d], scale)
        mantissas[k], exponent = math.frexp(inflow / pivots[k])
        exponents[k] = top + exponent


class Elimination:
    """The factors of D - A, where A holds the `moves` between different states, and D adds up each
    state's moves and its `leak` to the outside. D - A is I - Q in discrete time, else -Q."""

    def __init__(self, moves: Any, leak: Array) -> None:
        n, entries = len(leak), moves.tocoo()

        def width(order: Array) -> int:
            place = np.argsort(order)
            return int(np.abs(place[entries.row] - place[entries.col]).max(initial=0))

        self.order = np.arange(n)
        if width(self.order) > 1:
            banded = csgraph.reverse_cuthill_mckee((moves + moves.T).tocsr(), symmetric_mode=True)
            self.order = min(self.order, banded, key=width)
        w, place = width(self.order), np.argsort(self.order)
        if n * w * w > MAX_WORK or n * (2 * w + 1) > MAX_ENTRIES:
            raise Unsupported(f"{n:,} states this densely linked are too many to eliminate")
        rows, columns = place[entries.row], place[entries.col]
        self.band, self.pivots = np.zeros((n, 2 * w + 1)), np.empty(n)
        self.band[rows, w + columns - rows] = entries.data
        _eliminate(self.band, leak[self.order].astype(float), self.pivots)

    def _unordered(self, x: Array) -> Array:
        if not np.isfinite(x).all():
            raise Unsupported("the time spent is finite, but beyond the range of floating point")
        result = np.empty_like(x)
        result[self.order] = x
        return result

    def occupation(self, start: Array) -> Array:
        """The mean time spent in each state before leaking out: `start` (D - A)^-1."""
        _solve(self.band, self.pivots, x := start[self.order].astype(float), True)
        return self._unordered(x)

    def accumulation(self, reward: Array) -> Array:
        """From each state, the mean reward earned before leaking out: (D - A)^-1 `reward`."""
        _solve(self.band, self.pivots, x := reward[self.order].astype(float), False)
        return self._unordered(x)

    def stationary(self) -> Array:
        """The stationary law, if the states form one class and nothing leaks."""
        mantissas, exponents = np.ones(len(self.order)), np.zeros(len(self.order), np.int64)
        _balance(self.band, self.pivots, mantissas, exponents)
        weights = np.ldexp(mantissas, np.maximum(exponents - exponents.max(), -2000))
        return self._unordered(weights / weights.sum())
