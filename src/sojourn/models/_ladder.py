"""Birth and death rates on 0, 1, 2, ..., and what can be proved of them far out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from sojourn.arrays import Array
from sojourn.chains.chain import Chain
from sojourn.errors import InputError
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import apply, rewrite, tabulate
from sojourn.language.tree import Apply, Expr, Name, Number

N = Name("n")
MAX_STATE = 10_000_000
# Single states at first, then stretches that each grow by half a per cent, up to 2^53.
_CUTS = np.unique(np.floor(np.append(0.0, 1.005 ** np.arange(7370))))
_STRETCHES = Interval(_CUTS[:-1], _CUTS[1:] - 1)


class Drift(NamedTuple):
    """From the state `floor` up, a step against the `way` has at most these `odds`."""

    way: Literal["down", "up", "level", "unknown"]
    floor: int = 0
    odds: float = 1.0

    def margin(self, chance: float) -> int | None:
        """How many states are crossed against the drift with no more than this chance."""
        if self.odds == 1:
            return None
        return math.ceil(math.log(chance) / math.log(self.odds)) if self.odds else 1


@dataclass(frozen=True)
class Ladder:
    birth: Expr
    death: Expr
    discrete: bool
    absorbing: tuple[float, ...]
    capacity: float

    def _unchecked(self, n: Array) -> tuple[Array, Array]:
        free = ~np.isin(n, self.absorbing)
        birth = np.where(free & (n < self.capacity), tabulate(self.birth, N, n), 0.0)
        return birth, np.where(free & (n > 0), tabulate(self.death, N, n), 0.0)

    def rates(self, n: Array) -> tuple[Array, Array]:
        """The birth and death rates at the states `n`, which a path must be able to reach."""
        birth, death = self._unchecked(n)
        for key, rates in (("birth", birth), ("death", death)):
            for k in np.flatnonzero(~(np.isfinite(rates) & (rates >= 0)))[:1]:
                raise InputError(
                    f"model.{key} is {rates[k]:g} at n = {n[k]:.0f}; "
                    "it must be finite and at least 0"
                )
        for k in np.flatnonzero(self.discrete & (birth + death > 1 + 1e-12))[:1]:
            raise InputError(
                f"model.birth + model.death is {birth[k] + death[k]:g} at n = {n[k]:.0f}; "
                "in discrete time they are probabilities, so for rates set model.time=continuous"
            )
        return birth, death

    def bottom(self, start: int) -> int:
        """The lowest state that a path from `start` can reach."""
        return int(np.flatnonzero(self._unchecked(np.arange(start + 1.0))[1] == 0)[-1])

    def top(self, start: int) -> int | None:
        """The highest state that a path from `start` can reach, if there is one."""
        wall = min(n for n in (*self.absorbing, self.capacity) if n >= start)
        doubtful = np.broadcast_to(~(enclose(self.birth, {N: _STRETCHES}).low > 0), _CUTS[1:].shape)
        doubtful = doubtful & (_STRETCHES.high >= start) & (_STRETCHES.low < min(wall, MAX_STATE))
        for low, high in zip(_STRETCHES.low[doubtful], _STRETCHES.high[doubtful], strict=True):
            n = np.arange(max(low, start), min(high, wall) + 1)
            if len(stops := n[~(tabulate(self.birth, N, n) > 0)]):
                return int(stops[0])
        return int(wall) if wall < math.inf else None

    def chain(self, bottom: int, top: int, absorb: bool = False) -> Chain:
        """The chain on bottom .. top. If births go on at the top, it reflects or absorbs there."""
        birth, death = self.rates(np.arange(bottom, top + 1.0))
        birth[-1], death[-1] = 0.0, 0.0 if absorb else death[-1]
        stay = 1 - birth - death
        diagonals = [death[1:], np.where(stay > 1e-15, stay, 0.0), birth[:-1]]
        matrix = sparse.diags_array(diagonals, offsets=[-1, 0, 1], shape=(len(birth),) * 2)
        return Chain.of(matrix, self.discrete)

    @cached_property
    def drift(self) -> Drift:
        """Which way the chain is pushed at every large n, by bounding the ratio of the rates."""
        above = int(max(self.absorbing, default=0)) + 1
        birth, death = _far(self.birth), _far(self.death)
        for way, against, along in (
            ("down", self.birth, self.death),
            ("up", self.death, self.birth),
        ):
            bounds = enclose(apply("/", against, along), {N: _STRETCHES})
            odds = np.broadcast_to(bounds.high, _CUTS[1:].shape)
            # Rates that overflow far out say nothing there; the last known ratio stands.
            odds = odds[: np.flatnonzero(~np.isnan(odds)).max(initial=0) + 1]
            worst = np.maximum.accumulate(np.nan_to_num(odds, nan=math.inf)[::-1])[::-1]
            if len(usable := np.flatnonzero(worst < 1)):
                with np.errstate(divide="ignore"):
                    best = usable[np.argmin(_CUTS[usable] - 40 / np.log(worst[usable]))]
                return Drift(way, max(int(_CUTS[best]), above), float(worst[best]))  # type: ignore[arg-type]
        values = self._unchecked(_CUTS)
        unequal = np.flatnonzero(~np.isclose(*values, rtol=1e-15, atol=0))
        floor = _CUTS[min(unequal.max(initial=0) + 1, len(_CUTS) - 1)]
        constant = isinstance(birth, Number) and isinstance(death, Number)
        if floor < MAX_STATE and (birth == death or constant):
            return Drift("level", max(int(floor), above))
        return Drift("unknown")

    @cached_property
    def return_order(self) -> float:
        """The order below which the moments of a descent from far up are finite."""
        if self.drift.way != "level":
            return math.inf
        # With equal rates that grow like n^a, a descent has a tail like t^(-1 / (2 - a)).
        low, high = tabulate(self.death, N, np.array([2.0**50, 2.0**52]))
        growth = round(math.log2(high / low) / 2, 6)
        return 1 / (2 - growth) if growth < 2 else math.inf


def _far(rate: Expr) -> Expr:
    """`rate` with the parts that are constant for large n worked out."""

    def settled(node: Expr) -> Expr | None:
        bounds = enclose(node, {N: Interval(float(MAX_STATE), 2.0**53)})
        return Number(bounds.low) if isinstance(node, Apply) and bounds.known else None

    return rewrite(rate, settled)
