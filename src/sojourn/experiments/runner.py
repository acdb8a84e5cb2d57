"""Running a plan."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sojourn.errors import InputError
from sojourn.estimators.estimator import Answer, Report, Sink, part_of
from sojourn.experiments.draws import draws_path, saving
from sojourn.experiments.judging import Judgement, judge
from sojourn.experiments.plans import Entry, Plan
from sojourn.experiments.results import Row, labelled, rows_of
from sojourn.experiments.store import Store
from sojourn.statistics.verdicts import Standard


def _run_one(entry: Entry, seed: int | None, report: Report, sink: Sink | None) -> list[Row]:
    cell, start = entry.cell, time.perf_counter()
    questions = [question for _, question in cell.questions]
    answers: Sequence[Answer | Exception]
    try:
        answers, lacking = (
            cell.study.answer(cell.estimator, questions, seed, report, sink),
            "unsupported",
        )
    except Exception as error:  # One cell's failure must not cost the others.
        reason = (
            error
            if isinstance(error, InputError)
            else Exception(f"{type(error).__name__}: {error}")
        )
        answers, lacking = [reason] * len(questions), "error"
    seconds = {"seconds": time.perf_counter() - start}
    pairs = zip(cell.questions, answers, strict=True)
    return [
        row | seconds
        for (name, question), answer in pairs
        for row in rows_of(name, question, answer, lacking)
    ]


def execute(
    plan: Plan,
    store: Store | None = None,
    command: Sequence[str] = (),
    report: Report = lambda share: None,
) -> Judgement:
    """Run what `store` does not hold yet. If nothing can be answered, nothing is written."""
    done: dict[tuple[str, int | None], list[Row]] = defaultdict(list)
    for row in store.finished(plan) if store else ():
        if row["verdict"] != "error":
            done[row["cell"], row["seed"]].append(row)
    tasks = [(entry, seed) for entry in plan.entries.values() for seed in entry.seeds]
    pending = [(entry, seed) for entry, seed in tasks if (entry.cell.id, seed) not in done]
    next_save = time.monotonic() + 2
    if not store and any(getattr(e.cell.estimator, "save_draws", False) for e, _ in tasks):
        raise InputError("estimator.save_draws=true: it needs a folder; give out=")

    def gathered() -> list[Row]:
        return [
            row
            for entry, seed in tasks
            for row in labelled(done.get((entry.cell.id, seed), []), entry, seed)
        ]

    @cache
    def begin() -> None:
        if store:
            store.begin(plan, command)

    def save(rows: list[Row]) -> None:
        if store and any(row["verdict"] != "unsupported" for row in rows):
            begin()
            store.save(rows)

    try:
        for k, (entry, seed) in enumerate(pending):
            report(k / len(pending))
            path = draws_path(store.folder if store else Path(), entry.cell.id, seed)
            with saving(path, begin) as sink:
                done[entry.cell.id, seed] = _run_one(
                    entry, seed, part_of(report, k, len(pending)), sink
                )
            if (now := time.monotonic()) > next_save:
                save(gathered())
                # Saving is kept to a twentieth of the time, however many rows there are.
                next_save = time.monotonic() + max(2, 20 * (time.monotonic() - now))
        rows = gathered()
        if all(row["verdict"] == "unsupported" for row in rows):
            helpful = max(rows, key=lambda row: "estimator=" in row["note"])
            raise InputError(
                "estimator={estimator} cannot answer {question}: {note}".format(**helpful)
            )
        judgement = judge(
            rows, {identity: entry.cell for identity, entry in plan.entries.items()}, Standard()
        )
    except BaseException:
        save(gathered())
        raise
    save(judgement.rows)
    return judgement
