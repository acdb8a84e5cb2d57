"""Which moments of an answer's draws are finite, from what the model declares of its variables."""

import math

import numpy as np

from sojourn.estimators.smooth import inputs
from sojourn.language.intervals import Interval, enclose
from sojourn.language.tree import Expr, Extreme, Statistic, Variable, unknowns
from sojourn.models.model import Model

_FAR = np.array([1e20, 1e40])


def _order(model: Model, expr: Expr) -> float:
    """A variable whose moments end at order a gives its p-th power moments up to a / p."""
    free = [variable for variable in unknowns(expr) if isinstance(variable, Variable)]
    order = math.inf
    for variable in free:
        if (own := model.order(variable)) == math.inf:
            continue
        far = -_FAR if isinstance(variable, Extreme) and variable.op == "min" else _FAR
        bounds: dict[Expr, Interval] = dict.fromkeys(free, Interval(-1e6, 1e6))
        low, high = (x + 0 * far for x in enclose(expr, bounds | {variable: Interval(far, far)}))
        surely, possibly = np.maximum(np.maximum(low, -high), 0.0), np.maximum(-low, high)
        # Where other variables may cut the tail off, all that is sure is that no interval is safe.
        for sizes, floor in ((surely, 0.0), (possibly, 2.0)):
            if sizes[1] == math.inf:
                order = min(order, floor)
            elif sizes[1] > 1e3 * sizes[0] > 0:
                power = round(math.log(sizes[1] / sizes[0]) / math.log(_FAR[1] / _FAR[0]), 6)
                order = min(order, max(own / power, floor))
    return order


def finite_order(model: Model, statistic: Statistic) -> float:
    """The order below which the moments of what `statistic` averages are finite."""
    orders = [_order(model, x) for x in inputs(statistic)[1:]]
    if statistic.kind in ("P", "E"):
        return orders[0]
    if statistic.kind == "Cov" and math.inf in orders:
        return min(orders)
    return min(orders) / 2
