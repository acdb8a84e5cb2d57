"""A target: a law known up to a constant, which becomes a process once it has a sampler."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import PrivateAttr
from scipy import special

from sojourn.arrays import Array
from sojourn.language.scope import Signature, plain
from sojourn.language.tree import Expr, Fact, X
from sojourn.laws.law import Atoms, Bounded, Law
from sojourn.models._states import Start, starting_law
from sojourn.models.model import Model, State
from sojourn.streams.sfc64 import Streams


class Target(Model):
    """A law on the consecutive integers from `first` on, given by their `log_weights`.

    `start` is where its sampler's chains start: a state, `stationary` or `spread`.
    """

    first: ClassVar[int] = 0

    start: Start = "spread"
    _start: dict[float, float] = PrivateAttr()

    def model_post_init(self, _: Any) -> None:
        named = self.start in ("spread", "stationary")
        self._start = {} if named else starting_law(self.start, self.signature)

    @property
    def log_weights(self) -> Array:
        raise NotImplementedError

    @cached_property
    def values(self) -> Array:
        return self.first + np.arange(len(self.log_weights), dtype=float)

    @cached_property
    def probabilities(self) -> Array:
        return np.asarray(special.softmax(self.log_weights))

    @property
    def start_law(self) -> dict[float, float]:
        """Empty if the chains are spread over the support."""
        if self.start == "stationary":
            return dict(zip(self.values, self.probabilities, strict=True))
        return self._start

    @property
    def signature(self) -> Signature:
        low, high = self.values[[0, -1]]
        states = f"{plain(low)} to {plain(high)}"
        return Signature(
            "discrete", has_state=lambda x: low <= x <= high and x % 1 == 0, states=states
        )

    def direct_sampler(self) -> Callable[[Streams], State]:
        return lambda streams: self.placed(self.values[streams.choice(self.probabilities)])

    def long_run_law(self, f: Expr) -> Law:
        return Atoms({X: self.values}, self.probabilities)

    def fact(self, fact: Fact) -> Bounded:
        if fact.name == "log_normalizer":
            return Bounded(float(special.logsumexp(self.log_weights)))
        return super().fact(fact)
