"""Verdicts: every answer held against the user's formula and the analytic value."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from operator import add

from sojourn.errors import Unsupported
from sojourn.estimators.estimator import Answer
from sojourn.experiments.cells import Cell, tolerance
from sojourn.experiments.results import Row, as_text
from sojourn.language.questions import Question
from sojourn.statistics.counts import Count
from sojourn.statistics.evidence import Evidence, Truth, Value
from sojourn.statistics.means import Mean
from sojourn.statistics.verdicts import Standard, Verdict, joint_test, verdict

SEVERITY = ("error", "fail", "inconclusive", "pass", "unchecked", "unsupported")


@dataclass(frozen=True)
class Judgement:
    """The `rows` with their verdicts; the same `pooled` over seeds; the number of statistical
    `tests`; and for each pass, the relative bias that would have been caught."""

    rows: list[Row]
    pooled: list[Row]
    tests: int
    detectable: list[float]

    def count(self, word: str) -> int:
        return sum(row["verdict"] == word for row in self.rows)

    def status(self, strict: bool = False) -> int:
        """The exit status of `check`."""
        if any(row["verdict"] in ("fail", "error") for row in [*self.rows, *self.pooled]):
            return 1
        return 3 if not self.count("pass") or (strict and self.count("inconclusive")) else 0


class _Trial:
    """One question of one cell, with what its answers should be."""

    def __init__(
        self, cell: Cell, name: str, question: Question, seeds: Mapping[object, list[Row]]
    ) -> None:
        self.cell, self.name, self.question, self.seeds = cell, name, question, seeds
        self.answers: dict[object, Answer] = {
            seed: {row.get("value"): Evidence.from_json(row["evidence"]) for row in rows}
            for seed, rows in seeds.items()
            if rows[0].get("evidence")
        }
        exact = cell.study.exact(question) if self.answers else {}
        self.exact = (
            {}
            if isinstance(exact, Unsupported)
            else {k: v for k, v in exact.items() if isinstance(v, Value)}
        )
        values = dict.fromkeys(value for answer in self.answers.values() for value in answer)
        expected = {value: cell.expected(name, question, value) for value in values}
        self.expect = {value: truth for value, truth in expected.items() if truth}

    @property
    def tests(self) -> int:
        simulated = self.cell.estimator.random and bool(self.exact or self.expect)
        return (len(self.answers) + (len(self.answers) > 1)) * simulated

    def _exact(self, value: str | None) -> Value | None:
        # A value that an exact law does not list is impossible.
        return self.exact.get(value, Value(0.0) if self.exact and value is not None else None)

    def _truth(self, value: str | None) -> Truth | None:
        """Where `expect` and `exact` agree, the latter is the sharper statement of the same."""
        exact, expect = self._exact(value), self.expect.get(value)
        if exact is None or not self.cell.estimator.random:
            return expect
        independent = any(isinstance(each.get(value), Mean) for each in self.answers.values())
        sd = self.cell.study.sd(self.question) if independent else None
        return Truth(exact.value, tolerance(exact.value) + exact.error, sd)

    def _conflict(self) -> Verdict | None:
        """If the user's formula and the analytic value disagree, no estimate can pass."""
        for value, expect in self.expect.items():
            if math.isnan(expect.value):
                return Verdict("fail", "expect is undefined, as 0/0 is")
            if (exact := self._exact(value)) and exact.test(expect, 0).rejected:
                given = f"{expect.value:.10g}" + ("" if value is None else f" at {value}")
                return Verdict(
                    "fail", f"expect gives {given}, but it is exactly {exact.value:.10g}"
                )
        return None

    def judge(self, answer: Answer, level: float, resolution: float) -> Verdict:
        if conflict := self._conflict():
            return conflict
        rows = [
            (evidence, truth) for value, evidence in answer.items() if (truth := self._truth(value))
        ]
        if not rows:
            return Verdict("unchecked")
        if not self.exact and isinstance(seen := rows[0][0], Count) and self.question.kind == "law":
            unseen = max(1 - math.fsum(truth.value for _, truth in rows), 0.0)
            rows.append((replace(seen, hits=0), Truth(unseen, 1e-9)))
        found = verdict(
            joint_test(rows, level) if len(rows) > 1 else rows[0][0].test(rows[0][1], level),
            resolution,
        )
        against = "the exact value" if self.exact and self.cell.estimator.random else "expect"
        return (
            found._replace(note=f"it differs from {against} by more than its error allows")
            if found.word == "fail"
            else found
        )

    def _row(self, row: Row, evidence: Evidence, found: Verdict) -> Row:
        value = row.get("value")
        exact, expect = self._exact(value), self.expect.get(value)
        note = "; ".join(dict.fromkeys(filter(None, [found.note, evidence.summary().note])))
        return row | {
            "exact": exact and exact.value,
            "expect": expect and expect.value,
            "verdict": found.word,
            "note": note,
        }

    def _altered(self, rows: list[Row], answer: Answer) -> Verdict | None:
        """A stored number must follow from its stored sums, and an exact one must still be so."""
        for row, (value, evidence) in zip(rows, answer.items(), strict=False):
            stored, implied = row.get("estimate"), evidence.summary().estimate
            follows = stored == implied
            if stored is not None and implied is not None:
                follows = Truth(implied, 1e-12 * abs(implied)).agrees(stored)
            if len(rows) > len(answer) or not follows:
                return Verdict("fail", "the stored estimate does not follow from its stored draws")
            exact = self._exact(value)
            if (
                isinstance(evidence, Value)
                and exact
                and exact.test(Truth(evidence.value, tolerance(evidence.value)), 0).rejected
            ):
                return Verdict("fail", f"the stored value is not the exact one, {exact.value:.10g}")
        return None

    def run(self, level: float, resolution: float) -> tuple[list[Row], list[Row], float | None]:
        """The judged rows; the pooled ones; and the bias that the pooled test could detect."""
        judged, verdicts = [], []
        for seed, rows in self.seeds.items():
            if (answer := self.answers.get(seed)) is None:
                judged += rows
                verdicts.append(Verdict(rows[0]["verdict"], rows[0]["note"]))
                continue
            verdicts.append(self._altered(rows, answer) or self.judge(answer, level, resolution))
            judged += [self._row(row, answer[row.get("value")], verdicts[-1]) for row in rows]
        if len(self.answers) < 2 or len(self.answers) < len(self.seeds):
            seed, worst = min(zip(self.seeds, verdicts, strict=True), key=lambda x: _urgency(x[1]))
            return judged, [row for row in judged if row["seed"] == seed], worst.detectable
        pooled = _pool(list(self.answers.values()))
        found = self.judge(pooled, level, resolution)
        if found.word == "fail" and not any(each.word == "fail" for each in verdicts):
            found = found._replace(note=f"pooled over seeds, {found.note}")
        # A pool is held to a finer standard than its seeds, and must not cast doubt on them all.
        lenient = found.word == "inconclusive" and all(each.word == "pass" for each in verdicts)
        if found.word != "fail":
            found = next((v for v in verdicts if lenient or v.word == "fail"), found)
        rows = [
            self._row(judged[0] | {"value": v, "seed": None} | asdict(e.summary()), e, found)
            for v, e in pooled.items()
        ]
        return judged, [row | {"note": ""} for row in rows] if lenient else rows, found.detectable


def _urgency(found: Verdict) -> float:
    """A seed that has no answer must not hide behind one that has."""
    return 1.5 if found.word == "unsupported" else SEVERITY.index(found.word)


def _pool(answers: Sequence[Answer]) -> Answer:
    """Merge the sums of all seeds. An average of z-scores would be biased by skewness."""
    pooled = {}
    for value in dict.fromkeys(value for answer in answers for value in answer):
        parts = []
        for answer in answers:
            other = next(iter(answer.values()))
            if value in answer:
                parts.append(answer[value])
            elif isinstance(other, Count):  # This seed never drew the value.
                parts.append(
                    Count(0, other.n, max(getattr(each, "censored", 0) for each in answer.values()))
                )
        if len(parts) == len(answers) and len({type(part) for part in parts}) == 1:
            pooled[value] = reduce(add, parts)
    # Answers of different forms, as when only some seeds were cut off, are shown by the poorest.
    return pooled or min(
        answers, key=lambda answer: next(iter(answer.values())).summary().estimate is not None
    )


def judge(rows: Sequence[Row], cells: Mapping[str, Cell], standard: Standard) -> Judgement:
    """Each of the m tests is made at level alpha / m, which holds under any dependence."""
    groups: dict[tuple[str, str, str | None], dict[object, list[Row]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row in rows:
        groups[row["cell"], row["name"], as_text(row.get("at"))][row["seed"]].append(row)
    trials = [
        _Trial(cell, name, question, groups[key])
        for identity, cell in cells.items()
        for name, question in cell.questions
        if (key := (identity, name, as_text(question.at))) in groups
    ]
    tests = sum(trial.tests for trial in trials)
    results = [trial.run(standard.alpha / max(tests, 1), standard.resolution) for trial in trials]
    judged = [row for rows, _, _ in results for row in rows]
    pooled = [row for _, rows, _ in results for row in rows]
    return Judgement(judged, pooled, tests, [bias for *_, bias in results if bias])
