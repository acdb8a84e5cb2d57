"""Draws made by any sampler: CmdStan's CSV, a plain table, or Parquet."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import InputError, blame
from sojourn.files.grid import is_number, read_bytes, read_text
from sojourn.files.tables import read_columns

_CHAIN = re.compile(r"\.?chain(_?id|__)?", re.IGNORECASE)
_DRAW = re.compile(r"\.?(draw|iter|iteration|step|sample)(__)?", re.IGNORECASE)


def read_draws(paths: Sequence[Path]) -> dict[str, Array]:
    """Each numeric column, with a row for each chain. A file with no column `chain` is one."""
    chains = []
    for path in paths:
        with blame(str(path)):
            chains += _chains(_columns(path))
            if odd := sorted(chains[-1].keys() ^ chains[0].keys()):
                raise InputError(f"only some of the files have the column {odd[0]}")
    if len(lengths := {len(next(iter(chain.values()))) for chain in chains}) > 1:
        raise InputError(
            f"the chains have {min(lengths):,} to {max(lengths):,} draws; cut them to one length"
        )
    return {name: np.array([chain[name] for chain in chains], float) for name in chains[0]}


def _columns(path: Path) -> dict[str, Array]:
    import pandas as pd

    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            frame = pd.read_parquet(io.BytesIO(read_bytes(path)))
            frame = frame.reset_index() if any(frame.index.names) else frame
        elif path.suffix.lower() != ".xlsx" and re.match(r"(#.*\n)*lp__,", text := read_text(path)):
            frame = _after_warmup(pd.read_csv(io.StringIO(text), comment="#"), text)
        else:
            return {name: _numbers(name, cells) for name, cells in read_columns(path).items()}
    except (ValueError, OSError) as error:
        raise InputError(str(error).splitlines()[0]) from None
    return {str(name): column.to_numpy() for name, column in frame.items()}


def _after_warmup(frame: Any, text: str) -> Any:
    def setting(name: str) -> str:
        return next(iter(re.findall(rf"#\s*{name} = (\w+)", text[:10_000])), "0")

    if frame.iloc[:, -1].tail(1).isna().any():
        raise InputError("its last line is cut short; has the sampler finished?")
    saved = setting("save_warmup") in ("1", "true")
    return frame.iloc[saved * -(-int(setting("num_warmup")) // max(int(setting("thin")), 1)) :]


def _numbers(name: str, cells: list[str]) -> Array:
    """A column with no number in it is one of labels."""
    if not any(map(is_number, cells)):
        return np.array(cells)
    cells = ["nan" if cell in ("", "NA") else cell for cell in cells]
    for cell in cells:
        if not is_number(cell) and cell.lower().lstrip("+-") not in ("nan", "inf", "infinity"):
            raise InputError(f"the column {name} has `{cell}`, which is not a number")
    return np.array(cells, float)


def _chains(columns: dict[str, Array]) -> list[dict[str, Array]]:
    labels, order = (
        [x for name, x in columns.items() if role.fullmatch(name)] for role in (_CHAIN, _DRAW)
    )
    values = {
        name: x
        for name, x in columns.items()
        if x.dtype.kind in "fiub" and not (_CHAIN.fullmatch(name) or _DRAW.fullmatch(name))
    }
    if not values or not (size := len(next(iter(values.values())))):
        raise InputError("it holds no draws")
    chain = np.unique(labels[0], return_inverse=True)[1] if labels else np.zeros(size, int)
    draw = order[0] if order and order[0].dtype.kind in "fiu" else np.arange(size)
    rows = np.lexsort((draw, chain))
    if ((np.diff(draw[rows]) == 0) & (np.diff(chain[rows]) == 0)).any():
        raise InputError("a draw's number comes twice; tell the chains apart by a column `chain`")
    parts = np.split(rows, np.flatnonzero(np.diff(chain[rows])) + 1)
    return [{name: x[part] for name, x in values.items()} for part in parts]
