"""For one question: what a block of independent draws adds up to, and the evidence in such sums."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.estimators.bins import MAX_DRAWN
from sojourn.estimators.estimator import UNDEFINED_DRAWS, Answer, Job
from sojourn.estimators.smooth import Smooth, inputs
from sojourn.estimators.tails import finite_order
from sojourn.language.questions import Question
from sojourn.language.tree import ONE, Expr, Number
from sojourn.paths.simulation import Draws
from sojourn.statistics.counts import Count
from sojourn.statistics.histograms import Histogram, Window
from sojourn.statistics.means import Mean
from sojourn.statistics.moments import Moments
from sojourn.statistics.quantiles import Quantile
from sojourn.statistics.records import Record


class Tally(ABC):
    def __init__(self, job: Job, question: Question) -> None:
        self.job, self.question, self.statistic = job, question, question.statistics[0]
        self._own = inputs(self.statistic)
        self.inputs = list(dict.fromkeys(x for each in question.statistics for x in inputs(each)))

    @abstractmethod
    def sums(self, block: Mapping[Expr, Draws]) -> Any: ...

    @abstractmethod
    def answer(self, sums: Any) -> Answer: ...

    @cached_property
    def order(self) -> float:
        return min(finite_order(self.job.model, each) for each in self.question.statistics)

    def censored(self, block: Mapping[Expr, Draws]) -> Array:
        """Which paths were cut off. Raises if on any other the answer is undefined."""
        if any(np.isnan(block[x].low).any() for x in self.inputs if x is not ONE):
            raise Unsupported(UNDEFINED_DRAWS)
        return np.asarray(reduce(np.logical_or, (block[x].censored for x in self.inputs)))

    def met(self, block: Mapping[Expr, Draws]) -> Draws:
        """The arguments, a row each, on the paths that met the condition or may yet."""
        given, *args = (block[x] for x in self._own)
        if self._own[0] is ONE and len(args) == 1:
            return Draws(args[0].low[None], args[0].high[None], self.censored(block))
        kept = np.flatnonzero(given.high)
        low = np.array([np.where(given.censored, -math.inf, arg.low)[kept] for arg in args])
        high = np.array([np.where(given.censored, math.inf, arg.high)[kept] for arg in args])
        return Draws(low, high, self.censored(block)[kept])


class _Probability(Tally):
    def sums(self, block: Mapping[Expr, Draws]) -> Count:
        (low,), _, censored = self.met(block)
        return Count(int(np.count_nonzero(low == 1)), len(low), int(np.count_nonzero(censored)))

    def answer(self, sums: Count) -> Answer:
        return {None: sums}


def _summed(values: Array, censored: int) -> Mean:
    finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        infinite = float(values[~finite].sum())
    mean = Mean.of(Moments.of(np.where(finite, values, 0.0)[None]))
    return replace(mean, censored=censored, infinite=infinite)


class _Mean(Tally):
    def sums(self, block: Mapping[Expr, Draws]) -> list[Any]:
        (low,), _, censored = self.met(block)
        return [_summed(low, int(censored.sum())), int((low < 0).any()), int((low > 0).any())]

    def answer(self, sums: list[Any]) -> Answer:
        mean, negative, positive = sums
        return {None: replace(mean, signed=bool(negative and positive), order=self.order)}


@dataclass(frozen=True)
class Pairs(Record):
    """(u1 - u2)(v1 - v2) / 2 has the covariance as its mean. A `spare` draw awaits its partner."""

    mean: Mean
    spare: Array

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")
    def of(cls, draws: Array, censored: int = 0) -> "Pairs":
        even = draws.shape[1] // 2 * 2
        differences = draws[:, :even:2] - draws[:, 1:even:2]
        return cls(_summed(differences[0] * differences[-1] / 2, censored), draws[:, even:].copy())

    def __add__(self, other: "Pairs") -> "Pairs":
        spares = Pairs.of(np.hstack([self.spare, other.spare]))
        return Pairs(self.mean + other.mean + spares.mean, spares.spare)


class _Pairs(Tally):
    def sums(self, block: Mapping[Expr, Draws]) -> Pairs:
        draws, _, censored = self.met(block)
        return Pairs.of(draws[:, ~censored], int(censored.sum()))

    def answer(self, sums: Pairs) -> Answer:
        kind = self.statistic.kind
        mean = replace(sums.mean, signed=kind == "Cov", order=self.order)
        return {None: replace(mean, form="root" if kind == "SD" else "pairs")}


class _Quantile(Tally):
    def sums(self, block: Mapping[Expr, Draws]) -> Window:
        ((low,), (high,), _), level = self.met(block), self.statistic.args[1]
        assert isinstance(level, Number)
        return Window.of(level.value, low, high)

    def answer(self, sums: Window) -> Answer:
        return {None: Quantile.of(sums)}


class _Law(Tally):
    def sums(self, block: Mapping[Expr, Draws]) -> list[Histogram]:
        """The draws, each as the first value of its row; and what each censored one is at least."""
        (low,), _, censored = self.met(block)
        bins = self.job.bins(self.question).including(values := low[~censored])
        firsts = bins.spans[bins.locate(values), 0]
        return [Histogram.of(firsts, MAX_DRAWN + 1), Histogram.of(low[censored])]

    def answer(self, sums: list[Histogram]) -> Answer:
        drawn, floors = sums
        bins, n = self.job.bins(self.question).adding(drawn.values), drawn.n + floors.n
        counts = np.bincount(bins.locate(drawn.values), drawn.counts, len(bins)).astype(int)
        doubts = floors.up_to(bins.spans[:, 1])
        labels = bins.labels(self.statistic.args[0], self.job.model.signature)
        rows = zip(labels, counts.tolist(), doubts.tolist(), strict=True)
        answer: Answer = {label: Count(hits, n, doubt) for label, hits, doubt in rows}
        if floors.n and not doubts.any():
            answer["undecided"] = Count(0, n, floors.n)
        return answer or {None: Count(0, 0)}


class _Smooth(Tally):
    def __init__(self, job: Job, question: Question) -> None:
        super().__init__(job, question)
        self.smooth = Smooth(question)

    def sums(self, block: Mapping[Expr, Draws]) -> list[Any]:
        cut_off = int(self.censored(block).sum())
        with np.errstate(invalid="ignore", over="ignore"):
            features = self.smooth.features({x: block[x].low for x in self.inputs})
        self.smooth.fix_centres()
        return [Moments.of(np.array(features)), cut_off]

    def answer(self, sums: list[Any]) -> Answer:
        moments, cut_off = sums
        if cut_off:
            return {None: Mean(moments.n, 0.0, 0.0, 0.0, "linearised", censored=cut_off)}
        return {None: replace(self.smooth.evidence(moments), order=self.order)}


def tally_for(job: Job, question: Question) -> Tally:
    kinds: dict[str | None, type[Tally]] = {
        "P": _Probability,
        "E": _Mean,
        "quantile": _Quantile,
        "law": _Law,
    }
    kinds |= dict.fromkeys(["Var", "SD", "Cov"], _Pairs)
    return kinds.get(question.kind, _Smooth)(job, question)
