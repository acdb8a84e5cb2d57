"""Linear algebra without subtraction (Grassmann, Taksar and Heyman 1985).

Both classes factor D - A, where A holds the `moves` between different states and D adds up each
state's moves and its `leak` to the outside. A pivot is found by adding up the ways out of a state,
never as 1 minus the chance of staying, so results keep their digits however weak the coupling.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from sojourn.arrays import Array, kernel
from sojourn.chains.ordering import Ordering
from sojourn.wide import NOTHING, Wide, over, plus, times, widen

Compressed = tuple[Array, Array, Array]


@kernel
def _eliminate(
    rows: Compressed, columns: Compressed, leak: Array, starts: Array, later: Array
) -> tuple[Array, Array, Array]:
    """With the earlier states gone: each state's rate out, its chance of going `onward` to each
    later state, and the rate `inward` from each."""
    n = len(leak)
    onward, inward = np.empty(len(later), np.complex128), np.empty(len(later), np.complex128)
    pivots, out, into = np.full(n, NOTHING), np.full(n, NOTHING), np.full(n, NOTHING)
    # Each eliminated state waits in the list of the next state that it is linked to.
    waiting, following, cursor = np.full(n, -1), np.full(n, -1), starts.copy()
    for k in range(n):
        for (first, others, entries), dense in ((rows, out), (columns, into)):
            for q in range(first[k], first[k + 1]):
                dense[others[q]] = widen(entries[q])
        j = waiting[k]
        while j >= 0:
            there, back = inward[cursor[j]], onward[cursor[j]]
            leak[k] = plus(leak[k], times(there, leak[j]))
            cursor[j] += 1
            for q in range(cursor[j], starts[j + 1]):
                m = np.uint32(later[q])
                out[m] = plus(out[m], times(there, onward[q]))
                into[m] = plus(into[m], times(inward[q], back))
            after = following[j]
            if cursor[j] < starts[j + 1]:
                following[j], waiting[later[cursor[j]]] = waiting[later[cursor[j]]], j
            j = after
        pivots[k] = leak[k]
        for q in range(starts[k], starts[k + 1]):
            pivots[k] = plus(pivots[k], out[later[q]])
        leak[k] = over(leak[k], pivots[k])
        for q in range(starts[k], starts[k + 1]):
            onward[q], inward[q] = over(out[later[q]], pivots[k]), into[later[q]]
            out[later[q]] = into[later[q]] = NOTHING
        if starts[k] < starts[k + 1]:
            following[k], waiting[later[starts[k]]] = waiting[later[starts[k]]], k
    return pivots, onward, inward


@kernel
def _substitute(
    starts: Array, later: Array, pivots: Array, down: Array, up: Array, x: Array, left: bool
) -> None:
    for k in range(len(x)):
        if not left:
            x[k] = over(x[k], pivots[k])
        for q in range(starts[k], starts[k + 1]):
            x[later[q]] = plus(x[later[q]], times(x[k], down[q]))
    for k in range(len(x) - 1, -1, -1):
        for q in range(starts[k], starts[k + 1]):
            x[k] = plus(x[k], times(x[later[q]], up[q]))
        if left:
            x[k] = over(x[k], pivots[k])


class SparseFactors:
    """In wide arithmetic, so that nothing overflows or underflows on the way."""

    def __init__(self, moves: Any, leak: Array, ordering: Ordering) -> None:
        self.order, *self.pattern = ordering
        moves = moves[self.order][:, self.order]
        rows, columns = (
            (half.indptr.astype(int), half.indices.astype(int), half.data)
            for half in (sparse.triu(moves, 1, "csr"), sparse.triu(moves.T, 1, "csr"))
        )
        leaks = Wide.of(leak[self.order]).data
        self.pivots, self.onward, self.inward = _eliminate(rows, columns, leaks, *ordering[1:])

    def solve(self, b: Wide, left: bool) -> Wide:
        """Each row of `b` times the inverse if `left`, else the inverse times it."""
        starts, later = self.pattern
        down, up = (self.onward, self.inward) if left else (self.inward, self.onward)
        x = np.ascontiguousarray(b.data[..., self.order])
        for row in np.atleast_2d(x):
            _substitute(starts, later, self.pivots, down, up, row, left)
        result = np.empty_like(x)
        result[..., self.order] = x
        return Wide(result)


@kernel
def _factor_block(lu: Array, leak: Array) -> None:
    for k in range(len(lu)):
        lu[k, k] = leak[k] - lu[k, k + 1 :].sum()
        for i in range(k + 1, len(lu)):
            share = lu[i, k] = lu[i, k] / lu[k, k]
            leak[i] -= share * leak[k]
            for j in range(k + 1, len(lu)):
                lu[i, j] -= share * lu[k, j]


def _factor(lu: Array, leak: Array) -> None:
    """Turn -A into LAPACK's L and U. Off the diagonal all is negative, so every minus adds."""
    if len(lu) <= 64:
        _factor_block(block := lu.copy(), leak.copy())
        lu[:] = block
        return
    h = len(lu) // 2
    _factor(lu[:h, :h], leak[:h] - lu[:h, h:].sum(axis=1))
    corner, right = lu[:h, :h].copy(), np.column_stack([lu[:h, h:], leak[:h]])
    right = linalg.solve_triangular(corner, right, 0, True, unit_diagonal=True, check_finite=False)
    lu[:h, h:] = right[:, :-1]
    lu[h:, :h] = linalg.solve_triangular(corner, lu[h:, :h].T, "T", check_finite=False).T
    through = lu[h:, :h] @ right
    lu[h:, h:] -= through[:, :-1]
    _factor(lu[h:, h:], leak[h:] - through[:, -1])


class DenseFactors:
    """In ordinary floats, by halves, so that nearly all the work is in matrix products."""

    @np.errstate(all="ignore")
    def __init__(self, moves: Any, leak: Array) -> None:
        self.lu = -moves.toarray()
        exits = leak - self.lu.sum(axis=1)
        try:
            _factor(self.lu, leak)
        except linalg.LinAlgError:  # A pivot underflowed.
            raise OverflowError from None
        # What underflowed is magnified by at most the number of jumps before the chain leaks out.
        if not self.solve(Wide.of(exits), left=False).floats().max() < 1e100:
            raise OverflowError

    def solve(self, b: Wide, left: bool) -> Wide:
        scale, factors = abs(b).sum(), (self.lu, np.arange(len(self.lu)))
        if not scale.nonzero:
            return b
        x = linalg.lu_solve(factors, (b / scale).floats().T, int(left), check_finite=False)
        return Wide.of(x.T) * scale
