"""Sample paths."""

import math
from itertools import count

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sojourn.errors import InputError, Unsupported
from sojourn.figures import canvas
from sojourn.figures.canvas import COLOURS, Figure, Style, styled, text
from sojourn.figures.subjects import Models, processes
from sojourn.models.model import Model
from sojourn.samplers.sampler import Sampler
from sojourn.samples import sample

MAX_OBSERVABLES, USUAL_MOVES, MAX_MOVES = 3, 60, 2000


def _moves(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows at which a path changes."""
    values = frame.drop(columns="t")
    return frame[(values != values.shift()).any(axis=1) & (frame["t"] > 0)]


def _sampled(process: Model, until: float | None, paths: int, seed: int) -> pd.DataFrame:
    """A model may move at any pace, so the time is doubled until there is enough to see."""
    clock = process.signature.clock
    if clock == "diffusion":
        end = until or max(getattr(process, "through", None) or [1.0])
        return sample(process, end, paths, seed=seed, step=end / 500)
    frame, moved = None, [0] * 8
    for power in count(0 if clock == "discrete" else -24):
        try:
            frame = sample(process, end := min(2.0**power, until or math.inf), paths, seed=seed)
        except (InputError, Unsupported):  # It cannot go that far.
            if frame is None:
                raise
            break
        moved.append(len(_moves(frame)))
        ended = not until and (moved[-1] == moved[-7] > 0 or power > 40)
        if end == until or ended or len(frame) > paths * (MAX_MOVES if until else USUAL_MOVES):
            break
    return frame


def _draw(ax: Axes, frame: pd.DataFrame, name: str, smooth: bool) -> None:
    column, paths = frame[name], frame["path"].nunique()
    named = isinstance(column.dtype, pd.CategoricalDtype)
    y = (column.cat.codes if named else column).to_numpy(float)
    few = not (y % 1).any() and np.ptp(y) <= 12
    for k, places in frame.groupby("path").indices.items():
        lift = few * (k - (paths - 1) / 2) * 0.012 * max(np.ptp(y), 1) * min(5 / paths, 1)
        style: Style = {"color": COLOURS[k % len(COLOURS)], "linewidth": 0.8}
        drawn = "default" if smooth else "steps-post"
        ax.plot(frame["t"].iloc[places], y[places] + lift, drawstyle=drawn, **style)
    halfway = y[frame["t"] <= frame["t"].max() / 2].max()
    if named:
        canvas.name_places(ax.yaxis, [*column.cat.categories], 0)
    elif y.min() >= 0 and y.max() > max(300, 8 * halfway):  # It grows exponentially.
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
        ax.set_ylim(bottom=-0.2)
    else:
        canvas.whole(ax.yaxis, y)


@styled
def paths(
    model: Models,
    until: float | None = None,
    paths: int = 5,
    *,
    seed: int = 0,
    sampler: Sampler | None = None,
) -> Figure:
    """Some paths up to the time `until`, or for a few thousand moves if that is sooner."""
    found = processes(model, sampler)
    if any(process.signature.variables for process in found.values()):
        raise Unsupported("a point pattern has no paths")
    frames = [_sampled(process, until, paths, seed) for process in found.values()]
    every = [name for name in frames[0].columns[2:] if all(name in frame for frame in frames)]
    names = sorted(every, key=lambda name: name.startswith("X["))[:MAX_OBSERVABLES]
    if not names:
        raise Unsupported("these models have no observable in common")
    figure, axes = canvas.grid(len(names), len(found), 1.2 + 1.2 * len(names), sharex="col")
    for column, frame, (title, process) in zip(axes.T, frames, found.items(), strict=True):
        clock, end = process.signature.clock, frame["t"].max()
        for ax, name in zip(column, names, strict=True):
            _draw(
                ax,
                frame,
                name,
                clock == "diffusion" or (frame[name].dtype == float and clock == "discrete"),
            )
        if not until and (last := _moves(frame)["t"].max()) < end / 1.2:
            end = 1.2 * last + (clock == "discrete")
        column[0].set_title(text(title, 90, 84 // len(found)))
        column[-1].set(xlabel="t", xlim=(0, end))
        if clock == "discrete":
            canvas.whole(column[-1].xaxis, [])
    for ax, name in zip(axes[:, 0], names, strict=True):
        ax.set_ylabel(text(name, 40, 20))
    figure.align_ylabels()
    return figure.say(
        f"{paths} sample path{'s' * (paths > 1)}, drawn for this figure.",
        canvas.some_of(len(names), len(every), "observables"),
    )
