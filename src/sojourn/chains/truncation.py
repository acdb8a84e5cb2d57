"""A chain on 0, 1, 2, ..., answered through finite ones that are large enough not to matter."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sojourn.chains.residuals import Residual
from sojourn.errors import Unsupported
from sojourn.language.algebra import eventually, uncompared
from sojourn.language.operators import apply, rewrite, substitute
from sojourn.language.tree import (
    INF,
    Apply,
    At,
    Expr,
    Extreme,
    Hit,
    NextJump,
    Number,
    Total,
    Variable,
    X,
    find,
)
from sojourn.laws.law import NEGLIGIBLE, Bounded, Law, Masses

_UNDECIDED = "the rates are too near critical to tell whether the chain comes back from far out"


def _as_function_of_state(f: Expr) -> Expr:
    """`f` with every reading of the state, at whatever time, written as X."""

    def strip(node: Expr) -> Expr | None:
        return rewrite(node.f, strip) if isinstance(node, At | Extreme) else None

    return rewrite(f, strip)


def _reach(f: Expr) -> tuple[int, bool]:
    """A state above which the comparisons in `f` tell no states apart; and whether nothing does."""
    parts = [f, *(hit.condition for hit in find(Hit, f)), *(total.f for total in find(Total, f))]
    settled = [eventually(_as_function_of_state(part), X, 2.0**53) for part in parts]

    def outside_variables(expr: Expr) -> bool:
        return expr == X or (isinstance(expr, Apply) and any(map(outside_variables, expr.args)))

    blind = not find(NextJump, f) and not any(outside_variables(far) for _, far in settled)
    return max(start for start, _ in settled), blind


@dataclass(frozen=True)
class Truncated(Law):
    """`cut(top)` is the law of the chain on 0 .. top, with top at most `limit`.

    Above `floor` the chain drifts one way, so that it crosses `margin` states against the drift
    with negligible probability; None if no such thing is known. If it `escapes` upward the top
    state absorbs, and otherwise it reflects. The top is first set by these bounds and by the chance
    of reaching it in the time asked about, then doubled until the answer stands still.
    """

    cut: Callable[[int], Law]
    limit: int
    floor: int
    margin: int | None
    escapes: bool
    recurrence_known: bool = True

    def laws(self, f: Expr) -> Iterator[Law]:
        reach, blind = _reach(f)
        horizon = Number(max(Residual((f,), ()).marks()))
        top = max(reach, self.floor) + (self.margin or 0) + 8
        timeless = horizon.value == 0 or (self.escapes and blind)
        while top <= self.limit:
            law = self.cut(top)
            if not timeless:
                touched = apply("<=", Hit(apply(">=", X, top)), horizon)
                timeless = law.mean(touched).value <= NEGLIGIBLE
            if timeless and (self.recurrence_known or self._top_is_idle(law, f, top)):
                yield law
            top *= 2
        raise Unsupported(f"the answer does not settle within {self.limit:,} states")

    def _top_is_idle(self, law: Law, f: Expr, top: int) -> bool:
        """Whether every wait in `f` is over before the top is reached, or beyond the last mark."""
        if any(isinstance(v, Total | Extreme) and v.until == INF for v in find(Variable, f)):
            raise Unsupported(_UNDECIDED)
        ceiling = Hit(apply(">=", X, top))
        late = [apply("<", ceiling, hit) for hit in find(Hit, f)]
        if law.mean(apply("or", 0, *late)).value > NEGLIGIBLE:
            waits = find(Hit, f)
            distant = substitute(f, dict.fromkeys(waits, Number(1e300)))
            if (
                len(waits) > 1
                or uncompared(f)
                or distant != substitute(f, dict.fromkeys(waits, INF))
            ):
                raise Unsupported(_UNDECIDED)
        return True

    def mean(self, f: Expr) -> Bounded:
        laws = self.laws(f)
        before = next(laws).mean(f)
        for law in laws:
            after = law.mean(f)
            if not math.isfinite(after.value) and Number(after.value) == Number(before.value):
                return after
            change = abs(after.value - before.value)
            if change <= 1e-12 * abs(after.value) + after.error + before.error:
                return Bounded(after.value, after.error + change)
            before = after
        raise AssertionError

    def masses(self, f: Expr) -> Masses:
        laws = self.laws(f)
        before = next(laws).masses(f)
        for law in laws:
            after = law.masses(f)
            old, new = (
                dict(zip(map(Number, m.values), m.probabilities, strict=True))
                for m in (before, after)
            )
            if all(abs(old.get(x, 0.0) - new.get(x, 0.0)) <= 1e-13 for x in old | new):
                return after._replace(unbounded=after.unbounded or len(new) > len(old))
            before = after
        raise AssertionError
