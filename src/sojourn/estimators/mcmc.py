"""MCMC: averages along a few long chains, after a burn-in."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, PlainValidator

from sojourn.arrays import Array
from sojourn.errors import InputError, Unsupported
from sojourn.estimators.estimator import UNDEFINED_DRAWS, Answer, Estimator, Job, attempt
from sojourn.estimators.regeneration import MAX_ROWS
from sojourn.estimators.smooth import Smooth, check_smooth, inputs
from sojourn.language.operators import apply, substitute
from sojourn.language.questions import Question
from sojourn.language.tree import ONE, Expr, Fact, Name, Number, Statistic
from sojourn.models.model import Efficiency, Model, Tile
from sojourn.paths.walker import Walker
from sojourn.settings import Float, Int, to_int
from sojourn.statistics.evidence import Evidence
from sojourn.statistics.moments import Moments
from sojourn.statistics.quantiles import Quantile
from sojourn.statistics.series import Series
from sojourn.streams.sfc64 import BLOCK, Streams, stream_key

MAX_KEPT = 20_000_000
_ACCEPTANCE: dict[Expr, Expr] = {Fact("acceptance"): Statistic("P", (Name("accepted"),))}


def _to_burn_in(value: object) -> int | str | None:
    if value is None or value == "auto":
        return None if value is None else "auto"
    try:
        if (steps := to_int(value)) >= 0:
            return steps
    except InputError:
        pass
    raise InputError("give a whole number of steps from 0 up, or auto")


class MCMC(Estimator):
    """Each of `chains` discards `burn_in` steps, by default a tenth of the `draws` it keeps.

    In continuous time a step is `spacing` long; by default about the mean time between jumps.
    """

    kind: ClassVar[str] = "mcmc"

    chains: Annotated[Int, Field(ge=1, le=BLOCK)] = 4
    draws: Annotated[Int, Field(ge=1)] = 10_000
    burn_in: Annotated[int | Literal["auto"] | None, PlainValidator(_to_burn_in)] = None
    spacing: Annotated[Float, Field(gt=0)] | None = None

    def model_post_init(self, _: object) -> None:
        if self.chains * self.draws > MAX_KEPT:
            raise InputError(
                f"estimator.draws={self.draws}: all chains together keep at most {MAX_KEPT:,}"
            )

    def check(self, model: Model, question: Question) -> None:
        if Fact("acceptance") in question.facts and not model.proposes:
            raise Unsupported("acceptance belongs to a target's sampler")
        question = replace(question, expr=substitute(question.expr, _ACCEPTANCE))
        if question.facts:
            raise Unsupported(f"{question.facts[0].name} is not a statistic of the draws")
        if not question.long_run:
            raise Unsupported("mcmc answers only long-run questions, in a bare X")
        check_smooth(question)
        if (count := model.ends()) > 1:
            raise Unsupported(
                f"the chain may end in any of {count} closed classes, and one run sees only one"
            )

    def run(self, job: Job, questions: Sequence[Question]) -> Iterator[Answer | Unsupported]:
        spacing = (
            1.0
            if job.model.signature.clock == "discrete"
            else self.spacing or _mean_stay(job.model)
        )
        burn_in = self._burn_in(job.model, questions, spacing)
        chains = _Chains(job, self._sample(job, burn_in, spacing), self, burn_in, spacing)
        return (attempt(chains.answer, question) for question in questions)

    def _burn_in(self, model: Model, questions: Sequence[Question], spacing: float) -> int:
        """`auto` is the least burn-in that leaves every mean a bias within a tenth of its error."""
        if isinstance(self.burn_in, int):
            return self.burn_in
        means = [x for q in questions for each in q.statistics for x in inputs(each)[1:]]

        def worth(steps: int) -> list[Efficiency]:
            found = (model.efficiency(f, self.chains, steps, self.draws, spacing) for f in means)
            return [each for each in found if each]

        def enough(steps: int) -> bool:
            return all(abs(each.bias) <= 0.1 * each.se for each in worth(steps))

        if self.burn_in == "auto" and worth(0):
            for limit in (4**k for k in range(13)):
                if enough(limit):
                    return bisect_left(range(limit), True, key=enough)
        return self.draws // 10

    def _sample(self, job: Job, burn_in: int, spacing: float) -> Tile:
        """The state at steps burn_in + 1 to burn_in + draws, with a row per chain."""
        streams = Streams.block(job.key, size=self.chains)
        walker = Walker(job.model, streams, job.model.begin_chains(streams))
        times = spacing * (burn_in + np.arange(1.0, self.draws + 1))
        kept: Tile = {}
        filled = np.zeros(self.chains, int)
        while len(ids := walker.ids):
            view = walker.advance()
            job.report(float(min(view.now.min() / times[-1], 1.0)))
            whole = {key: rows for key, rows in view.tile.items() if rows.ndim == 2}
            columns = {key: np.broadcast_to(rows, view.shape) for key, rows in whole.items()}
            for key, rows in columns.items():
                if key not in kept and key != "t":
                    kept[key] = np.empty((self.chains, self.draws), rows.dtype)
            for column, chain in enumerate(ids):
                due = slice(filled[chain], np.searchsorted(times, view.now[column], side="right"))
                row = np.searchsorted(columns["t"][:, column], times[due], side="right") - 1
                for key, values in kept.items():
                    values[chain, due] = columns[key][row, column]
                filled[chain] = due.stop
            walker.keep(np.flatnonzero(filled[ids] < self.draws))
        return kept | {"t": times[None]}


def _mean_stay(model: Model) -> float:
    """From a pilot that is the same for every seed, to two digits."""
    streams = Streams.block(stream_key("spacing"), size=16)
    walker = Walker(model, streams, model.begin_chains(streams))
    while walker.steps < 8192:
        view = walker.advance()
    with np.errstate(invalid="ignore"):
        stay = np.diff(view.t, axis=0).mean()
    return float(f"{stay:.2g}") if 0 < stay < math.inf else 1.0


@dataclass(frozen=True)
class _Chains:
    job: Job
    kept: Tile
    settings: MCMC
    burn_in: int
    spacing: float

    def read(self, f: Expr) -> Array:
        shape = self.settings.chains, self.settings.draws
        values = np.full(shape, self.job.model.read(f, self.kept), float)
        if not np.isfinite(values).all():
            raise Unsupported(UNDEFINED_DRAWS)
        return values

    def series(self, question: Question) -> Series:
        statistic, probability = question.statistics[0], question.kind == "P"
        if question.kind in ("P", "E") and statistic.given == ONE:
            f, settings = statistic.args[0], self.settings
            series = Series.of(self.read(f), probability)
            exact = self.job.model.efficiency(
                f, settings.chains, self.burn_in, settings.draws, self.spacing
            )
            if exact:
                series = replace(
                    series, ess_exact=exact.ess, se_exact=exact.se, bias_exact=exact.bias
                )
        else:
            smooth = Smooth(question)
            features = smooth.features({x: self.read(x) for x in smooth.inputs})
            moments = Moments.of(np.array([feature.ravel() for feature in features]))
            value, gradient = smooth.linearise(moments)
            parts = zip(gradient, features, moments.mean, strict=True)
            series = Series.of(
                sum((g * (x - mean) for g, x, mean in parts), np.array(value)), probability
            )
            unmet = int((features[0] == 0).sum()) if question.kind else 0
            series = replace(series, draws=replace(series.draws, signed=smooth.signed), unmet=unmet)
        accepted = self.kept.get("accepted")
        return series if accepted is None else replace(series, acceptance=float(accepted.mean()))

    def answer(self, question: Question) -> Answer:
        if question.kind not in ("law", "quantile"):
            return {
                None: self.series(replace(question, expr=substitute(question.expr, _ACCEPTANCE)))
            }
        (statistic,) = question.statistics
        v, given = statistic.args[0], statistic.given
        bins = self.job.bins(question).including(
            self.read(inputs(statistic)[1])[self.read(given) > 0]
        )
        if not 0 < len(bins) <= MAX_ROWS:
            raise Unsupported(f"mcmc gives a law only over 1 to {MAX_ROWS:,} values")

        def chance(low: float, high: float) -> Evidence:
            event = apply("and", apply(">=", v, low), apply("<=", v, high))
            return self.series(replace(question, expr=Statistic("P", (event,), given)))

        if isinstance(level := statistic.args[-1], Number) and question.kind == "quantile":
            below = [chance(-math.inf, high) for high in bins.spans[:, 1]]
            return {
                None: Quantile.stepwise(
                    level.value, bins.spans[:, 1], below, below[0].summary().n or 0
                )
            }
        labels = bins.labels(v, self.job.model.signature)
        return {
            label: chance(low, high) for label, (low, high) in zip(labels, bins.spans, strict=True)
        }
