"""Monte Carlo: independent draws, in blocks whose streams depend only on the key."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from sojourn.errors import Unsupported
from sojourn.estimators.estimator import Answer, Curve, Estimator, Job, attempt, part_of
from sojourn.estimators.readings import COST
from sojourn.estimators.regeneration import regenerate
from sojourn.estimators.smooth import check_smooth
from sojourn.estimators.tallies import MAX_KEPT, tally_for
from sojourn.language.operators import lookup, substitute
from sojourn.language.questions import Question
from sojourn.language.tree import At, Expr, Hit, X, unknowns
from sojourn.models.model import Model
from sojourn.paths.simulation import Draws, check_watchable, simulate
from sojourn.settings import Int
from sojourn.streams.sfc64 import BLOCK, Streams

Source = Callable[[Sequence[Expr], Streams], Mapping[Expr, Draws]]


class MonteCarlo(Estimator):
    """`paths` independent draws, each of at most `max_steps` steps.

    A long-run question draws from a target directly, or from a chain's regeneration cycles.
    """

    kind: ClassVar[str] = "monte_carlo"

    paths: Annotated[Int, Field(ge=1, le=10**12)] = 100_000
    max_steps: Annotated[Int, Field(ge=1)] = 1_000_000

    def check(self, model: Model, question: Question) -> None:
        if question.facts:
            raise Unsupported(f"{question.facts[0].name} is not a statistic of independent draws")
        if question.kind == "quantile" and self.paths > MAX_KEPT:
            raise Unsupported(
                f"a quantile keeps its draws, so it allows at most {MAX_KEPT:,} paths"
            )
        check_smooth(question)
        if not question.long_run:
            check_watchable(model, question)
        elif model.direct_sampler() is None:
            model.recurrence()

    def run(self, job: Job, questions: Sequence[Question]) -> Iterator[Answer | Unsupported]:
        long_run = [question for question in questions if question.long_run]
        others = [question for question in questions if not question.long_run]
        answers: dict[Question, Answer | Unsupported] = {}
        parts = [
            (part, how)
            for part, how in ((others, self._on_paths), (long_run, self._long_run))
            if part
        ]
        for k, (part, how) in enumerate(parts):
            share = replace(job, report=part_of(job.report, k, len(parts)))
            answers.update(zip(part, how(share, part), strict=True))
        return (answers[question] for question in questions)

    def _blocks(self, job: Job) -> Iterator[Streams]:
        for index, first in enumerate(range(0, self.paths, BLOCK)):
            job.report(first / self.paths)
            yield Streams.block(job.key, index, min(BLOCK, self.paths - first))

    def _on_paths(self, job: Job, questions: Sequence[Question]) -> list[Answer | Unsupported]:
        return self._tally(
            job,
            questions,
            lambda exprs, streams: simulate(job.model, exprs, streams, self.max_steps),
        )

    def _long_run(self, job: Job, questions: Sequence[Question]) -> list[Answer | Unsupported]:
        model = job.model
        if sample := model.direct_sampler():

            def direct(exprs: Sequence[Expr], streams: Streams) -> dict[Expr, Draws]:
                state, n = sample(streams), len(streams)
                values = {expr: np.full(n, model.read(expr, state), float) for expr in exprs}
                values[COST] = state.get("evaluations", np.ones(n))
                return {expr: Draws(x, x, np.zeros(n, bool)) for expr, x in values.items()}

            return self._tally(job, questions, direct)
        recurrence = model.recurrence()
        if not recurrence.absorbing.all():
            return regenerate(job, questions, recurrence, lambda: self._blocks(job), self.max_steps)
        end = Hit(lookup(X, dict.fromkeys(recurrence.anchors, 1.0)))

        def absorbed(exprs: Sequence[Expr], streams: Streams) -> dict[Expr, Draws]:
            finals = {
                x: substitute(x, {name: At(name, end) for name in unknowns(x)}) for x in exprs
            }
            draws = simulate(model, list(finals.values()), streams, self.max_steps)
            return {expr: draws[final] for expr, final in finals.items()}

        return self._tally(job, questions, absorbed)

    def _tally(
        self, job: Job, questions: Sequence[Question], source: Source
    ) -> list[Answer | Unsupported]:
        tallies = [tally_for(job, question) for question in questions]
        refusals, going = {}, list(tallies)
        curves, paths, cost = {tally: Curve() for tally in tallies}, 0, 0.0
        for index, streams in enumerate(self._blocks(job)):
            size, wanted = len(streams), dict.fromkeys(x for tally in going for x in tally.inputs)
            try:
                block = source(list(wanted), streams)
            except Unsupported as reason:
                return [reason] * len(questions)
            paths, cost = paths + size, cost + (block[COST].low.sum() if COST in block else size)
            for tally in list(going):
                try:
                    tally.add(block)
                    curves[tally].note(paths, cost, tally.answer)
                    # More paths cannot rescue an answer of which so much is cut off.
                    if index == 0 and tally.censored(block).mean() > 0.01:
                        going.remove(tally)
                except Unsupported as reason:
                    refusals[tally] = reason
                    going.remove(tally)
            if not going:
                break
        return [refusals.get(t) or attempt(curves[t].traced, t.answer) for t in tallies]
