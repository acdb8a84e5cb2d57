"""The rows of results.parquet."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from sojourn.estimators.estimator import Answer, Point, Traced
from sojourn.experiments.plans import Entry
from sojourn.language.questions import Question
from sojourn.language.scope import plain

Row = dict[str, Any]

_TEXT, _REAL, _COUNT = pa.string(), pa.float64(), pa.int64()
# `at` and the columns of the sweep, which go between these two, are typed by their values.
_KEYS = {"cell": _TEXT, "seed": _COUNT} | dict.fromkeys(["name", "question", "value"], _TEXT)
_OPTIONS = dict.fromkeys(["model", "estimator", "sampler"], _TEXT)
_ANSWERS = (
    dict.fromkeys(["estimate", "stderr", "low", "high"], _REAL)
    | {
        "n": _COUNT,
        "censored": _COUNT,
        "exact": _REAL,
        "expect": _REAL,
        "verdict": _TEXT,
        "note": _TEXT,
    }
    | dict.fromkeys(["rhat", "ess", "ess_bulk", "ess_tail", "ess_exact", "bias_exact"], _REAL)
    | dict.fromkeys(["acceptance", "autocorrelation", "evaluations", "seconds"], _REAL)
    | {
        "curve": pa.list_(pa.struct(dict.fromkeys(Point._fields, _REAL) | {"n": _COUNT})),
        "trace": pa.list_(pa.list_(pa.float32())),
        "autocorrelations": pa.list_(pa.float32()),
    }
    | {"config": _TEXT, "evidence": _TEXT}
)


def as_text(value: object) -> str | None:
    """A value of any column, in one spelling whichever type the column has."""
    if value is None or isinstance(value, bool):
        return None if value is None else str(value).lower()
    return plain(value) if isinstance(value, int | float) else str(value)


def sweep_columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row if "." in key))


def rows_of(
    name: str, question: Question, answer: Answer | Exception, verdict: str
) -> Iterator[Row]:
    """The rows of one answer; or one row, with this `verdict`, that says why there is none."""
    row: Row = {"name": name, "question": question.text, "at": question.at}
    if isinstance(answer, Exception):
        yield row | {"verdict": verdict, "note": str(answer)}
        return
    row |= answer.history if isinstance(answer, Traced) else {}
    for value, evidence in answer.items():
        yield (
            row
            | {"value": value, "verdict": "unchecked", "evidence": evidence.to_json()}
            | asdict(evidence.summary())
        )


def labelled(rows: Sequence[Row], entry: Entry, seed: int | None) -> list[Row]:
    """`rows` with the columns that say which cell they belong to, in place of any they had."""
    config = json.dumps(entry.cell.config, ensure_ascii=False)
    cell = {"cell": entry.cell.id, "seed": seed, "config": config} | entry.labels
    # A run that is repeated from its own folder keeps the names that its files had at first.
    copies = [key for key, value in cell.items() if str(value).startswith("inputs/") and "." in key]
    cell |= {key: rows[0][key] for key in copies if rows and rows[0].get(key)}
    return [{key: value for key, value in row.items() if "." not in key} | cell for row in rows]


def typed(values: list[Any]) -> Any:
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, bool) for value in present):
        return pa.array(values, pa.bool_())
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in present):
        return pa.array(map(as_text, values), _TEXT)
    if all(abs(value) < 2**53 and value % 1 == 0 for value in present):
        return pa.array([None if value is None else int(value) for value in values], _COUNT)
    return pa.array([None if value is None else float(value) for value in values], _REAL)


def to_table(rows: Sequence[Row]) -> Any:
    columns = _KEYS | {"at": None} | _OPTIONS | dict.fromkeys(sweep_columns(rows)) | _ANSWERS
    arrays = {}
    for key, kind in columns.items():
        values = [row.get(key) for row in rows]
        if key == "note":
            values = [note or None for note in values]
        arrays[key] = typed(values) if kind is None else pa.array(values, kind)
    return pa.table(arrays)
