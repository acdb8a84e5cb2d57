"""Tallies gather independent draws, a block at a time, into the evidence for one question."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.estimators.estimator import UNDEFINED_DRAWS, Answer, Job
from sojourn.estimators.smooth import Smooth, inputs
from sojourn.estimators.tails import finite_order
from sojourn.language.questions import Question
from sojourn.language.tree import Expr, Number
from sojourn.paths.simulation import Draws
from sojourn.statistics.counts import Count
from sojourn.statistics.means import Mean
from sojourn.statistics.moments import Moments
from sojourn.statistics.quantiles import Quantile

MAX_KEPT = 100_000_000
_EMPTY = Mean(0, 0.0, 0.0, 0.0)


class Tally(ABC):
    def __init__(self, job: Job, question: Question) -> None:
        self.job, self.question, self.statistic = job, question, question.statistics[0]
        self.inputs = list(dict.fromkeys(x for each in question.statistics for x in inputs(each)))

    @abstractmethod
    def add(self, block: Mapping[Expr, Draws]) -> None: ...

    @abstractmethod
    def answer(self) -> Answer: ...

    @property
    def order(self) -> float:
        return min(finite_order(self.job.model, each) for each in self.question.statistics)

    def censored(self, block: Mapping[Expr, Draws]) -> Array:
        """Which paths were cut off. Raises if on any other the answer is undefined."""
        if any(np.isnan(block[x].low).any() for x in self.inputs):
            raise Unsupported(UNDEFINED_DRAWS)
        return np.asarray(np.any([block[x].censored for x in self.inputs], axis=0))

    def met(self, block: Mapping[Expr, Draws]) -> Draws:
        """The arguments, a row each, on the paths that met the condition or may yet."""
        given, *args = (block[x] for x in inputs(self.statistic))
        kept = np.flatnonzero(given.high)
        low = np.array([np.where(given.censored, -math.inf, arg.low)[kept] for arg in args])
        high = np.array([np.where(given.censored, math.inf, arg.high)[kept] for arg in args])
        return Draws(low, high, self.censored(block)[kept])


class _Probability(Tally):
    count = Count(0, 0)

    def add(self, block: Mapping[Expr, Draws]) -> None:
        (low,), _, censored = self.met(block)
        self.count += Count(int((low == 1).sum()), len(low), int(censored.sum()))

    def answer(self) -> Answer:
        return {None: self.count}


def _summed(values: Array, censored: int) -> Mean:
    finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        infinite = float(values[~finite].sum())
    mean = Mean.of(Moments.of(np.where(finite, values, 0.0)[None]))
    return replace(mean, censored=censored, infinite=infinite)


class _Mean(Tally):
    mean, least, most = _EMPTY, math.inf, -math.inf

    def add(self, block: Mapping[Expr, Draws]) -> None:
        (low,), _, censored = self.met(block)
        self.mean += _summed(low, int(censored.sum()))
        self.least, self.most = low.min(initial=self.least), low.max(initial=self.most)

    def answer(self) -> Answer:
        return {None: replace(self.mean, signed=bool(self.least < 0 < self.most), order=self.order)}


class _Pairs(Tally):
    """(u1 - u2)(v1 - v2) / 2 has the covariance as its mean, whatever the law."""

    mean = _EMPTY
    spare: Array | None = None

    def add(self, block: Mapping[Expr, Draws]) -> None:
        draws, _, censored = self.met(block)
        draws = draws[:, ~censored]
        draws = draws if self.spare is None else np.hstack([self.spare, draws])
        even = draws.shape[1] // 2 * 2
        with np.errstate(invalid="ignore", over="ignore"):
            differences = draws[:, :even:2] - draws[:, 1:even:2]
            self.mean += _summed(differences[0] * differences[-1] / 2, int(censored.sum()))
        self.spare = draws[:, even:]

    def answer(self) -> Answer:
        kind = self.statistic.kind
        mean = replace(self.mean, signed=kind == "Cov", order=self.order)
        return {None: replace(mean, form="root" if kind == "SD" else "pairs")}


class _Quantile(Tally):
    def __init__(self, job: Job, question: Question) -> None:
        super().__init__(job, question)
        self.blocks: list[Array] = []

    def add(self, block: Mapping[Expr, Draws]) -> None:
        self.blocks.append(np.vstack(self.met(block)[:2]))

    def answer(self) -> Answer:
        level = self.statistic.args[1]
        assert isinstance(level, Number)
        return {None: Quantile.of(level.value, *np.hstack(self.blocks))}


class _Law(Tally):
    def __init__(self, job: Job, question: Question) -> None:
        super().__init__(job, question)
        self.bins = job.bins(question)
        self.counts = np.zeros(len(self.bins), int)
        self.floors: list[float] = []  # What each censored draw is at least.

    def add(self, block: Mapping[Expr, Draws]) -> None:
        (low,), _, censored = self.met(block)
        values, old = low[~censored], self.bins
        self.bins = old.including(values)
        if self.bins is not old:
            self.counts = np.bincount(
                self.bins.locate(old.spans[:, 0]), self.counts, len(self.bins)
            ).astype(int)
        self.counts += np.bincount(self.bins.locate(values), minlength=len(self.bins))
        self.floors += low[censored].tolist()

    def answer(self) -> Answer:
        n = int(self.counts.sum()) + len(self.floors)
        doubts = np.searchsorted(np.sort(self.floors), self.bins.spans[:, 1], side="right")
        labels = self.bins.labels(self.statistic.args[0], self.job.model.signature)
        rows = zip(labels, self.counts.tolist(), doubts.tolist(), strict=True)
        answer: Answer = {label: Count(hits, n, doubt) for label, hits, doubt in rows}
        if len(self.floors) and not doubts.any():
            answer["undecided"] = Count(0, n, len(self.floors))
        return answer or {None: Count(0, 0)}


class _Smooth(Tally):
    def __init__(self, job: Job, question: Question) -> None:
        super().__init__(job, question)
        self.smooth, self.cut_off = Smooth(question), 0
        self.moments = Moments.of(np.empty((0, 0)))

    def add(self, block: Mapping[Expr, Draws]) -> None:
        self.cut_off += int(self.censored(block).sum())
        with np.errstate(invalid="ignore", over="ignore"):
            features = self.smooth.features({x: block[x].low for x in self.inputs})
        self.moments += Moments.of(np.array(features))

    def answer(self) -> Answer:
        if self.cut_off:
            return {
                None: replace(_EMPTY, n=self.moments.n, form="linearised", censored=self.cut_off)
            }
        return {None: replace(self.smooth.evidence(self.moments), order=self.order)}


def tally_for(job: Job, question: Question) -> Tally:
    kinds: dict[str | None, type[Tally]] = {
        "P": _Probability,
        "E": _Mean,
        "quantile": _Quantile,
        "law": _Law,
    }
    kinds |= dict.fromkeys(["Var", "SD", "Cov"], _Pairs)
    return kinds.get(question.kind, _Smooth)(job, question)
