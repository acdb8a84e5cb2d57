"""Long-run answers from independent draws: the cycles of a chain between visits to one state.

A long-run average is the mean sum over a cycle divided by the mean length of one, so there is no
horizon and no burn-in. If the chain may end in several closed classes, a draw is a path into one
of them and then a cycle there.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Unsupported
from sojourn.estimators.bins import NO_BINS, Bins
from sojourn.estimators.blocks import Part
from sojourn.estimators.estimator import UNDEFINED_DRAWS, Answer, Job
from sojourn.estimators.sampling import Sampling
from sojourn.estimators.smooth import Smooth, inputs
from sojourn.language.binding import is_state
from sojourn.language.operators import multiply
from sojourn.language.questions import Question
from sojourn.language.tree import Expr, Number, X
from sojourn.models.model import Model
from sojourn.paths.walker import View, Walker
from sojourn.statistics.evidence import Evidence
from sojourn.statistics.means import Mean, Ratio
from sojourn.statistics.moments import Moments
from sojourn.statistics.quantiles import Quantile
from sojourn.streams.sfc64 import Streams, stream_key

MAX_ROWS = 2000


def _busiest(model: Model, anchors: Array, key: int, max_steps: int) -> Array:
    """The state that a pilot, started at each of `anchors`, visits most once it has settled."""
    streams = Streams.block(stream_key(key, "pilot"), size=len(anchors))
    walker, busiest = Walker(model, streams, model.placed(anchors)), anchors.copy()
    while len(walker.ids) and walker.steps < max_steps:
        x = walker.advance().read(X)
        if walker.steps < min(2048, max_steps):
            continue
        visits = [np.unique(column, return_counts=True) for column in x.T]
        busiest[walker.ids] = [states[counts.argmax()] for states, counts in visits]
        walker.keep(np.flatnonzero([counts.max() < 100 for _, counts in visits]))
    return busiest


def _piloted(model: Model, v: Expr) -> Bins:
    """With no exact law to go by: the whole numbers that a pilot spans, the same for every seed."""
    if model.signature.labels and is_state(v):
        return Bins(np.arange(len(model.signature.labels), dtype=float))
    streams = Streams.block(stream_key("values"), size=64)
    walker = Walker(model, streams, model.begin(streams))
    seen = np.unique(np.vstack([walker.advance().read(v) for _ in range(8)])).astype(float)
    if not np.isfinite(seen).all() or (seen % 1).any() or np.ptp(seen) >= MAX_ROWS:
        return NO_BINS
    return Bins(np.arange(seen[0], seen[-1] + 1), below=seen[0] != 0, above=True)


class _Sums:
    """What one question adds up over a cycle, and the answer from such sums."""

    def __init__(self, job: Job, question: Question) -> None:
        self.job, self.question, self.statistic = job, question, question.statistics[0]
        self.listed = question.kind in ("law", "quantile")
        self.smooth, self.bins = Smooth(question), job.bins(question)
        if self.listed and not len(self.bins):
            self.bins = _piloted(job.model, self.statistic.args[0])
        if self.listed and not 0 < len(self.bins) <= MAX_ROWS:
            raise Unsupported(f"cycles give a law only over at most {MAX_ROWS:,} known values")
        self.begin_block()

    def begin_block(self) -> None:
        self.sums, self.negative, self.positive = np.empty((0, 0)), 0, 0

    def add_tile(self, view: View, weights: Array, ids: Array, paths: int) -> None:
        values = {x: view.read(x)[:-1] for x in self.smooth.inputs}
        if self.listed:
            given, v = (values[x] for x in inputs(self.statistic))
            if not self.sums.size:
                self.sums = np.zeros((len(self.bins) + 1, paths))  # The last row takes strays.
            np.add.at(self.sums, (self.bins.locate(v), ids), weights * given)
            return
        with np.errstate(invalid="ignore", over="ignore"):
            features = self.smooth.features(values)
            gains = np.array([multiply(feature, weights).sum(axis=0) for feature in features])
        if not self.sums.size:
            self.sums = np.zeros((len(gains), paths))
        self.sums[:, ids] += gains
        self.negative += int((features[1] < 0).any())
        self.positive += int((features[1] > 0).any())

    def end_block(self, lengths: Array, classes: Array) -> list[Any]:
        """The moments of each row by class; and whether values of either sign were seen."""
        self.smooth.fix_centres()
        groups = [self.sums]
        if self.listed:
            rows = (
                self.sums[:-1] if self.question.kind == "law" else np.cumsum(self.sums[:-1], axis=0)
            )
            given = np.cumsum(self.sums, axis=0)[-1]
            groups = [np.array([given, row]) for row in rows]
        members = {str(number): classes == number for number in np.unique(classes)}
        moments = [
            {k: Moments.of(np.vstack([sums[:, ids], lengths[ids]])) for k, ids in members.items()}
            for sums in groups
        ]
        return [moments, self.negative, self.positive]

    def _merged(self, classes: list[Moments]) -> Moments:
        """Moments whose means are in the proportions of the long-run averages."""
        parts = []
        for moments in classes:
            *sums, length = moments.mean
            keep = np.eye(len(sums), len(sums) + 1)
            if len(classes) == 1:
                return moments.project(keep, np.array(sums))
            # A cycle counts as its class's average, plus its own effect on that average.
            averages = np.array(sums) / length
            keep[:, -1] = -averages
            parts.append(moments.project(keep / length, averages))
        return reduce(add, parts)

    def answer(self, rows: list[dict[str, Moments]], negative: int, positive: int) -> Answer:
        merged = [self._merged([row[k] for k in sorted(row)]) for row in rows]
        if not all(np.isfinite(moments.mean).all() for moments in merged):
            raise Unsupported(UNDEFINED_DRAWS)
        kind, swap = self.question.kind, np.eye(2)[::-1]
        if kind not in ("P", "E", "law", "quantile"):
            return {None: self.smooth.evidence(merged[0])}
        signed = bool(negative and positive)
        ratios: list[Evidence] = [
            Ratio.of(m.project(swap, m.mean[::-1]), kind != "E", signed) for m in merged
        ]
        if kind == "law":
            labels = self.bins.labels(self.statistic.args[0], self.job.model.signature)
            return dict(zip(labels, ratios, strict=True))
        if isinstance(level := self.statistic.args[-1], Number) and kind == "quantile":
            return {
                None: Quantile.stepwise(level.value, self.bins.spans[:, 1], ratios, merged[0].n)
            }
        return {None: ratios[0]}


class Cycles(Sampling):
    def __init__(self, job: Job, questions: Sequence[Question], paths: int, max_steps: int) -> None:
        super().__init__(job, questions, paths, max_steps)
        self.recurrence = job.model.recurrence()
        self.plans: dict[int, _Sums] = {}
        self.refusals: list[Any] = [None] * len(questions)
        for k, question in enumerate(questions):
            try:
                self.plans[k] = _Sums(job, question)
            except Unsupported as reason:
                self.refusals[k] = str(reason)

    @cached_property
    def anchors(self) -> Array:
        anchors, cyclic = self.recurrence.anchors.copy(), ~self.recurrence.absorbing
        if not self.recurrence.fixed:
            anchors[cyclic] = _busiest(
                self.job.model, anchors[cyclic], self.job.key, self.max_steps
            )
        return anchors

    def _walk(self, streams: Streams) -> tuple[Array, Array, int, int]:
        """The length and the class of each cycle; the steps taken in them; the number cut off."""
        model, anchors, n = self.job.model, self.anchors, len(streams)
        placeable = len(anchors) == 1 and not self.recurrence.fixed
        state = model.placed(np.repeat(anchors, n)) if placeable else model.begin(streams)
        walker, visits = Walker(model, streams, state), np.zeros(n, int)
        lengths, classes, steps, censored = np.zeros(n), np.zeros(n, int), 0, 0
        while len(ids := walker.ids):
            view = walker.advance(self.max_steps)
            x = view.read(X)
            counts = visits[ids] + np.cumsum(np.isin(x[:-1], anchors), axis=0)
            with np.errstate(invalid="ignore"):  # Any stay in an absorbing state is a cycle.
                stays = np.nan_to_num(np.diff(view.t, axis=0), posinf=1.0)
            weights = np.where(counts == 1, stays, 0.0)
            for plan in self.plans.values():
                plan.add_tile(view, weights, ids, n)
            steps += int((counts == 1).sum())
            lengths[ids] += weights.sum(axis=0)
            visits[ids], classes[ids] = counts[-1], self.recurrence.locate(x[-1])
            unfinished, spent = counts[-1] < 2, walker.spent(self.max_steps)
            censored += int((unfinished & spent).sum())
            walker.keep(np.flatnonzero(unfinished & ~spent))
        return lengths, classes, steps, censored

    def draw(self, streams: Streams, first: bool) -> Part:
        n, sums = len(streams), list(self.refusals)
        if not self.plans:
            return Part(n, 0, sums, halted=True)
        for plan in self.plans.values():
            plan.begin_block()
        lengths, classes, steps, censored = self._walk(streams)
        # Absorbing states go together, as their cycles are all alike but for their values.
        alike = self.recurrence.absorbing[classes]
        for k, plan in self.plans.items():
            sums[k] = [n, censored, None]
            if not censored:
                plan.sums[:, alike] /= lengths[alike]
                sums[k][2] = plan.end_block(
                    np.where(alike, 1.0, lengths), np.where(alike, -1, classes)
                )
        return Part(n, steps, sums, halted=censored > 0)

    def conclude(self, k: int, sums: Any) -> Answer:
        n, censored, moments = sums
        if censored:
            return {None: Mean(n, 0.0, 0.0, 0.0, "linearised", censored=censored)}
        return self.plans[k].answer(*moments)
