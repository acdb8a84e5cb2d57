"""A block of paths moving on together, a cache-sized tile at a time."""

import math
from functools import cached_property, reduce

import numpy as np

from sojourn.arrays import Array
from sojourn.language.intervals import Interval
from sojourn.language.tree import Expr
from sojourn.models.model import Model, State, Tile, Watched
from sojourn.streams.sfc64 import Streams

TILE = 2**16  # Steps in a tile, over all of its paths.


class View:
    """A tile, as watchers see it."""

    def __init__(self, model: Model, tile: Tile, paths: int) -> None:
        self.model, self.tile = model, tile
        self.t = tile["t"]
        self.shape = len(self.t), paths
        self.state: State = {
            key: np.broadcast_to(rows[-1], (paths, *rows.shape[2:])) for key, rows in tile.items()
        }
        self.now = self.state["t"]

    def read(self, f: Expr) -> Array:
        return np.broadcast_to(self.model.read(f, self.tile), self.shape)

    def outlook(self, f: Expr) -> Interval:
        return self.model.outlook(f, self.state)

    @cached_property
    def jumps(self) -> Array:
        """Whether X changes from each row to the next."""
        coordinates = map(self.read, self.model.signature.coordinates)
        return np.asarray(reduce(np.logical_or, (x[1:] != x[:-1] for x in coordinates)))

    @property
    def frozen(self) -> Array:
        """Whether X will never change again."""
        coordinates = self.model.signature.coordinates
        return reduce(np.logical_and, (self.outlook(x).known for x in coordinates))

    @cached_property
    def soon(self) -> Array:
        """The earliest time that has not been seen."""
        discrete = self.model.signature.clock == "discrete"
        return self.now + 1 if discrete else np.nextafter(self.now, math.inf)

    @cached_property
    def ends(self) -> Array:
        """When each row stops holding, as far as has been seen."""
        return np.vstack([self.t[1:], np.nextafter(self.t[-1], math.inf)])


class Walker:
    """The paths of a block that are still wanted. `ids` are their places in the block."""

    def __init__(
        self, model: Model, streams: Streams, state: State, watched: Watched | None = None
    ) -> None:
        self.model, self.streams, self.state = model, streams, state
        self.watched = watched or Watched()
        self.ids = np.arange(len(streams))
        self.steps = 0

    def advance(self, limit: float = math.inf) -> View:
        """The next tile, within `limit` steps from the start. Tiles grow, as paths may be short."""
        steps = min(max(self.steps, 4), max(TILE // len(self.ids), 4), limit - self.steps)
        tile = self.model.advance(self.state, self.streams, int(steps), self.watched)
        view = View(self.model, tile, len(self.ids))
        self.steps += int(steps)
        self.state = {key: np.ascontiguousarray(row) for key, row in view.state.items()}
        return view

    def spent(self, max_steps: int) -> Array:
        """Which paths can go no further."""
        stalled = self.state.get("stalled", np.zeros(len(self.ids), bool))
        return stalled | (self.steps >= max_steps)

    def keep(self, paths: Array) -> None:
        self.ids = self.ids[paths]
        self.state = {key: row[paths] for key, row in self.state.items()}
        self.streams.keep(paths)
