"""Running a stored run again, and saying whether every number is the same."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from sojourn.errors import InputError, suggest
from sojourn.estimators.estimator import Report
from sojourn.experiments.archive import Archive
from sojourn.experiments.manifest import Sitting
from sojourn.experiments.options import Options
from sojourn.experiments.overrides import parse_override
from sojourn.experiments.placement import chosen_executor
from sojourn.experiments.plans import Entry, Plan
from sojourn.experiments.results import Table, by_cell, label_columns, replicates
from sojourn.experiments.rows import Row, as_text
from sojourn.experiments.runner import Runner
from sojourn.plugins import fingerprint, is_from_file

TOLERANCE = 1e-12
_TO_THE_BIT = ("estimate", "stderr", "n", "censored")
_COMPARED = (*_TO_THE_BIT, "low", "high", "exact", "rhat", "ess", "acceptance")
_KEY = ("seed", "name", "at", "value")


class Difference(NamedTuple):
    """A `column` of the `row`, as it was `stored` and as it is `now`."""

    row: Row
    column: str
    stored: Any
    now: Any


@dataclass
class Reproduction:
    """It is true if no number differs. `changes` says how the environment does.

    Library functions round differently from machine to machine. So only where the environment has
    changed, a simulated number may be `rounded`: the same to 1e-12, but not to the bit.
    """

    changes: list[str]
    simulated: int = 0
    computed: int = 0
    rounded: int = 0
    failed: int = 0  # Replicates that were stored as errors, and so are not compared.
    differences: list[Difference] = field(default_factory=list)

    def __bool__(self) -> bool:
        return not self.differences

    def compare(self, stored: Row | None, now: Row | None) -> None:
        if stored is None or now is None or now["verdict"] == "error":
            before, after = (row and (row["note"] or "an answer") for row in (stored, now))
            self.differences.append(Difference(stored or now or {}, "row", before, after))
            return
        simulated = stored["n"] is not None
        self.simulated, self.computed = self.simulated + simulated, self.computed + (not simulated)
        unequal = [key for key in _COMPARED if repr(stored[key]) != repr(now[key])]
        strict = [key for key in unequal if simulated and key in _TO_THE_BIT]
        for key in unequal:
            # A value that cancels to nearly 0 has the error of its parts.
            slack = stored["exact_error"] if key == "exact" or not simulated else 0.0
            slack = TOLERANCE * (stored["stderr"] or 0.0) + (slack or 0.0)
            if (key in strict and not self.changes) or not _close(stored[key], now[key], slack):
                self.differences.append(Difference(stored, key, stored[key], now[key]))
                return
        self.rounded += bool(strict)


def _close(a: float | None, b: float | None, slack: float) -> bool:
    return a is not None and b is not None and math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=slack)


def _changes(archive: Archive) -> Iterator[str]:
    now = Sitting.now(()).environment
    for sitting in (archive.manifest, *archive.manifest.resumed):
        for key, then in sitting.environment.items():
            if then != now.get(key):
                yield f"{key} was {then}, and is {now.get(key, 'absent')}"
    for name, kind in archive.kinds().items():
        if fingerprint(kind) != archive.manifest.kinds[name]:
            yield f"the code of the {kind.group} {kind.kind} has changed"


def _chosen(table: Table, cell: str | None, seed: int | None) -> Table:
    cells = set(table["cell"].to_pylist())
    if cell is not None and len(found := {c for c in cells if c.startswith(cell)}) != 1:
        hint = "give more of its name" if found else suggest(cell, sorted(cells))
        raise InputError(f"--cell {cell}: {len(found)} cells begin so; {hint}")
    kept = [c.startswith(cell or "") and seed in (None, s) for c, s in replicates(table)]
    if not any(kept):
        raise InputError("the run holds no rows" + f" with the seed {seed}" * (seed is not None))
    return table.filter(pa.array(kept))


def _plan(archive: Archive, table: Table, overrides: Sequence[str]) -> tuple[Plan, int]:
    """With the number of replicates that it leaves out, as they were errors."""
    parsed = [parse_override(each) for each in overrides]
    for key in (each.key for each in parsed if each.key.partition(".")[0] != "executor"):
        raise InputError(f"{key}: reproduce takes only executor settings, as in executor.workers=2")
    plan, failed = Plan(archive.manifest.name, chosen_executor({}, parsed, Options())), 0
    plan.inputs = {
        name: archive.store.input(name)
        for name in archive.manifest.inputs.keys() - set(archive.manifest.plugins)
    }
    plan.inputs |= {file.name: file for file in archive.plugins}
    plan.plugins = [file.name for file in archive.plugins]
    plan.kinds = {kind for kind in archive.kinds().values() if not is_from_file(kind)}
    for k, rows in enumerate(by_cell(table, ["seed", "verdict", "config"])):
        archive.store.parse(rows[0]["config"])
        errors = {row["seed"] for row in rows if row["verdict"] == "error"}
        failed += len(errors)
        if seeds := dict.fromkeys(row["seed"] for row in rows if row["seed"] not in errors):
            plan.entries[rows[0]["cell"]] = Entry(rows[0]["config"], seeds, {}, k)
    if not plan.entries:
        raise InputError("the run holds only errors, so there is nothing to reproduce")
    return plan, failed


def reproduce_run(
    archive: Archive,
    overrides: Sequence[str] = (),
    cell: str | None = None,
    seed: int | None = None,
    report: Report = lambda share: None,
) -> Reproduction:
    table = _chosen(archive.table, cell, seed)
    plan, failed = _plan(archive, table, overrides)
    found = Reproduction(list(dict.fromkeys(_changes(archive))), failed=failed)
    again = Runner(plan, None, report, fail_fast=False).run()
    columns = [*_KEY, *_COMPARED, "exact_error", "verdict", "note"]
    stored = by_cell(table, [*columns, *label_columns(table)])
    kept = (rows for rows in stored if rows[0]["cell"] in plan.entries)
    for before, after in zip(kept, by_cell(again, columns), strict=True):
        old, new = (
            {tuple(as_text(row[k]) if k == "at" else row[k] for k in _KEY): row for row in rows}
            for rows in ([row for row in before if row["verdict"] != "error"], after)
        )
        for key in old | new:
            found.compare(old.get(key), new.get(key))
    return found
