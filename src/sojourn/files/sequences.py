"""Observed paths from a file: states along each line, or down a column."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import InputError
from sojourn.files.grid import Row, as_numbers, is_number, read_rows

_HEADINGS = {
    "state": re.compile(r"states?|status"),
    "path": re.compile(r"id|path|subject|individual|patient|run"),
    "time": re.compile(r"time|t|step|day|year"),
}


class Observed(NamedTuple):
    states: list[str]
    times: Array | None = None


def read_sequences(path: Path) -> list[Observed]:
    rows = read_rows(path)
    for k, (_, header) in enumerate(rows[:5]):  # Any lines above the heading are a title.
        columns = {
            role: column
            for column, cell in reversed(list(enumerate(header)))
            for role, heading in _HEADINGS.items()
            if heading.fullmatch(cell.lower())
        }
        on_top = all(row.filled == 1 or len(header) == 1 for row in rows[:k])
        word = header[columns["state"]] if "state" in columns else None
        if word and on_top and not any(word in cells for _, cells in rows[k + 1 :]):
            return _by_column(rows[k + 1 :], columns)
    lines = [_filled(row) for row in rows]
    first, later = set(lines[0]), {cell for cells in lines[1:] for cell in cells}
    down = max(map(len, lines)) == 1
    if down and not any(map(is_number, first)) and later and all(map(is_number, later)):
        lines = lines[1:]
    elif later and not first <= later:
        raise InputError(
            f"line {rows[0].line} could be a heading, as {min(first - later)} never comes again; "
            "put the states in a column headed `state`, with `id` for several paths"
        )
    return [Observed([cell for (cell,) in lines])] if down else list(map(Observed, lines))


def _filled(row: Row) -> list[str]:
    places = [k for k, cell in enumerate(row.cells) if cell]
    if places[-1] - places[0] >= len(places):
        raise InputError(f"line {row.line} has a gap; start a new line after a missing state")
    return [row.cells[k] for k in places]


def _by_column(rows: list[Row], columns: dict[str, int]) -> list[Observed]:
    for line, cells in rows:
        for role, k in columns.items():
            if not "".join(cells[k : k + 1]):
                raise InputError(f"line {line} has no {role}; give what follows a gap a new `id`")
    paths = defaultdict(list)
    for k, (_, cells) in enumerate(rows):
        paths[cells[columns["path"]] if "path" in columns else ""].append(k)
    states = [cells[columns["state"]] for _, cells in rows]
    times = as_numbers([cells[columns["time"]] for _, cells in rows]) if "time" in columns else []
    if not isinstance(times, np.ndarray):
        return [Observed([states[k] for k in members]) for members in paths.values()]
    ordered = (np.array(each)[np.argsort(times[each], kind="stable")] for each in paths.values())
    return [Observed([states[k] for k in members], times[members]) for members in ordered]
