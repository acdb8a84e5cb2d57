"""Sojourn alone: its first run, and its time and memory as the work grows."""

import json
import os
import resource
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from benchmarks import commands, processes, sampling, solvers  # noqa: F401
from benchmarks.race import RACES, timed

NAMES = (
    *("chain_1000", "chain_sparse", "queue", "branching", "poisson", "nhpp", "brownian"),
    *("metropolis_4", "ising", "diagnostics", "dense", "line", "tandem", "random", "sweep_chain"),
)


def in_a_new_process(name, scale, cold=False):
    """A `cold` one first runs with no compiled kernels, which also takes memory, so it is apart."""
    words = [sys.executable, "-m", "benchmarks.growth", name, str(scale)]
    with TemporaryDirectory() as empty:
        cache = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        first = json.loads(subprocess.check_output(words, env=cache))
    return (in_a_new_process(name, scale) | {"first": first["first"]}) if cold else first


def measured(name, scale):
    start, race = time.perf_counter(), RACES[name](scale)
    timed(race, "Sojourn", race.ours)
    first = time.perf_counter() - start
    seconds = timed(race, "Sojourn", race.ours) * race.ours.units
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return {"title": race.title, "first": first, "seconds": seconds, "megabytes": megabytes}


if __name__ == "__main__":
    print(json.dumps(measured(sys.argv[1], int(sys.argv[2]))))
