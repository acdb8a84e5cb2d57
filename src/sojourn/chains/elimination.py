"""Linear algebra without subtraction (Grassmann, Taksar and Heyman 1985).

This file and `fronts` factor D - A, where A holds the `moves` between different states and D adds
up each state's moves and its `leak` to the outside. A pivot is found by adding up the ways out of a
state, never as 1 minus the chance of staying, so results keep their digits however weak the
coupling.
"""

from typing import Any

import numpy as np
from scipy import linalg

from sojourn.arrays import Array, kernel
from sojourn.wide import Wide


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
        try:
            _factor(self.lu, leak)
        except linalg.LinAlgError:  # A pivot underflowed.
            self.lu[:] = np.nan

    def solve(self, b: Wide, left: bool) -> Wide:
        scale, factors = abs(b).sum(), (self.lu, np.arange(len(self.lu)))
        if not scale.nonzero:
            return b
        x = linalg.lu_solve(factors, (b / scale).floats().T, int(left), check_finite=False)
        return Wide.of(x.T) * scale
