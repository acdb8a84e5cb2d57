"""Running the command as a process of its own, on a model whose work can be watched."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from support import ROOT

import sojourn as sj

COIN = str(ROOT / "tests" / "plugins" / "coin.py")
QUESTIONS = ["E(sqrt(X(9)))", "Var(X(5))", "quantile(X(20), 0.3)"]
MANY_SMALL = ["model=coin", "model.p=linspace(0.1,0.9,60)", "estimator.paths=1000"]
ONE_LARGE = ["model=coin", "estimator.paths=245000"]  # Also 60 blocks.


def run(*overrides, **options):
    return sj.run(*overrides, ask=QUESTIONS, plugin=COIN, **options)


def blocks():
    """The process that drew each block so far."""
    log = Path("blocks.log")
    return [int(line.split()[0]) for line in log.read_text().splitlines()] if log.exists() else []


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def python(*arguments, **options):
    """The process leads a group of its own, as a job in a terminal does."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *arguments]
    with psutil.Popen(command, start_new_session=True, **pipes | options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def started(*overrides, **options):
    asked = [word for question in QUESTIONS for word in ("--ask", question)]
    words = ["run", *overrides, *asked, "--plugin", COIN, "--out", "run"]
    return python("-m", "sojourn", *words, **options)
