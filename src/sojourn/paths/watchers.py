"""Watchers follow one random variable along every path of a block. They draw nothing.

After each tile a watcher gives bounds on its variable: a hit that is still to come lies between
now and infinity. Where the bounds meet, or the variable's time is up, it is `done`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.language.algebra import exponential, separate
from sojourn.language.intervals import UNKNOWN, Interval, enclose, product, select
from sojourn.language.operators import OPERATORS, holds, multiply
from sojourn.language.tree import (
    ONE,
    ZERO,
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
)
from sojourn.laws.quadrature import OCTAVES, Antiderivative, remainders
from sojourn.models.model import NEVER
from sojourn.paths.walker import View

_V = TypeVar("_V", bound=Variable)
Clock = Callable[[Expr], Interval]
"""Bounds on a time. One that has not come yet has a lower bound beyond the tile."""


class Watcher(ABC, Generic[_V]):
    initial = math.nan

    def __init__(self, variable: _V, paths: int) -> None:
        self.variable = variable
        self.value = np.full(paths, self.initial)
        self.done = np.zeros(paths, bool)

    def keep(self, paths: Array) -> None:
        self.value, self.done = self.value[paths], self.done[paths]

    @abstractmethod
    def watch(self, view: View, clock: Clock) -> Interval:
        """Update `value` and `done`, and return bounds for the paths that are not done."""

    @np.errstate(all="ignore")
    def see(self, view: View, clock: Clock) -> Interval:
        if not self.done.all():
            bounds = self.watch(view, clock)
            self.finish(bounds.known, bounds.low)
            return select(self.done, Interval(self.value, self.value), bounds)
        return Interval(self.value, self.value)

    def finish(self, paths: Array, value: Array | float) -> None:
        self.value = np.where(paths & ~self.done, value, self.value)
        self.done = self.done | paths

    def finish_at_first(self, rows: Array, times: Array, since: Array | float = 0.0) -> None:
        """Finish each path at the time of its first true row, but no earlier than `since`."""
        paths = np.flatnonzero(rows.any(axis=0) & ~self.done)
        first = np.broadcast_to(times, rows.shape)[rows[:, paths].argmax(axis=0), paths]
        self.value[paths] = np.maximum(first, np.broadcast_to(since, self.done.shape)[paths])
        self.done[paths] = True


class AtWatcher(Watcher[At]):
    def watch(self, view: View, clock: Clock) -> Interval:
        time = clock(self.variable.time)
        self.finish(time.low == math.inf, math.nan)
        if (due := (view.now >= time.low) & ~self.done).any():
            row = np.maximum((view.t <= time.low).sum(axis=0) - 1, 0)
            self.finish(due, view.read(self.variable.f)[row, np.arange(len(due))])
        if self.done.all():
            return UNKNOWN
        return select(time.high < math.inf, view.outlook(self.variable.f), UNKNOWN)


class HitWatcher(Watcher[Hit]):
    def watch(self, view: View, clock: Clock) -> Interval:
        since, met = clock(self.variable.since).low, holds(view.read(self.variable.condition))
        if self.variable.since != ZERO:
            met = met & (view.ends > since)
        self.finish_at_first(met, view.t, since)
        possible = view.outlook(self.variable.condition).high != 0
        return Interval(np.where(possible, np.maximum(view.soon, since), math.inf), math.inf)


class NextJumpWatcher(Watcher[NextJump]):
    def watch(self, view: View, clock: Clock) -> Interval:
        time = clock(self.variable.time).low
        self.finish_at_first(view.jumps & (view.t[1:] > time), view.t[1:])
        earliest = np.maximum(view.soon, np.nextafter(time, math.inf))
        return Interval(np.where(view.frozen, math.inf, earliest), math.inf)


class LastJumpWatcher(Watcher[LastJump]):
    initial = 0.0

    def watch(self, view: View, clock: Clock) -> Interval:
        time = clock(self.variable.time)
        jumps = np.where(view.jumps & (view.t[1:] <= time.low), view.t[1:], 0.0)
        self.value = np.maximum(self.value, jumps.max(axis=0))
        self.done |= (view.now >= time.low) | view.frozen
        return Interval(self.value, time.high)


class ExtremeWatcher(Watcher[Extreme]):
    """Written for the maximum: a minimum is minus the maximum of minus f."""

    def watch(self, view: View, clock: Clock) -> Interval:
        f, sign = self.variable.f, 1.0 if self.variable.op == "max" else -1.0
        since, until = clock(self.variable.since).low, clock(self.variable.until).low
        values = sign * view.read(f)
        if "high" in view.tile:  # A diffusion also has extremes between its rows.
            steps = enclose(f, {X: Interval(view.tile["low"][1:], view.tile["high"][1:])})
            within = np.maximum(values[:-1], steps.high if sign > 0 else -steps.low)
            values[:-1] = np.where(view.t[:-1] < until, within, values[:-1])
        inside = (view.ends > since) & (view.t <= until) & (since <= until) & ~self.done
        best = np.where(inside, values, -math.inf).max(axis=0)
        seen = inside.any(axis=0)
        self.value = np.where(seen, sign * np.fmax(best, sign * self.value), self.value)
        self.finish(seen & np.isnan(best), math.nan)
        self.done |= (view.now >= until) | (since == math.inf)
        outlook = view.outlook(f)
        fixed = isinstance(self.variable.since, Number) and isinstance(self.variable.until, Number)
        further = OPERATORS[self.variable.op](self.value, outlook.high if sign > 0 else outlook.low)
        further = np.where(np.isnan(further), sign * math.inf, further)
        started = Interval(np.minimum(self.value, further), np.maximum(self.value, further))
        return select(np.isnan(self.value), outlook if fixed else UNKNOWN, started)


class TotalWatcher(Watcher[Total]):
    initial = 0.0

    def watch(self, view: View, clock: Clock) -> Interval:
        since, until = clock(self.variable.since), clock(self.variable.until)
        self.value = np.where(
            self.done, self.value, self.value + self._gain(view, since.low, until.low)
        )
        self.done |= (view.now >= until.low) | (since.low == math.inf) | np.isnan(self.value)
        if self.done.all():
            return UNKNOWN
        # A diffusion's integral is sampled, and stays unbiased only if it is sampled to its end.
        least = np.fmax(until.low - np.maximum(view.now, since.high), 0.0)
        if "weight" in view.tile:
            least = np.where(least < math.inf, 0.0, least)
        span = Interval(least, np.fmax(until.high - np.maximum(view.now, since.low), 0.0))
        with suppress(Unsupported):
            low = high = self.value
            for state_part, time_part in separate(self.variable.f):
                outlook = view.outlook(state_part)
                rest = (
                    product(outlook, span)
                    if time_part == ONE
                    else _faded(outlook, time_part, view.now)
                )
                low, high = low + rest.low, high + rest.high
            # A discounted total never ends, but what is left of it soon cannot matter.
            self.done |= np.maximum(high - self.value, self.value - low) <= NEVER * np.abs(
                self.value
            )
            return Interval(low, high)
        return UNKNOWN

    def _gain(self, view: View, since: Array, until: Array) -> Array:
        f, clock = self.variable.f, view.model.signature.clock
        if clock == "diffusion":
            weights = view.tile["weight"] * ((since <= view.t) & (view.t < until))
            return np.asarray(multiply(view.read(f), weights).sum(axis=0))
        times = np.minimum(np.maximum(view.t, since), np.maximum(until, since))
        gain = np.zeros(view.shape[1])
        for state_part, time_part in [(f, ONE)] if clock == "discrete" else separate(f):
            marks = times if time_part == ONE else antiderivative(self.variable, time_part)(times)
            lengths = np.diff(marks, axis=0)
            lengths[np.isnan(lengths)] = 0.0  # From infinity to infinity.
            gain += multiply(view.read(state_part)[:-1], lengths).sum(axis=0)
        return gain


@lru_cache(maxsize=64)
def antiderivative(total: Total, time_part: Expr) -> Callable[[Array], Array]:
    if (form := exponential(time_part)) and form[1]:
        scale, rate = form
        return lambda t: -scale / rate * np.expm1(-rate * t)
    until = total.until.value if isinstance(total.until, Number) else math.inf
    integral = Antiderivative(time_part, until)
    if not integral.complete and total.until == Number(math.inf):
        raise Unsupported("the factor in t has no finite integral; give total() an until=")
    return integral


def _faded(outlook: Interval, time_part: Expr, now: Array) -> Interval:
    """Bounds on what a discounted term will still add. An unbounded factor is taken as 1e30."""
    factor = np.fmin(np.maximum(np.abs(outlook.low), np.abs(outlook.high)), 1e30)
    size = multiply(factor, remainders(time_part)[np.searchsorted(OCTAVES, now, side="right") - 1])
    return Interval(-size, size)


WATCHERS: dict[type[Variable], Callable[..., Watcher[Any]]] = {
    At: AtWatcher,
    Hit: HitWatcher,
    NextJump: NextJumpWatcher,
    LastJump: LastJumpWatcher,
    Extreme: ExtremeWatcher,
    Total: TotalWatcher,
}
