"""python -m benchmarks [NAME ...]: the tables of docs/performance.md, or some rows of them."""

import sys

from benchmarks import commands, processes, sampling, solvers  # noqa: F401
from benchmarks.race import RACES, best_times


def duration(seconds):
    units = (1, "s"), (1e-3, "ms"), (1e-6, "us")
    size, unit = next((each for each in units if seconds >= each[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / size:.3g}'):,g} {unit}"


def ratio(x):
    return f"{float(f'{x:.3g}'):,g}x"


def side_by_side(name):
    race = RACES[name]()
    entrants = {peer: make() for peer, (make, _) in race.peers.items()}
    times = best_times(race, {"Sojourn": race.ours} | entrants)
    for peer, (_, goal) in race.peers.items():
        cells = race.title, race.unit, duration(times["Sojourn"]), peer, duration(times[peer])
        reached = times[peer] / times["Sojourn"]
        print(
            "|",
            " | ".join([*cells, ratio(reached), ratio(goal) + ", missed" * (reached < goal)]),
            "|",
            flush=True,
        )


for name in sys.argv[1:] or RACES:
    side_by_side(name)
