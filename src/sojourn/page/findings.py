"""What the page says in words and tables."""

from collections import defaultdict
from typing import Any, NamedTuple

import pyarrow.compute as pc

from sojourn.errors import brief
from sojourn.experiments.judging import SEVERITY, Judgement
from sojourn.experiments.results import Table, label_columns
from sojourn.experiments.rows import Row
from sojourn.figures.answers import Answers
from sojourn.reports.columns import Notes
from sojourn.reports.table import NUMBERS, Block, convergence_under

MAX_PLACES = 3
_TROUBLES = ("error", "fail", "inconclusive", "unsupported")


def headline(judgement: Judgement, unfinished: bool) -> tuple[str, str]:
    """The verdict on the whole run, as `check` gives it, and a sentence."""
    counts = judgement.counts
    if judgement.status() == 1:
        disagrees = counts["fail"] or judgement.fails_pooled
        return "fail", "Check failed: " + (
            "some answers differ from their true values."
            if disagrees
            else "some cells raised errors."
        )
    if unfinished or not counts["pass"]:
        doubt = "the run is unfinished" if unfinished else "no row passed"
        return "inconclusive", f"Check undecided: {doubt}."
    if counts["inconclusive"]:
        return "inconclusive", "Check passed, but some rows are inconclusive."
    return "pass", "Check passed."


class Trouble(NamedTuple):
    """The rows of one question that have one verdict for one reason."""

    verdict: str
    name: str
    why: str
    rows: int
    where: str


def troubles(judgement: Judgement, answers: Answers) -> list[Trouble]:
    """The gravest first."""
    keys = ["cell", "name", "question", "at", "verdict", "note", *label_columns(judgement.table)]
    rows = judgement.table.select(keys).filter(pc.field("verdict").isin(_TROUBLES)).to_pylist()
    alone = {(row["cell"], row["name"], row["at"]) for row in rows if row["verdict"] == "fail"}
    pooled = judgement.pooled.select(keys).filter(pc.field("verdict") == "fail").to_pylist()
    rows += [row for row in pooled if (row["cell"], row["name"], row["at"]) not in alone]
    alike: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in rows:
        alike[row["verdict"], row["name"], row["note"] or ""].append(row)
    varied, found = [key for key in answers.varied if key != "question"], []
    for (verdict, name, why), some in alike.items():
        places = [*{(row["cell"], row["at"]): row for row in some}.values()]
        named = (answers.setting(row, varied) for row in places[:MAX_PLACES])
        rest = [f"and {len(places) - MAX_PLACES:,} more"] * (len(places) > MAX_PLACES)
        where = "; ".join(filter(None, [*named, *rest]))
        found.append(Trouble(verdict, brief(name), brief(why, 400), len(some), brief(where, 400)))
    return sorted(found, key=lambda each: (SEVERITY.index(each.verdict), -each.rows))


def listing(table: Table) -> dict[str, Any]:
    """The answers to one question, as the terminal shows them."""
    block = Block(table, notes := Notes(), width=0)
    ((size, rows, shown),) = block.questions
    lines = [
        {title: cells[title] for title in block.widths}
        | {"convergence": convergence_under(rows, shown, k)}
        for k, (_, cells) in enumerate(shown)
    ]
    return {
        "titles": [title for title in lines[0] if any(line[title] for line in lines)],
        "numbers": NUMBERS,
        "lines": lines,
        "size": size,
        "notes": [brief(note, 600) for note in notes],
    }
