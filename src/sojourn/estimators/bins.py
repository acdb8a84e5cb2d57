"""The rows of a law."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.binding import is_state
from sojourn.language.scope import Signature, plain
from sojourn.language.tree import Expr
from sojourn.laws.law import Masses

TAIL = 1e-10  # An unbounded law is listed until no more than this is left at either end.
MAX_LISTED, MAX_DRAWN = 10_000, 100_000
_NOT_DISCRETE = "law() needs a discrete variable; ask for P(...) or quantile(...)"


@dataclass(frozen=True, eq=False)
class Bins:
    """A row for each of `values`, and perhaps one for the finite values `below` or `above` them."""

    values: Array
    below: bool = False
    above: bool = False

    @classmethod
    def of(cls, masses: Masses) -> Self:
        values, probabilities, unbounded, rest, _ = masses
        finite = np.isfinite(values)
        if not unbounded or not finite.any():
            return cls(values)
        weights = probabilities[finite]
        first = min(int((np.cumsum(weights) < TAIL).sum()), len(weights) - 1)
        last = int((np.cumsum(weights[::-1]) + rest > TAIL).sum())
        listed = values[finite][first : min(max(last, first + 1), first + MAX_LISTED)]
        return cls(np.union1d(listed, values[~finite]), first > 0, True)

    @cached_property
    def _finite(self) -> Array:
        return np.asarray(self.values[np.isfinite(self.values)])

    @cached_property
    def spans(self) -> Array:
        """The least and greatest value of each row, in order."""
        spans = [np.column_stack([self.values, self.values])]
        largest = np.finfo(float).max
        if self.below:
            spans.append(np.array([[-largest, np.nextafter(self._finite[0], -math.inf)]]))
        if self.above:
            spans.append(np.array([[np.nextafter(self._finite[-1], math.inf), largest]]))
        rows = np.vstack(spans)
        return rows[np.argsort(rows[:, 0])]

    def __len__(self) -> int:
        return len(self.spans)

    def locate(self, x: Array) -> Array:
        """The row of each value, or -1."""
        row = np.searchsorted(self.spans[:, 0], x, side="right") - 1
        return np.where(x <= self.spans[row, 1], row, -1) if len(self) else row

    def including(self, draws: Array) -> "Bins":
        """With a row of its own for each draw that has none, unless they are plainly continuous."""
        strays = np.unique(draws[self.locate(draws) < 0])
        if len(strays) == len(draws) >= 100 and (strays % 1).any():
            raise Unsupported(_NOT_DISCRETE)
        return self.adding(strays)

    def adding(self, values: Array) -> "Bins":
        if not len(strays := values[self.locate(values) < 0]):
            return self
        if len(self) + len(strays) > MAX_DRAWN:
            raise Unsupported(_NOT_DISCRETE)
        return Bins(np.union1d(self.values, strays), self.below, self.above)

    def labels(self, variable: Expr, signature: Signature) -> Iterable[str]:
        names = signature.labels if is_state(variable) else None
        for low, high in self.spans:
            if low == high:
                yield names[int(low)] if names else plain(low)
            else:
                yield (
                    f"<{plain(self._finite[0])}"
                    if high < self._finite[0]
                    else f">{plain(self._finite[-1])}"
                )


NO_BINS = Bins(np.empty(0))
