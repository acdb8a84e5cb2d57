"""The commands, for use from Python."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sojourn.description import Description
from sojourn.experiments.comparison import MEASURES, compare_rows
from sojourn.experiments.judging import Judgement, judge
from sojourn.experiments.plans import make_plan
from sojourn.experiments.results import as_text, to_table, typed
from sojourn.experiments.runner import execute
from sojourn.experiments.store import Store
from sojourn.statistics.verdicts import Standard
from sojourn.streams.sfc64 import digest

if TYPE_CHECKING:
    import pandas as pd


def split_arguments(arguments: Sequence[Any]) -> tuple[Any, list[str]]:
    """The experiment, if the first argument is one, and the overrides."""
    first = arguments[0] if arguments else "="
    if (
        isinstance(first, str)
        and ("=" in first or first.startswith("~"))
        and not _is_yaml_file(first)
    ):
        return None, list(arguments)
    return first, list(arguments[1:])


def _is_yaml_file(text: str) -> bool:
    return text.endswith((".yaml", ".yml")) and len(text) < 255 and Path(text).is_file()


def _frame(table: Any) -> "pd.DataFrame":
    import pandas as pd
    import pyarrow as pa

    frame = table.to_pandas()
    # As floats, which is how pandas holds integers with gaps, large seeds would be rounded.
    frame["seed"] = table["seed"].to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


def run(
    *arguments: str | Path | Mapping[str, Any],
    ask: str | Sequence[str] = (),
    out: str | Path | None = None,
    config_dir: str | Path | None = None,
) -> "pd.DataFrame":
    """Run an experiment, and return a row per cell, seed and answer.

    The arguments are those of `sojourn run`: a file or a mapping, then `key=value` overrides.
    Nothing is written unless `out` is given.
    """
    experiment, overrides = split_arguments(arguments)
    questions = [ask] if isinstance(ask, str) else list(ask)
    plan = make_plan(experiment, overrides, questions, [config_dir] if config_dir else [])
    for notice in plan.notices:
        warnings.warn(notice, stacklevel=2)
    command = ["sojourn.run", *(str(each) for each in arguments if not isinstance(each, Mapping))]
    command += [word for question in questions for word in ("--ask", question)]
    return _frame(to_table(execute(plan, Store(out) if out else None, command).rows))


def descriptions(
    arguments: Sequence[str], config_dirs: Sequence[str]
) -> tuple[list[tuple[dict[str, Any], Description]], list[str]]:
    """Each model of an experiment, with the settings that tell it from the others; and notices."""
    plan = make_plan(*split_arguments(arguments), (), config_dirs, asking=False)
    entries = {digest(e.cell.study.identity): e for e in plan.entries.values()}.values()
    keys = dict.fromkeys(
        key for e in entries for key in e.labels if not key.startswith("estimator")
    )
    varied = [key for key in keys if len({e.labels.get(key) for e in entries}) > 1]
    found = [
        (
            {key: as_text(e.labels[key]) for key in varied if e.labels.get(key) is not None},
            Description(e.cell.settings["model"], e.cell.settings.get("sampler")),
        )
        for e in entries
    ]
    return found, list(plan.notices)


def load(folder: str | Path) -> "pd.DataFrame":
    """The results stored in `folder`."""
    return _frame(Store(folder).table())


def comparison(folder: str | Path) -> Any:
    """As a table, which is also written to the folder."""
    import pyarrow as pa

    store = Store(folder)
    rows = store.rows()
    compared = compare_rows(rows, store.cells(rows))
    columns = {}
    for key in dict.fromkeys(
        [*(k for row in compared for k in row if k not in MEASURES), *MEASURES]
    ):
        values = [row.get(key) for row in compared]
        columns[key] = (
            pa.array(values, pa.float64(), from_pandas=True) if key in MEASURES else typed(values)
        )
    store.write_table("comparison.parquet", table := pa.table(columns))
    return table


def compare(folder: str | Path) -> "pd.DataFrame":
    """The settings of a stored run, ranked: a row for each problem, setting and run length."""
    return comparison(folder).to_pandas()


def rejudge(folder: str | Path, standard: Standard) -> Judgement:
    store = Store(folder)
    rows = store.rows()
    return judge(rows, store.cells(rows), standard)


def check(
    folder: str | Path, alpha: float = Standard.alpha, resolution: float = Standard.resolution
) -> "pd.DataFrame":
    """Test the stored estimates against fresh analytic values: a row per cell and answer, pooled
    over seeds, whose `verdict` is `fail` if any seed or the pool fails."""
    pooled = _frame(to_table(rejudge(folder, Standard(alpha, resolution)).pooled))
    return pooled.drop(
        columns=["seed", "seconds", "evidence", "evaluations", "curve", "trace", "autocorrelations"]
    )
