"""A sampler turns a target into a Markov chain, which is then a model like any other."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sojourn.arrays import Array
from sojourn.chains.chain import Chain
from sojourn.language.questions import Question
from sojourn.language.scope import Signature
from sojourn.language.tree import Expr, Fact
from sojourn.laws.law import Bounded, Law
from sojourn.models._listed import ListedModel, check_needs_no_start
from sojourn.models._listing import Listing
from sojourn.models.model import Model, State, Tile, Watched, ticks
from sojourn.models.target import Target
from sojourn.settings import Settings
from sojourn.streams.sfc64 import Streams


class Sampler(Settings):
    group: ClassVar[str] = "sampler"

    def chosen_for(self, target: Target) -> "Sampler":
        """The sampler that really runs, if this one only chooses."""
        return self

    def advance(self, target: Target, index: Array, streams: Streams, steps: int) -> Tile:
        """The rows "index" and "accepted" of a tile that starts from `index`."""
        raise NotImplementedError

    def kernel(self, target: Target) -> tuple[Any, Array]:
        """The transition matrix, and each state's chance that its proposal is accepted."""
        raise NotImplementedError


class Sampled(ListedModel):
    """The chain of `sampler` on `target`. Its long-run law is the target's own."""

    proposes: ClassVar[bool] = True

    target: Target
    sampler: Sampler

    @property
    def signature(self) -> Signature:
        return self.target.signature

    @cached_property
    def _kernel(self) -> tuple[Any, Array]:
        return self.sampler.kernel(self.target)

    @cached_property
    def listing(self) -> Listing:
        listing = Listing(Chain.of(self._kernel[0], discrete=True), self.target.values)
        return listing.starting_from(self.target.start_law)

    def check(self, question: Question) -> None:
        if not self.target.start_law:
            check_needs_no_start(question)

    def direct_sampler(self) -> Callable[[Streams], State]:
        draw = self.target.direct_sampler()
        return lambda streams: self.placed(draw(streams)["X"])

    def placed(self, x: Array) -> State:
        return {"t": np.zeros(len(x)), "index": x.astype(int) - self.target.first}

    def read(self, f: Expr, tile: Tile) -> Array:
        return Model.read(self, f, {**tile, "X": self.target.values.take(tile["index"])})

    def advance(self, state: State, streams: Streams, steps: int, watched: Watched) -> Tile:
        moves = self.sampler.advance(self.target, state["index"], streams, steps)
        return {"t": ticks(state, steps), **moves}

    def long_run_law(self, f: Expr) -> Law:
        return self.target.long_run_law(f)

    def fact(self, fact: Fact) -> Bounded:
        if fact.name == "acceptance":
            return Bounded(float(self.target.probabilities @ self._kernel[1]))
        return self.target.fact(fact) if fact.name == "log_normalizer" else super().fact(fact)


def as_process(model: Model, sampler: Sampler | None = None) -> Model:
    """`model` itself, unless it is a target, which needs a sampler to move."""
    if not isinstance(model, Target):
        return model
    sampler = sampler or Sampler.of_kind("auto")()
    return Sampled(target=model, sampler=sampler.chosen_for(model))
