"""What every estimator does: answer several questions about one model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from sojourn.errors import Unsupported
from sojourn.estimators.bins import Bins
from sojourn.language.questions import Question
from sojourn.models.model import Model
from sojourn.settings import Settings
from sojourn.statistics.evidence import Evidence, Summary
from sojourn.streams.sfc64 import digest

Answer = dict[str | None, Evidence]
"""The evidence for each value of a law, or else for the one key None."""


class Point(NamedTuple):
    """An answer as it stood after `n` draws, which cost so many `evaluations` of the target."""

    n: int
    evaluations: float
    estimate: float | None
    low: float | None
    high: float | None
    ess: float | None = None
    rhat: float | None = None


class Traced(Answer):
    """A simulated answer with its history: its `curve` at doubling lengths, the last being the
    whole run; and for MCMC a thinned `trace` of the first chains, and the `autocorrelations`."""

    def __init__(self, answer: Answer, curve: Sequence[Point], **series: object) -> None:
        super().__init__(answer)
        self.history = {
            "evaluations": curve[-1].evaluations,
            "curve": [p._asdict() for p in curve],
            **series,
        }


class Curve:
    """Follows an answer from independent draws, noting it whenever their number has doubled."""

    def __init__(self) -> None:
        self.points: list[Point] = []
        self.n, self.cost = 0, 0.0

    def _point(self, answer: Answer) -> Point:
        summary = answer[None].summary() if None in answer else Summary()
        return Point(self.n, float(self.cost), summary.estimate, summary.low, summary.high)

    def note(self, n: int, cost: float, answer: Callable[[], Answer]) -> None:
        self.n, self.cost = n, cost
        if n >= 2 * (self.points[-1].n if self.points else 0):
            found = attempt(answer)
            self.points.append(self._point({} if isinstance(found, Unsupported) else found))

    def traced(self, answer: Callable[[], Answer]) -> Answer:
        if None not in (final := answer()):
            return final
        return Traced(final, [*(p for p in self.points if p.n < self.n), self._point(final)])


Sink = Callable[[dict[str, Any]], None]
"""Takes some draws, as columns."""

UNDEFINED_DRAWS = (
    "it is undefined on some paths, as X(inf) and 0/0 are; "
    "exclude them with a condition such as | hit(...) < inf"
)


Report = Callable[[float], None]


def part_of(report: Report, part: int, parts: int) -> Report:
    """The report for one of several equal parts of the work."""
    return lambda share: report((part + share) / parts)


@dataclass(frozen=True)
class Job:
    """What an estimator is given besides the questions.

    `key` picks the random streams. `bins` gives the rows of a law, so that every estimator and
    seed lists the same ones. `report` is told what share of the work is done.
    """

    model: Model
    key: int
    bins: Callable[[Question], Bins]
    report: Report = lambda share: None
    sink: Sink | None = None


class Estimator(Settings):
    group: ClassVar[str] = "estimator"
    random: ClassVar[bool] = True
    runs_chains: ClassVar[bool] = False  # Whether it finds a long-run answer by the sampler.

    def check(self, model: Model, question: Question) -> None:
        """Raise `Unsupported` if it is plain beforehand that this estimator cannot answer."""

    def run(self, job: Job, questions: Sequence[Question]) -> Iterator[Answer | Unsupported]:
        """The answers to questions that have passed `check`, in order."""
        raise NotImplementedError

    def answer(self, job: Job, questions: Sequence[Question]) -> list[Answer | Unsupported]:
        """The answer to each question, or the reason why there is none."""
        answers: dict[Question, Answer | Unsupported] = {}
        groups: dict[str, tuple[Model, dict[Question, Question]]] = {}
        for question in questions:
            try:
                model, freed = job.model.conditioned(question)
                self.check(model, freed)
            except Unsupported as reason:
                answers[question] = reason
            else:
                name = "" if model is job.model else digest(model.identity())
                groups.setdefault(name, (model, {}))[1][question] = freed
        for k, (model, asked) in enumerate(groups.values()):
            bins = {freed: job.bins(question) for question, freed in asked.items()}
            part = Job(
                model, job.key, bins.__getitem__, part_of(job.report, k, len(groups)), job.sink
            )
            answers.update(zip(asked, self.run(part, list(asked.values())), strict=True))
        return [answers[question] for question in questions]


def attempt(compute: Callable[..., Answer], *args: object) -> Answer | Unsupported:
    try:
        return compute(*args)
    except Unsupported as reason:
        return reason
