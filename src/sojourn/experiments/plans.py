"""A plan: every cell of an experiment, checked before any work starts."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import sojourn
from sojourn.errors import InputError, blame, brief
from sojourn.experiments.cells import Cell, CellBuilder, params_of
from sojourn.experiments.documents import read_document
from sojourn.experiments.groups import class_of
from sojourn.experiments.layers import Layers
from sojourn.experiments.options import GROUPS, Options
from sojourn.experiments.overrides import Override, parse_override
from sojourn.experiments.sweeps import Assignment, points
from sojourn.files.grid import is_number, read_bytes
from sojourn.files.tables import read_columns
from sojourn.language.binding import number
from sojourn.language.scope import plain
from sojourn.models.model import Model
from sojourn.models.target import Target
from sojourn.settings import to_float
from sojourn.streams.sfc64 import digest


@dataclass
class Entry:
    """A cell, the seeds to run it with, and the columns that tell its rows from others."""

    cell: Cell
    seeds: dict[int | None, None]
    labels: dict[str, Any]


@dataclass
class Plan:
    """`inputs` gives, for the name under which each file is stored, where it came from."""

    name: str
    entries: dict[str, Entry] = field(default_factory=dict)
    inputs: dict[str, Path] = field(default_factory=dict)
    notices: dict[str, None] = field(default_factory=dict)

    @property
    def hash(self) -> str:
        work = {cell: sorted(entry.seeds, key=str) for cell, entry in self.entries.items()}
        return digest([sojourn.__version__, work])

    def document(self, stored: bool = True) -> dict[str, Any]:
        """An experiment file of just these cells, naming the `stored` inputs or the originals."""
        configs = []
        for entry in self.entries.values():
            config = dict(entry.cell.config)
            if entry.cell.estimator.random:
                config["seeds"] = _seeds_block(list(entry.seeds))
            if not stored:
                config["model"] = {
                    key: str(self.inputs.get(value, value)) if isinstance(value, str) else value
                    for key, value in config["model"].items()
                }
            configs.append(config)
        return {"name": self.name} | _factored(configs)


def _factored(configs: list[dict[str, Any]]) -> dict[str, Any]:
    """What `configs` have in common, and a sweep over the rest."""
    common: dict[str, Any] = {}
    sweep: list[dict[str, Any]] = [{} for _ in configs]
    for section in ("params", "data", "model", "ask", "expect", *GROUPS[1:]):
        blocks = {k: config[section] for k, config in enumerate(configs) if section in config}
        if not any(blocks.values()):
            continue
        first, *others = blocks.values()
        alike = all(b.keys() == first.keys() and b.get("kind") == first.get("kind") for b in others)
        varied = [key for key in first if alike and any(b[key] != first[key] for b in others)]
        by_key = alike and not (varied and section in ("ask", "expect", "data"))
        if by_key:
            common[section] = first
        for k, block in blocks.items():
            keys = {f"{section}.{key}": [block[key]] for key in varied}
            sweep[k] |= keys if by_key else {section: [block]}
    return common | ({"sweep": sweep} if len(sweep) > 1 else {})


def _seeds_block(seeds: list[Any]) -> dict[str, Any]:
    if seeds == list(range(seeds[0], seeds[0] + len(seeds))):
        return {"count": len(seeds), "first": seeds[0]}
    return {"values": seeds}


def make_plan(
    experiment: str | Path | Mapping[str, Any] | None,
    overrides: Sequence[str] = (),
    ask: Sequence[str] = (),
    config_dirs: Sequence[str | Path] = (),
    asking: bool = True,
) -> Plan:
    """Raises `InputError` if anything is wrong. Unless it is `asking`, questions are left out."""
    if isinstance(experiment, str | Path):
        if (path := Path(experiment)).suffix.lower() in (".csv", ".tsv", ".xlsx", ".mtx", ".npy"):
            raise InputError(
                f"{path}: it is no experiment; try model=finite_chain model.matrix={path}"
            )
        document, folder, name = read_document(path), path.parent, path.stem
    else:
        document, folder, name = _as_plain(experiment or {}), Path(), None
    for override in overrides:
        if not isinstance(override, str):
            raise InputError(f"{brief(repr(override))}: give each override as its own 'key=value'")
    parsed = [Override("ask", [list(ask)])] * bool(ask) + [*map(parse_override, overrides)]
    names = [name, document.get("name"), *(each.values[0] for each in parsed if each.key == "name")]
    planner = _Planner(Options([Path(each) for each in config_dirs]), asking)
    for assignments in points(document, folder, parsed, planner.options):
        planner.add(assignments)
    plan = planner.finish()
    models = {entry.labels["model"] for entry in plan.entries.values()}
    name = next(
        (str(n) for n in reversed(names) if n), models.pop() if len(models) == 1 else "sweep"
    )
    plan.name = re.sub(r"[^\w-]+", "_", name)[:60]
    return plan


def _as_plain(value: Any) -> Any:
    """An experiment given in Python, as YAML would have given it."""
    if isinstance(value, Mapping):
        return {str(key): _as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_as_plain(item) for item in value]
    if isinstance(value, np.generic | Path):
        return str(value) if isinstance(value, Path) else value.item()
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"{brief(repr(value))}: an experiment holds plain data; for objects use sj.estimate"
        )
    return value


class _Planner:
    def __init__(self, options: Options, asking: bool) -> None:
        self.options, self.asking, self.plan = options, asking, Plan("")
        self.builder = CellBuilder(self.plan.inputs.__getitem__)
        self._stored: dict[Path, str] = {}
        self._applied: set[str] = set()
        self._refused: dict[str, str] = {}

    def add(self, assignments: list[Assignment]) -> None:
        layers = Layers(assignments, self.options)
        try:
            self._add_cell(layers)
            self._note_refusals(assignments, layers)
        except InputError as error:
            self._note_refusals(assignments, layers)
            # A misspelt key is the likelier cause, and the better thing to report.
            for key, message in self._refused.items():
                if message.endswith("?") and key not in self._applied:
                    raise InputError(message) from None
            others = [
                f"{each.key}={brief(each.value, 30)}"
                for each in layers.applied
                if each.swept and not str(error).startswith(f"{each.key}=")
            ]
            raise InputError(f"{error} (at {' '.join(others)})" if others else str(error)) from None

    def _note_refusals(self, assignments: list[Assignment], layers: Layers) -> None:
        """A key that no cell has is an error, unless the command line replaced its group."""
        self._applied |= {each.key for each in layers.applied}
        for key, reason in layers.refused.items():
            section = key.partition(".")[0]
            given = [each for each in assignments if each.key in (key, section)]
            groups = {"sampler": GROUPS[:3], "params": ("model",)}.get(section, (section,))
            replaced = any(each.key in groups and each.origin == "command" for each in assignments)
            typed = any(each.origin == "command" and each.key == key for each in given)
            if typed or not (replaced or (section == "sampler" and not self.asking)):
                value = next((each.value for each in reversed(given) if each.key == key), None)
                message = f"{key}{'' if value is None else '=' + brief(value)}: {reason}"
                if not self._refused.get(key, "").endswith("?"):
                    self._refused[key] = message

    def _add_cell(self, layers: Layers) -> None:
        config = layers.config
        if "data" in config:
            config["data"] = self._data(
                config["data"], layers.folders.get("data", layers.folders.get("model", Path()))
            )
        params = params_of(config)
        if (where := config.pop("where", None)) is not None:
            with blame("where", where):
                if not number(str(where), params):
                    return
        kind = class_of("model", config["model"])
        for key in kind.files if issubclass(kind, Model) else ():
            if isinstance(written := config["model"].get(key), str):
                with blame(f"model.{key}", written):
                    folder = layers.folders.get(f"model.{key}") or layers.folders["model"]
                    config["model"][key] = self._store(folder / Path(written).expanduser())
        seeds = self.builder.settings("seeds", config.pop("seeds"), params).listed()
        if not issubclass(kind, Target):
            layers.drop_sampler("only a target has a sampler")
        if not self.asking:
            config |= {"ask": {}, "expect": {}}
        cell = self.builder.build(config)
        if self.asking and not cell.questions:
            raise InputError("nothing is asked; add a question, as in --ask 'law(X(10))'")
        questions = [question for _, question in cell.questions]
        if (
            self.asking
            and "sampler" in config
            and not cell.study.uses_sampler(cell.estimator, questions)
        ):
            layers.drop_sampler(f"{cell.estimator.kind} has no use for it here; set estimator=mcmc")
            cell = self.builder.build(config)
        labels = {group: layers.names.get(group) for group in GROUPS[:3]}
        labels |= {f"params.{k}": v for k, v in params.items() if not isinstance(v, tuple)}
        for each in layers.applied:
            if each.swept and "." in each.key and each.section not in ("seeds", "params"):
                labels[each.key] = _column_value(cell, each)
        entry = self.plan.entries.setdefault(cell.id, Entry(cell, {}, labels))
        if entry.cell.config["expect"] != config["expect"]:
            raise InputError("two cells differ only in expect; sweep a param that it uses instead")
        entry.seeds |= dict.fromkeys(seeds if cell.estimator.random else [None])
        model = cell.settings["model"]
        self.plan.notices |= dict.fromkeys([*layers.notices, *getattr(model, "notices", ())])

    def _store(self, path: Path) -> str:
        if path not in self._stored:
            content = hashlib.sha256(read_bytes(path)).hexdigest()
            self._stored[path] = (
                f"inputs/{content[:12]}-{path.name.removeprefix(f'{content[:12]}-')}"
            )
            self.plan.inputs[self._stored[path]] = path
        return self._stored[path]

    def _data(self, data: object, folder: Path) -> dict[str, Any]:
        with blame("data", data):
            if isinstance(data, str):
                self._store(folder / data)
                data = {
                    name: _numeric(name, cells)
                    for name, cells in read_columns(folder / data).items()
                }
                return {name: column for name, column in data.items() if column}
            if not isinstance(data, dict) or not all(isinstance(c, list) for c in data.values()):
                raise InputError("give a mapping from name to a list of numbers, or a CSV file")
            return data

    def finish(self) -> Plan:
        for key in self._refused.keys() - self._applied:
            raise InputError(self._refused[key])
        if not self.plan.entries:
            raise InputError("where: it drops every cell")
        return self.plan


def _numeric(name: str, cells: list[str]) -> list[float]:
    """The column as numbers; nothing if it is one of text."""
    if not name.isidentifier() or not any(map(is_number, cells)):
        return []
    with blame(f"column {name}"):
        for cell in cells:
            if not is_number(cell):
                raise InputError(f"`{cell}` is not a number" if cell else "a value is missing")
        return [to_float(cell) for cell in cells]


def _column_value(cell: Cell, assignment: Assignment) -> Any:
    """A swept value as its setting understood it, so that 1e5 is a number."""
    group, _, key = assignment.key.partition(".")
    value = getattr(cell.settings.get(group), key, assignment.value)
    if isinstance(value, bool | int | float | None):
        return value
    value = assignment.value
    if (
        isinstance(value, str)
        and is_number(value)
        and group != "ask"
        and not (value[0] == "0" and value[1:2].isdigit())
    ):
        return number(value, {})
    return value if isinstance(value, str | int | float) else _text(value)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return plain(value) if isinstance(value, float) else str(value)
