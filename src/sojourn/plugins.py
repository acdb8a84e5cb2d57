"""A user's own Python. It comes in by a file that they name, or from a package they installed."""

import hashlib
import inspect
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType

from sojourn.errors import InputError

_PREFIX = "sojourn_plugin_"


def load_file(path: Path, source: bytes) -> None:
    """Run `source`, which was read from `path`, as a module. The kinds that it defines register."""
    module = ModuleType(_PREFIX + hashlib.sha256(source).hexdigest())
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        line = getattr(error, "lineno", None)
        for frame in inspect.getinnerframes(error.__traceback__, 0) if error.__traceback__ else ():
            line = frame.lineno if frame.filename == str(path) else line
        raise InputError(f"{path}, line {line}: {type(error).__name__}: {error}") from None


@cache
def load_installed() -> None:
    for entry in metadata.entry_points(group="sojourn.plugins"):
        try:
            entry.load()
        except Exception as error:
            raise InputError(f"the installed plugin {entry.name} cannot load: {error}") from None


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("sojourn.")


def is_from_file(kind: type) -> bool:
    return kind.__module__.startswith(_PREFIX)


@cache
def fingerprint(kind: type) -> str:
    """The hash of the code behind a user's class: its module; in a script or notebook, itself."""
    if is_from_file(kind):
        return kind.__module__.removeprefix(_PREFIX)
    text = None
    with suppress(OSError, TypeError):
        text = inspect.getsource(
            kind if kind.__module__ == "__main__" else sys.modules[kind.__module__]
        )
    members = (getattr(x, "fget", getattr(x, "func", x)) for x in vars(kind).values())
    text = text or repr([_body(x.__code__) for x in members if inspect.isfunction(x)])
    return hashlib.sha256(text.encode()).hexdigest()


def _body(code: object) -> object:
    """What a function does, where there is no source to say it."""
    if inspect.iscode(code):
        return code.co_code, code.co_names, [*map(_body, code.co_consts)]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code
