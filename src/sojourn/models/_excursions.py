"""The tail of a total or an extreme over an excursion that may stray arbitrarily far."""

import math

import numpy as np

from sojourn.language.operators import tabulate
from sojourn.language.tree import Extreme, T, Total, X, unknowns


def excursion_order(variable: Total | Extreme, side: int, peak: float, duration: float) -> float:
    """The order below which its moments are finite, if the excursion goes a distance h to this
    `side` with chance h^-`peak`, and then lasts h^`duration`."""
    if T in unknowns(variable.f):
        return math.inf
    near, far = tabulate(variable.f, X, side * np.array([2.0**40, 2.0**41]))
    if isinstance(variable, Extreme) and (far > 0) != (variable.op == "max"):
        return math.inf
    if math.isinf(far):
        return 0.0
    if not (abs(near) > 0 and abs(far) > 0):
        return math.inf
    growth = round(math.log2(abs(far / near)) + duration * isinstance(variable, Total), 6)
    return peak / growth if growth > 0 else math.inf
