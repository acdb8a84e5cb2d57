"""The power law: weights k^-exponent on 1 .. size."""

from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from sojourn.arrays import Array
from sojourn.models.target import Target
from sojourn.settings import Float, Int


class PowerLaw(Target):
    kind: ClassVar[str] = "power_law"
    first: ClassVar[int] = 1

    exponent: Float
    size: Annotated[Int, Field(ge=1, le=10_000_000)]

    @cached_property
    def log_weights(self) -> Array:
        return np.asarray(-self.exponent * np.log(np.arange(1.0, self.size + 1)))
