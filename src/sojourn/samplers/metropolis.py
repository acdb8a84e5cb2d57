"""Metropolis et al. (1953): propose a symmetric move, and accept it by the ratio of weights."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse, special

from sojourn.arrays import Array, kernel
from sojourn.errors import InputError, Unsupported
from sojourn.models.model import Tile, rows_after
from sojourn.models.target import Target
from sojourn.samplers.sampler import Sampler
from sojourn.settings import Float
from sojourn.streams.elementary import log
from sojourn.streams.sfc64 import Streams


@kernel
def _advance(
    log_weights: Array, lazy_ends: bool, jumps: Array, u: Array, index: Array, accepted: Array
) -> None:
    for k in range(len(jumps)):
        for i in range(jumps.shape[1]):
            here, there = index[k, i], index[k, i] + jumps[k, i]
            inside = 0 <= there < len(log_weights)
            moves = inside and log(u[k, i]) < log_weights[there] - log_weights[here]
            index[k + 1, i] = there if moves else here
            accepted[k + 1, i] = moves or (lazy_ends and not inside)


class Metropolis(Sampler):
    """A `walk` proposes `step` up or down, and at an end the state it is in. `uniform` proposes any
    state within `step`, and `normal` a rounded jump of sd `step`; past an end they are rejected."""

    kind: ClassVar[str] = "metropolis"

    proposal: Literal["walk", "uniform", "normal"] = "walk"
    step: Annotated[Float, Field(gt=0, le=1e6)] = 1.0

    def chosen_for(self, target: Target) -> Sampler:
        if self.proposal != "normal" and self.step % 1:
            raise InputError(
                f"sampler.step={self.step:g}: the states are whole numbers, so it must be one"
            )
        return self

    def _jumps(self) -> tuple[Array, Array]:
        """The jumps that can be proposed, and their chances."""
        if self.proposal == "walk":
            return int(self.step) * np.array([-1, 1]), np.full(2, 0.5)
        reach = int(self.step if self.proposal == "uniform" else 9 * self.step + 1)
        jumps = np.arange(-reach, reach + 1)
        if self.proposal == "uniform":
            return jumps, np.full(len(jumps), 1 / len(jumps))
        return jumps, np.subtract(
            *(special.ndtr((d - np.abs(jumps)) / self.step) for d in (0.5, -0.5))
        )

    def advance(self, target: Target, index: Array, streams: Streams, steps: int) -> Tile:
        jumps, chances = self._jumps()
        u, index = streams.uniform(2 * steps), rows_after(index, steps)
        proposed = jumps[np.searchsorted(np.cumsum(chances)[:-1], u[::2])]
        accepted = np.ones(index.shape, bool)
        _advance(
            target.log_weights, self.proposal == "walk", proposed, u[1::2].copy(), index, accepted
        )
        return {"index": index, "accepted": accepted}

    def kernel(self, target: Target) -> tuple[Any, Array]:
        weights, (jumps, chances) = target.log_weights, self._jumps()
        n, inside = len(weights), (np.abs(jumps) < len(weights)) & (jumps != 0)
        if n * inside.sum() > 5e7:
            raise Unsupported("the sampler's kernel is too large to list; lower sampler.step")
        diagonals, moving, rejected = [], np.zeros(n), np.zeros(n)
        for jump, chance in zip(jumps[inside], chances[inside], strict=True):
            source = np.arange(max(-jump, 0), min(n - jump, n))
            diagonals.append(
                chance * np.exp(np.minimum(weights[source + jump] - weights[source], 0))
            )
            moving[source] += diagonals[-1]
            rejected[source] += chance - diagonals[-1]
        accepted = 1 - rejected if self.proposal == "walk" else moving + chances[jumps == 0].sum()
        stay = np.maximum(1 - moving, 0.0)
        return sparse.diags_array(
            [stay, *diagonals], offsets=[0, *jumps[inside]], shape=(n, n)
        ), accepted
