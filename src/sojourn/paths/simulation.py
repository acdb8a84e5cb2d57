"""The tile loop: advance, watch, and let go of each path as soon as its questions are decided."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.language.algebra import separate
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import evaluate
from sojourn.language.questions import Question
from sojourn.language.tree import ONE, Expr, Total, Variable, find, unknowns
from sojourn.models.model import Model, Watched
from sojourn.paths.walker import Walker
from sojourn.paths.watchers import WATCHERS, antiderivative
from sojourn.streams.sfc64 import Streams


class Draws(NamedTuple):
    """An expression on each path: its value, or bounds on it if the path was cut off first."""

    low: Array
    high: Array
    censored: Array


def check_watchable(model: Model, question: Question) -> None:
    """Raise `Unsupported` if paths of `model` cannot answer `question` without bias."""
    model.check_simulation(question)
    for total in find(Total, question.expr) if model.signature.clock == "continuous" else ():
        for _, time_part in separate(total.f):
            if time_part != ONE:
                antiderivative(total, time_part)


def simulate(
    model: Model, exprs: Sequence[Expr], streams: Streams, max_steps: int
) -> dict[Expr, Draws]:
    """Each of `exprs` on one path per stream. No path is stored, dropped or clamped."""
    n, watched = len(streams), Watched(tuple(find(Variable, *exprs)))
    watchers: dict[Expr, Any] = {v: WATCHERS[type(v)](v, n) for v in watched.variables}
    draws = {expr: Draws(np.empty(n), np.empty(n), np.empty(n, bool)) for expr in exprs}
    walker = Walker(model, streams, model.begin(streams), watched)
    if model.signature.clock == "discrete":
        max_steps = int(min(max_steps, max(watched.horizon, 1)))
    bounds: dict[Expr, Interval] = {}

    def progress(expr: Expr) -> Draws:
        """What is known of `expr`. Finished variables give its value, even if that is undefined."""
        done = reduce(np.logical_and, (watchers[v].done for v in unknowns(expr)), np.True_)
        value = evaluate(expr, {variable: known.low for variable, known in bounds.items()})
        low, high = (value, value) if done.all() else enclose(expr, bounds)
        return Draws(np.where(done, value, low), np.where(done, value, high), ~done & (low != high))

    while len(walker.ids):
        view = walker.advance(max_steps)
        for variable, watcher in watchers.items():
            bounds[variable] = watcher.see(view, lambda time: enclose(time, bounds))
        known = [progress(expr) for expr in draws]
        wanted = reduce(np.logical_or, (each.censored for each in known)) & ~walker.spent(max_steps)
        if not wanted.all():
            leaving, staying = np.flatnonzero(~wanted), np.flatnonzero(wanted)
            for result, each in zip(draws.values(), known, strict=True):
                for column, values in zip(result, each, strict=True):
                    column[walker.ids[leaving]] = values[leaving] if values.ndim else values
            walker.keep(staying)
            for watcher in watchers.values():
                watcher.keep(staying)
    for low, high, censored in draws.values():
        low[censored & np.isnan(low)], high[censored & np.isnan(high)] = -math.inf, math.inf
    return draws
