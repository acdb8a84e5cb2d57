"""A run's folder: results.parquet, the experiment, copies of its inputs, and a manifest."""

import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import sojourn
from sojourn.errors import InputError, blame
from sojourn.experiments.cells import Cell, CellBuilder
from sojourn.experiments.documents import dump_yaml
from sojourn.experiments.plans import Plan
from sojourn.experiments.results import Row, to_table
from sojourn.files.grid import read_bytes, read_text

FORMAT = 1
_PACKAGES = (
    "numpy",
    "scipy",
    "numba",
    "llvmlite",
    "pandas",
    "pyarrow",
    "hydra-core",
    "omegaconf",
    "pydantic",
)
_REQUIRED = ("cell", "seed", "name", "estimate", "verdict", "note", "config", "evidence")


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.results = self.folder / "results.parquet"
        self._manifest = self.folder / "manifest.json"

    def manifest(self) -> dict[str, Any]:
        if not self._manifest.is_file():
            what = (
                "it has no manifest.json, so it holds no run"
                if self.folder.is_dir()
                else "no such folder"
            )
            raise InputError(f"{self.folder}: {what}; give the folder that `sojourn run` wrote")
        with blame(str(self._manifest)):
            try:
                manifest: dict[str, Any] = json.loads(read_text(self._manifest))
                newer = manifest["format"] > FORMAT
            except (json.JSONDecodeError, KeyError, TypeError):
                raise InputError("it is damaged, or not a manifest of Sojourn's") from None
            if newer:
                raise InputError(
                    f"its format {manifest['format']} is newer than {FORMAT}; upgrade Sojourn"
                )
        return manifest

    def table(self) -> Any:
        self.manifest()
        with blame(str(self.results)):
            try:
                table = pq.read_table(pa.BufferReader(read_bytes(self.results)))
            except (pa.ArrowException, OSError):
                raise InputError("it is damaged; delete the folder and run again") from None
            for column in set(_REQUIRED) - set(table.column_names):
                raise InputError(f"its column {column} is missing")
        return table

    def rows(self) -> list[Row]:
        rows: list[Row] = self.table().to_pylist()
        return rows

    def cells(self, rows: Sequence[Row]) -> dict[str, Cell]:
        """The cells of `rows`, built again from this folder alone."""
        inputs = self.manifest().get("inputs", {})

        def locate(name: str) -> Path:
            path = self.folder / "inputs" / Path(name).name
            with blame(str(path)):
                if hashlib.sha256(read_bytes(path)).hexdigest() != inputs.get(name):
                    raise InputError("it has changed since the run")
            return path

        builder, configs = CellBuilder(locate), {row["cell"]: row["config"] for row in rows}
        return {identity: builder.build(json.loads(config)) for identity, config in configs.items()}

    def finished(self, plan: Plan) -> list[Row]:
        """The rows already here. Refuses a folder that holds anything but work of `plan`."""
        remedy = "give another --out, or delete the folder"
        nearest = next(
            path for path in (self.folder, *self.folder.absolute().parents) if path.exists()
        )
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{self.folder}: cannot write in {nearest}; give another --out")
        if not self._manifest.exists():
            if self.folder.exists() and any(self.folder.iterdir()):
                raise InputError(
                    f"{self.folder}: it holds files that are not a run; give another --out"
                )
            return []
        version = self.manifest().get("versions", {}).get("sojourn")
        if version != sojourn.__version__:
            raise InputError(f"{self.folder}: it was written by Sojourn {version}; {remedy}")
        rows = self.rows() if self.results.exists() else []
        for row in rows:
            if (entry := plan.entries.get(row["cell"])) is None:
                differs = _difference(json.loads(row["config"]), plan)
                raise InputError(
                    f"{self.folder}: it holds another experiment's results ({differs}); {remedy}"
                )
            if row["seed"] not in entry.seeds:
                raise InputError(
                    f"{self.folder}: this run leaves out its seed {row['seed']}; {remedy}"
                )
        return rows

    def begin(self, plan: Plan, command: Sequence[str]) -> None:
        inputs = {name: read_bytes(path) for name, path in plan.inputs.items()}
        manifest = {
            "format": FORMAT,
            "name": plan.name,
            "plan": plan.hash,
            "command": list(command),
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"sojourn": sojourn.__version__, "python": platform.python_version()}
            | {package: metadata.version(package) for package in _PACKAGES},
            "platform": platform.platform(),
            "git_commit": _git_commit(),
            "inputs": {
                name: hashlib.sha256(content).hexdigest() for name, content in inputs.items()
            },
        }
        _write(self._manifest, json.dumps(manifest, indent=2).encode() + b"\n")
        _write(self.folder / "experiment.yaml", dump_yaml(plan.document()).encode())
        for name, content in inputs.items():
            _write(self.folder / name, content)

    def save(self, rows: Sequence[Row]) -> None:
        self.write_table(self.results.name, to_table(rows))

    def write_table(self, name: str, table: Any) -> None:
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
        _write(self.folder / name, sink.getvalue().to_pybytes())


def _difference(stored: dict[str, Any], plan: Plan) -> str:
    """The keys in which a stored cell differs from the nearest cell of `plan`."""

    def leaves(config: dict[str, Any]) -> set[tuple[str, str]]:
        sections = ((name, block) for name, block in config.items() if name != "expect")
        return {
            ("ask" if name == "ask" else f"{name}.{key}", repr(value))
            for name, block in sections
            for key, value in block.items()
        }

    nearest = min(
        (leaves(stored) ^ leaves(entry.cell.config) for entry in plan.entries.values()), key=len
    )
    keys = sorted({key for key, _ in nearest})
    return f"it differs in {', '.join(keys[:4])}" if keys else "its cells differ"


def _write(path: Path, content: bytes) -> None:
    """Whatever interrupts it, the file is either the old one or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _git_commit() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=True, timeout=5
        ).stdout.strip()
    return None
