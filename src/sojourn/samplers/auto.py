"""The sampler that suits the target."""

from typing import ClassVar

from sojourn.models.target import Target
from sojourn.samplers.metropolis import Metropolis
from sojourn.samplers.sampler import Sampler


class Auto(Sampler):
    kind: ClassVar[str] = "auto"

    def chosen_for(self, target: Target) -> Sampler:
        return Metropolis()
