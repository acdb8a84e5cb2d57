"""A chain on infinitely many states, answered through finite ones too large to differ from it.

The cut is first placed by two bounds: the chance of reaching it in the time asked about, which is
computed, and the chance of crossing the margin before it against the drift. It is then doubled
until the answer stands still, which shows that no large value hides in what little is cut off.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from sojourn.chains.residuals import Residual
from sojourn.errors import Unsupported
from sojourn.language.algebra import comparisons, eventually, uncompared
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import apply, rewrite, substitute
from sojourn.language.tree import (
    INF,
    ZERO,
    Apply,
    At,
    Expr,
    Extreme,
    Hit,
    LastJump,
    NextJump,
    Number,
    Total,
    Variable,
    X,
    find,
    times_of,
    unknowns,
)
from sojourn.laws.law import NEGLIGIBLE, Bounded, Law, Masses, tally

Fate = Literal["returns", "escapes", "unknown"]
_METHOD = "truncated"


def _of_state(f: Expr) -> Expr:
    """`f` with every reading of the state, at whatever time, written as X."""
    if len({v for v in unknowns(f) if isinstance(v, At | Extreme)}) > 1:
        # Readings at two times must not cancel, so each comparison is taken on its own.
        tests = [
            t for t in comparisons(f) if len(unknowns(t)) > 1 and find(At, t) + find(Extreme, t)
        ]
        f = substitute(f, dict.fromkeys(tests, X))
    return rewrite(f, lambda node: _of_state(node.f) if isinstance(node, At | Extreme) else None)


def _uses_state(f: Expr) -> bool:
    return f == X or (isinstance(f, Apply) and any(map(_uses_state, f.args)))


def _remainder(changes: list[float]) -> float:
    """Twice what is still to come, if the changes fall in proportion, as a power tail makes them.

    The last change is left out, since the limit may have cut its doubling short.
    """
    if len(changes) < 3 or not 0 < changes[-2] < 0.8 * changes[-3]:
        return math.inf
    return 2 * changes[-2] ** 2 / (changes[-3] - changes[-2])


@dataclass(frozen=True)
class Truncated(Law):
    """`cut(top)` is the law of the chain within `size` <= top, for a top of at most `limit`.

    From far out the chain surely `returns`, and then the top reflects; or it `escapes`, and the top
    absorbs; or else `unknown` says why a path that reaches the top cannot be followed. Beyond
    `floor`, a step against the drift has at most these `odds`.
    """

    cut: Callable[[int], Law]
    limit: int
    floor: int
    fate: Fate
    odds: float = 1.0
    size: Expr = X
    unknown: str = "it depends on what the chain does arbitrarily far out, which is not known"

    def _far(self, f: Expr) -> tuple[int, list[Expr]]:
        """A size beyond which the comparisons in `f` are settled, and `f` there on either side."""
        sides = [X] if self.size == X else [X, apply("neg", X)]
        settled = [eventually(substitute(_of_state(f), {X: x}), X, 2.0**53) for x in sides]
        return max(start for start, _ in settled), [far for _, far in settled]

    def _followed(self, f: Expr) -> bool:
        """Whether the top can stand for all that lies beyond it."""
        conditions = [far for hit in find(Hit, f) for far in self._far(hit.condition)[1]]
        if self.fate == "unknown" or any(map(_uses_state, conditions)):
            return False
        if self.fate == "returns":
            return True
        summands = [far for total in find(Total, f) for far in self._far(total.f)[1]]
        for far in filter(_uses_state, summands):
            low, high = enclose(far, {X: Interval(2.0**40, math.inf)})
            if not (low > 0 or high < 0):
                return False
        return not find(LastJump, f) and all(jump.time == ZERO for jump in find(NextJump, f))

    def _waits(self, f: Expr) -> list[Expr]:
        """The random times that matter however late they are."""
        variables = find(Variable, f)
        if any(isinstance(v, Total | Extreme) and v.until == INF for v in variables):
            raise Unsupported(self.unknown)
        used = {*uncompared(f), *(t for v in variables for t in times_of(v))}
        for test in comparisons(f):
            if len(unknowns(test)) > 1 or INF in test.args:
                used.update(unknowns(test))
        return [v for v in variables if isinstance(v, Hit | NextJump) and v in used]

    def _cuts(self, f: Expr) -> Iterator[tuple[Law, Expr, float]]:
        """Ever larger cuts: the law, the event on which to trust it, and the chance it is wrong."""
        for test in comparisons(f):
            if INF in test.args and any(v.until == INF for v in find(Extreme, test)):
                raise Unsupported("no truncation shows whether an extreme is infinite")
        parts = [f, *(hit.condition for hit in find(Hit, f)), *(v.f for v in find(Total, f))]
        reaches, fars = zip(*map(self._far, parts), strict=True)
        blind = not any(_uses_state(far) for each in fars for far in each)
        followed = self._followed(f)
        waits = [] if followed else self._waits(f)
        totals = {total: total.until for total in find(Total, f)}
        horizon = max(Residual((substitute(f, dict.fromkeys(totals, X)),), (*totals,)).marks())
        if followed and self.fate == "escapes" and blind:
            horizon = 0.0
        timeless = any(isinstance(v, Hit) or INF in times_of(v) for v in find(Variable, f))
        drifts = followed and self.odds < 1 and (timeless or not find(Variable, f) or not horizon)
        base, before = max(*reaches, self.floor), math.inf
        top = base + 8
        if drifts and self.odds:
            top += math.ceil(math.log(NEGLIGIBLE) / math.log(self.odds))
        # The law of an extreme takes a solution for each of its values.
        listed = any(isinstance(v, Extreme) for v in uncompared(f))
        limit = min(self.limit, 2 * top + 300) if listed else self.limit
        while top <= limit:
            law, edge = self.cut(top), Hit(apply(">=", self.size, top))
            late = apply("or", 0, *(apply("<", edge, wait) for wait in waits))
            doubt = law.chance(apply("<=", edge, horizon)) if horizon else 0.0
            if doubt <= NEGLIGIBLE and waits:
                doubt += (lost := law.chance(late))
                # However small, a chance that stays as the top recedes may be of an endless wait.
                falls, before = lost <= (1e-6 * before if before < math.inf else 0.0), lost
                if not falls and top > max(4 * base, min(self.limit // 16, 1000)):
                    raise Unsupported(self.unknown)
                doubt = doubt if falls else math.inf
            if doubt <= NEGLIGIBLE:
                yield law, apply("not", late), doubt + drifts * self.odds ** (top - base)
            top = min(2 * top, limit) if 1.25 * top < limit else 2 * top

    def mean(self, f: Expr) -> Bounded:
        means: list[Bounded] = []
        for law, trusted, doubt in self._cuts(f):
            means.append(after := law.mean(apply("if", trusted, f, 0)))
            if len(means) < 2:
                continue
            before = means[-2]
            if not math.isfinite(after.value) and Number(after.value) == Number(before.value):
                return after
            change = abs(after.value - before.value)
            if change + doubt <= 1e-12 * abs(after.value) + after.error + before.error:
                return Bounded(after.value, after.error + change + doubt, _METHOD)
            if after.value == before.value == 0 and (
                len(means) > 5 or not _uses_state(self._far(f)[1][0])
            ):
                return Bounded(0.0, doubt * (len(means) > 5), _METHOD)
        if means and not any(mean.value for mean in means):
            return Bounded(0.0, doubt, _METHOD)
        error = _remainder([abs(b.value - a.value) for a, b in pairwise(means)])
        if means and error < 1e-3 * abs(means[-1].value):
            return Bounded(means[-1].value, error, _METHOD)
        raise self._unsettled()

    def masses(self, f: Expr) -> Masses:
        old, changes = Masses(np.empty(0), np.empty(0)), []
        for law, _, doubt in self._cuts(f):
            new = law.masses(f)
            values, signed = (
                np.append(old.values, new.values),
                np.append(-old.probabilities, new.probabilities),
            )
            changes.append(float(np.abs(tally(values, signed).probabilities).sum()) + doubt)
            old = new._replace(unbounded=new.unbounded or len(new.values) > len(old.values))
            if changes[-1] <= 1e-12:
                return old._replace(worst=Bounded(1.0, changes[-1], _METHOD))
        if (error := _remainder(changes)) < 1e-3:
            return old._replace(worst=Bounded(1.0, error, _METHOD))
        raise self._unsettled()

    def _unsettled(self) -> Unsupported:
        return Unsupported("the answer does not settle within any truncation that can be solved")
