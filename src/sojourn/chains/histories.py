"""Exact expectations of functions of a chain's whole path.

The expression is split into weights times products of totals, a hitting time being the total of 1
until it. The chain is paired with the `Residual` of the weights and run from one fixed time to the
next, and then for ever; the moments of the totals are carried along with the probabilities.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse

from sojourn.arrays import Array
from sojourn.chains.chain import Chain
from sojourn.chains.evolution import evolve
from sojourn.chains.residuals import MAX_RESIDUALS, Read, Residual, settle
from sojourn.errors import Unsupported
from sojourn.language.algebra import Powers, polynomial, uncompared
from sojourn.language.operators import HUGE, evaluate, multiply, substitute
from sojourn.language.tree import (
    ONE,
    ZERO,
    Expr,
    Hit,
    Name,
    NextJump,
    Number,
    T,
    Total,
    X,
    find,
)
from sojourn.laws.law import Atoms, Bounded, Law, Masses, weighted_sum
from sojourn.wide import Wide

MAX_ENTRIES = 3e7
MAX_TIMED_STEPS = 2000


@dataclass(frozen=True)
class Age(Total):
    """A total that goes back to 0 whenever X changes."""


@dataclass(frozen=True)
class Histories(Law):
    """The law of the path of `chain` from the law `start`."""

    chain: Chain
    start: Array
    read: Read

    def mean(self, f: Expr) -> Bounded:
        terms = polynomial(f, added := sums(f))
        if terms is None:
            raise Unsupported("only the moments of this variable are known exactly")
        if not terms:
            return Bounded(0.0)
        totals = tuple(v if isinstance(v, Total) else Total(ONE, ZERO, v) for v in added)
        run = _Run(self, Residual(tuple(terms.values()), totals), list(terms))
        weights, moments = run.outcomes()
        total = weighted_sum(weights.ravel(), Wide.joined([moments[run.index[k]] for k in terms]))
        return Bounded(total.value / float(moments[0].floats().sum()), total.error).iterated(
            run.error
        )

    def masses(self, f: Expr) -> Masses:
        if sums(f):
            return super().masses(f)
        run = _Run(self, Residual((f,), ()), [()])
        (values,), moments = run.outcomes()
        return Atoms({X: values}, moments[0], error=run.error).masses(X)


def sums(f: Expr) -> list[Expr]:
    """The variables that add up over time and whose values, not just their order, `f` uses."""
    return [v for v in dict.fromkeys(uncompared(f)) if isinstance(v, Total | Hit | NextJump)]


class _Run:
    """`mass[r][k, i]` is the mean of the k-th product of totals on reaching state i with the
    residual r. The first product is the empty one, so `mass[r][0]` holds probabilities."""

    def __init__(self, law: Histories, residual: Residual, powers: Sequence[Powers]) -> None:
        self.chain, self.read, self.first, self.terms = law.chain, law.read, residual, powers
        below = {k for top in powers for k in product(*(range(p + 1) for p in top))}
        self.index = {k: i for i, k in enumerate(sorted(below, key=lambda k: (sum(k), k)))}
        self.mass = {residual: np.zeros((len(below), len(self.chain)))}
        self.mass[residual][0] = law.start
        self.weights: list[Array] = []
        self.moments: list[Wide] = []
        self.error = 0.0

    def outcomes(self) -> tuple[Array, Wide]:
        """Each weight, and each moment, on every way in which a path can end."""
        marks = self._marks()
        self._observe(0.0)
        for start, end in pairwise(marks):
            if self.mass and self.chain.discrete:
                # The last step is set apart, since a hit on it equals the mark.
                self._advance(start, end, end - start - 1, watching=True)
                self._advance(end - 1, end, 1, watching=False)
            elif self.mass:
                self._advance(start, end, end - start, watching=True)
            self._observe(end)
        if self.mass:
            self._run_out(marks[-1])
        return np.hstack(self.weights), Wide.joined(self.moments)

    def _marks(self) -> list[float]:
        marks = self.first.marks()
        for total in find(Total, *self.first.totals):
            if T in find(Name, total.f):
                last = total.until.value if isinstance(total.until, Number) else math.inf
                if not self.chain.discrete or last > MAX_TIMED_STEPS:
                    raise Unsupported(
                        "of a total() that uses t, only a discounted mean is exact; or in "
                        f"discrete time any moment, with until= at most {MAX_TIMED_STEPS:,}"
                    )
                marks.update(range(int(last)))
        if self.chain.discrete:
            marks = {rounded(mark) for mark in marks for rounded in (math.floor, math.ceil)}
        return sorted(map(float, marks))

    def _finish(self, weights: Iterable[Expr], states: Array, moments: Array) -> None:
        self.weights.append(np.array([self.read(weight)[states] for weight in weights]))
        self.moments.append(Wide.of(moments))

    def _observe(self, now: float) -> None:
        before, self.mass = self.mass, {}
        for old, mass in before.items():
            for new, states in settle(old, now, np.flatnonzero(mass[0]), self.read):
                if new.finished:
                    self._finish(new.weights, states, mass[:, states])
                elif len(states):
                    self.mass.setdefault(new, np.zeros_like(mass))[:, states] += mass[:, states]
            self._guard(len(self.mass), len(self.chain))

    def _guard(self, residuals: int, entries: int) -> None:
        if residuals > MAX_RESIDUALS or residuals * entries * len(self.index) > MAX_ENTRIES:
            raise Unsupported("there are too many histories to follow")

    def _pair(
        self, start: float, end: float, watching: bool
    ) -> tuple[list[Residual], Chain, Array]:
        """The residuals that can arise between two marks; the paired chain; and its mass."""
        n, moves = len(self.chain), self.chain.moves.tocoo()
        layers = {residual: k for k, residual in enumerate(self.mass)}
        pending, rows, columns, stays = list(layers), [], [], []
        for residual in pending:
            layer = layers[residual]
            route = np.full(n, layer)
            if watching and residual.watches:
                # Each hit leaves fewer to come, so later hits get later times.
                now = end - (end - start) * (residual.hits + 0.5) / (self.first.hits + 1)
                for new, states in settle(residual, now, np.arange(n), self.read):
                    if new not in layers:
                        layers[new] = len(layers)
                        pending.append(new)
                    route[states] = layers[new]
            if not residual.finished:
                rows.append(layer * n + moves.row.astype(int))
                columns.append(route[moves.col] * n + moves.col)
            if self.chain.stay is not None:
                stays.append(np.ones(n) if residual.finished else self.chain.stay)
            self._guard(len(layers), n + moves.nnz)
        size = n * len(layers)
        entries = np.tile(moves.data, len(rows)), (np.concatenate(rows), np.concatenate(columns))
        paired = Chain(sparse.csr_array(entries, (size, size)), np.hstack(stays) if stays else None)
        mass = np.zeros((len(self.index), size))
        mass[:, : n * len(self.mass)] = np.hstack(list(self.mass.values()))
        return pending, paired, mass

    def _rewards(self, layers: list[Residual], now: float) -> Array:
        """What each total earns in each paired state."""
        rows = zip(*(residual.rewards for residual in layers), strict=True)
        rewards = [np.hstack([self.read(substitute(f, {T: Number(now)})) for f in r]) for r in rows]
        if not all((np.abs(reward) < HUGE).all() for reward in rewards):
            raise Unsupported("the summand of total() is not finite in every state")
        return np.array(rewards).reshape(len(rewards), len(layers) * len(self.chain))

    def _gain(self, a: Powers, b: Powers, rewards: Array) -> Array | None:
        """What moment b gains from moment a: in a step, by the binomial theorem, or as a rate."""
        extra = np.array(b, int) - np.array(a, int)
        if (extra < 0).any() or not extra.any() or (not self.chain.discrete and extra.sum() > 1):
            return None
        ways = math.prod(map(math.comb, b, a))
        return np.asarray(ways * np.prod(rewards ** extra[:, None], axis=0))

    def _unchanging(self, paired: Chain) -> Any:
        """Its matrix, less the moves that change X."""
        matrix, x = paired.matrix.tocoo(), np.resize(self.read(X), len(paired))
        kept = matrix.data * (x[matrix.row] == x[matrix.col])
        return sparse.csr_array((kept, matrix.coords), matrix.shape)

    def _advance(self, start: float, end: float, duration: float, watching: bool) -> None:
        if not duration or not self.mass:
            return
        if len(self.index) == 1 and not (watching and any(r.watches for r in self.mass)):
            moving = [residual for residual in self.mass if not residual.finished]
            laws = np.array([self.mass[residual][0] for residual in moving])
            if moving:
                later = evolve(self.chain, laws, duration)
                self.mass |= {r: law[None] for r, law in zip(moving, later, strict=True)}
            return
        layers, paired, mass = self._pair(start, end, watching)
        rewards = self._rewards(layers, start)
        ages = [
            isinstance(total, Age) and start < float(evaluate(total.until, {}))
            for total in self.first.totals
        ]
        resets = {b: bool(np.dot(b, ages)) for b in self.index}

        def block(a: Powers, b: Powers) -> object:
            step = self._unchanging(paired) if resets[b] else paired.matrix
            if (gain := self._gain(a, b, rewards)) is None:
                return step if a == b else None
            return sparse.diags_array(gain) @ step if paired.discrete else sparse.diags_array(gain)

        matrix = sparse.block_array(
            [[block(a, b) for b in self.index] for a in self.index], format="csr"
        )
        mass = evolve(paired, mass.ravel(), duration, matrix, [*resets.values()]).reshape(
            len(self.index), len(layers), -1
        )
        self.mass = {}
        for k, residual in enumerate(layers):
            states = np.flatnonzero(mass[0, k])
            if residual.finished:
                self._finish(residual.weights, states, mass[:, k, states])
            elif len(states):
                self.mass[residual] = mass[:, k]

    def _run_out(self, start: float) -> None:
        """Follow what is left until it is caught in the closed classes of the paired chain."""
        layers, paired, mass = self._pair(start, 2 * start + 1, watching=True)
        rewards, reached = self._rewards(layers, start), paired.reachable(mass[0])
        ends = np.flatnonzero(reached & paired.recurrent)
        finals = [residual.at_infinity() for residual in layers]
        weights = np.array(
            [np.hstack([*map(self.read, w)])[ends] for w in zip(*finals, strict=True)]
        )
        endless = self._endless(paired, rewards, ends, weights)
        # Which ends can be reached may settle the answer, however unlikely or remote they are.
        if not np.isfinite(endless).all() or (len(mass) == 1 and (weights == weights[:, :1]).all()):
            self.weights.append(np.where(np.isfinite(endless), weights, endless))
            self.moments.append(Wide.of(np.full((len(mass), len(ends)), mass[0].sum() / len(ends))))
            return
        transient = np.flatnonzero(reached & ~paired.recurrent)
        system, leaving = paired.within(transient), paired.moves[transient]
        times: dict[Powers, Wide] = {}
        arrivals = []
        for b, j in self.index.items():
            entering = Wide.of(mass[j])
            for a, time in times.items():
                if (gain := self._gain(a, b, rewards)) is not None:
                    earned = (time * gain[transient]).placed(transient, len(paired))
                    entering += earned @ paired.matrix if paired.discrete else earned
            times[b], error = system.occupation(entering[transient])
            arrivals.append((entering + times[b] @ leaving)[None, ends].data)
            self.error += error
        self.weights.append(weights)
        self.moments.append(Wide(np.vstack(arrivals)))

    def _endless(self, paired: Chain, rewards: Array, ends: Array, weights: Array) -> Array:
        """The weights, times infinity wherever a total in their term goes on growing."""
        classes, growth = paired.classes[ends], np.ones((len(rewards), len(ends)))
        for k, reward in enumerate(rewards[:, ends]):
            up, down = np.isin(classes, classes[reward > 0]), np.isin(classes, classes[reward < 0])
            growth[k] = np.select([up & down, up, down], [math.nan, math.inf, -math.inf], 1.0)
        with np.errstate(invalid="ignore"):
            factors = [np.prod(growth ** np.array(k, int)[:, None], axis=0) for k in self.terms]
            return multiply(weights, np.array(factors))
