"""An answer against one swept setting, or against two."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from sojourn.arrays import Array
from sojourn.errors import InputError, Unsupported, suggest
from sojourn.figures import canvas
from sojourn.figures.answers import Answers, Run, answers_to, methods_among, shown
from sojourn.figures.canvas import (
    ALARM,
    COLOURS,
    INK,
    MANY,
    MARKERS,
    PALE,
    Figure,
    Style,
    styled,
    text,
)

MAX_CURVES, MAX_METHODS, MAX_BARS = 6, 4, 45
_FAIL: Style = {"color": ALARM, "marker": "x", "markersize": 7, "linestyle": ""}
_DOUBT: Style = _FAIL | {"color": canvas.GREY, "marker": "o", "fillstyle": "none"}


def _scalars(answers: Answers) -> pd.DataFrame:
    rows = answers.rows
    rows = rows[rows["value"].isna()]
    if not np.isfinite(rows[["estimate", "truth"]]).any(axis=None):
        raise Unsupported(f"{answers.name} has no finite answers of one number each")
    numbers = ["estimate", "truth", "low", "high"]
    rows = rows.assign(infinite=np.isinf(rows["truth"].fillna(rows["estimate"])))
    return rows.assign(**rows[numbers].where(np.isfinite(rows[numbers])))


def axes_of(answers: Answers) -> list[str]:
    """What to draw against, best first: the swept numbers, or if there are none a choice."""
    rows = answers.rows
    free, numbers = answers.free(rows), filter(answers.is_numeric, answers.varied)
    choices = [key for key in answers.free(rows.dropna(subset="n")) if not answers.is_numeric(key)]
    swept = [key for key in numbers if key in free or rows[key].nunique() > 2]
    choices = choices or [key for key in answers.varied if key != "estimator"]
    # A number that only some of the choices have would leave the others out of every figure.
    simulated = rows.dropna(subset="n")
    partial = all(simulated[key].isna().any() for key in swept)
    return sorted(swept, key=lambda key: -rows[key].nunique()) + choices[: int(partial)]


def _column(answers: Answers, given: str | None, place: int = 0) -> str:
    if given is None:
        if len(best := axes_of(answers)) <= place:
            raise Unsupported(f"{answers.name} was swept over too few settings for this figure")
        return best[place]
    names = {answers.short(key): key for key in answers.varied}
    if given not in (*names, *answers.varied):
        raise InputError(f"{given} was not swept; {suggest(given, names)}")
    return names.get(given, given)


def _chosen(groups: list[pd.DataFrame], count: int) -> list[pd.DataFrame]:
    """A few from end to end, and among them some that fail."""
    failing = [k for k, rows in enumerate(groups) if (rows["verdict"] == "fail").any()]
    places = dict.fromkeys([*failing[: count // 2], *canvas.spread(range(len(groups)), count)])
    return [groups[k] for k in sorted([*places][:count])]


def _estimates(axes: Sequence[Axes], rows: pd.DataFrame, x: Array, style: Style) -> None:
    y, low, high = (rows[key].to_numpy() for key in ("estimate", "low", "high"))
    raster, colour = len(rows) > MANY, style["color"]
    if len(rows) > MAX_BARS:
        axes[0].fill_between(x, low, high, color=colour, alpha=0.3, lw=0, rasterized=raster)
        style = style | {"markersize": 1.0 if raster else 1.8, "markeredgewidth": 0}
    else:
        axes[0].vlines(x, low, high, colour, linewidth=0.9)
    for ax, values in zip(axes, (y, rows["z"].to_numpy()), strict=False):
        ax.plot(x, values, **style, rasterized=raster, zorder=3)
        for word, mark in (("fail", _FAIL), ("inconclusive", _DOUBT)):
            marked = (rows["verdict"] == word).to_numpy()
            small: Style = (
                {"markersize": 1.2 if raster and word != "fail" else 3, "mew": 0.5}
                if marked.sum() > MAX_BARS
                else {}
            )
            ax.plot(x[marked], values[marked], **mark | small, rasterized=raster, zorder=4)


def _exceptions(ax: Axes, rows: pd.DataFrame, line: Style) -> dict[str, Style]:
    """What is infinite, along the top; and a formula that disagrees with the exact values."""
    key, rows = dict[str, Style](), rows.drop_duplicates("x").sort_values("x")
    if len(x := rows["x"][rows["infinite"]]):
        mark: Style = {"marker": "^", "ls": "", "fillstyle": "none", "markersize": 5}
        top = {"transform": ax.get_xaxis_transform(), "clip_on": False, "color": line["color"]}
        ax.plot(x, np.ones(len(x)), **mark, **top, rasterized=len(x) > MANY)
        ax.update_datalim(np.column_stack([x, x]), updatey=False)
        key["infinite"] = mark | {"color": INK}
    wrong = (rows["expect"] - rows["exact"]).abs() > 1e-9 * rows["exact"].abs()
    if (wrong & (rows["verdict"] == "fail")).any():
        key["expect"] = line | {"color": ALARM, "linestyle": line.get("linestyle", "--")}
        ax.plot(rows["x"], rows["expect"], **key["expect"])
    return key


def _flags(rows: pd.DataFrame) -> dict[str, Style]:
    words = set(rows["verdict"])
    return {word: m for word, m in (("fail", _FAIL), ("inconclusive", _DOUBT)) if word in words}


def _scores(rows: pd.DataFrame) -> pd.Series:
    return (rows["estimate"] - rows["truth"]) / rows["stderr"].where(rows["stderr"] > 0)


def _truth_name(rows: pd.DataFrame) -> str:
    return "exact" if rows["exact"].notna().any() else "expect"


def _left_out(answers: Answers) -> str:
    count = answers.rows["estimate"].isna().sum()
    return f"There is no estimate for {count:,} of the answers." if count else ""


@styled
def sweep(run: Run, name: str | None = None, x: str | None = None) -> Figure:
    """Estimates and their intervals against the swept key `x`, over the exact values."""
    answers = answers_to(run, name)
    rows, x = _scalars(answers), _column(answers, x)
    rows, numeric = rows[rows[x].notna()], answers.is_numeric(x)
    if rows[["estimate", "truth"]].isna().all(axis=None):
        raise Unsupported(f"{answers.name} has no finite answers where {x} was set")
    codes, categories = pd.factorize(rows[x])
    rows = rows.assign(x=rows[x] if numeric else codes, z=_scores(rows))
    simulated = rows[rows["n"].notna()]
    keys = answers.free(rows, [x])
    methods = methods_among(keys, rows, x)
    problems = [key for key in keys if key not in methods]
    methods = [key for key in methods if simulated[key].nunique() > 1]
    curves = _chosen(all_curves := answers.groups(rows, problems), MAX_CURVES)
    all_ways = [answers.setting(way.iloc[0], methods) for way in answers.groups(simulated, methods)]
    ways = canvas.spread(all_ways, MAX_METHODS if problems else MAX_CURVES)
    scored = bool(rows["z"].notna().any())
    figure, axes = canvas.grid(
        1 + scored, 1, 2.7 + 0.8 * scored, sharex=True, height_ratios=[3, 1][: 1 + scored]
    )
    axes, key, series = axes[:, 0], dict[str, Style](), dict[str, Style]()
    joined = numeric and _is_smooth(answers, curves[0], x, keys)
    for k, curve in enumerate(curves):
        known = curve.assign(y=curve["truth"].fillna(curve["estimate"].where(curve["n"].isna())))
        known = known.sort_values("y").drop_duplicates("x").sort_values("x")
        line: Style = {"color": COLOURS[k] if problems else INK, "linewidth": 0.9}
        if not joined or known["y"].count() == 1:
            line |= {"linestyle": "", "marker": "_", "markersize": 6 if numeric else 22}
        elif simulated.empty and len(known) <= MAX_BARS:
            line |= {"marker": "o", "markersize": 2.5}
        axes[0].plot(known["x"], known["y"], **line, zorder=5 if len(known) > MANY else 2)
        if known["y"].notna().any():
            key[_truth_name(rows)] = line | {"color": INK}
        key |= _exceptions(axes[0], curve, line)
        series[answers.setting(curve.iloc[0], problems)] = {"color": COLOURS[k], "linewidth": 3}
        for part in answers.groups(curve[curve["n"].notna()].sort_values("x"), methods):
            if (way := answers.setting(part.iloc[0], methods)) in ways:
                j = ways.index(way)
                style = {"color": COLOURS[k if problems else j], "marker": MARKERS[j], "ls": ""}
                shift = 0 if numeric else 0.3 * (j - (len(ways) - 1) / 2) / len(ways)
                _estimates(axes, part, part["x"].to_numpy(float) + shift, style)
                key[way or "estimate"] = style | ({"color": INK} if problems else {})
    drawn = pd.concat(curves)
    if scored:
        axes[1].axhspan(-1.96, 1.96, color=PALE, alpha=0.6, linewidth=0)
        axes[1].set(ylabel="error / s.e.", ylim=np.array([-1.15, 1.15]) * _reach(drawn["z"]))
        axes[1].locator_params("y", steps=[1, 2, 5, 10], nbins=4)
    axes[0].set_ylabel(text(answers.title, 80, 34))
    axes[-1].set_xlabel(text(answers.short(x)))
    if canvas.is_geometric(drawn[["estimate", "truth"]].to_numpy().ravel(), 500):
        canvas.logarithmic(axes[0], "y")
    if not numeric:
        more = canvas.name_places(axes[-1].xaxis, [*map(shown, categories)], 85)
        figure.set_figheight(figure.get_figheight() + more)
        axes[-1].set_xlim(-0.5, len(categories) - 0.5)
    elif canvas.is_geometric(rows["x"].to_numpy(float)):
        canvas.logarithmic(axes[-1], "x")
    else:
        canvas.whole(axes[-1].xaxis, rows["x"])
    figure.align_ylabels()
    figure.key(series | key | _flags(drawn))
    return figure.say(
        f"{answers.asked} against {answers.short(x)}.",
        "Estimates pool all seeds, and have 95% intervals." * (not simulated.empty),
        "Straight lines join the true values." * (joined and bool(rows["truth"].notna().any())),
        "Below, each error over its standard error; 95% should fall in the band." * scored,
        canvas.some_of(len(curves), len(all_curves), "curves"),
        canvas.some_of(len(ways), len(all_ways), "methods"),
        f"Settings without {answers.short(x)} are left out."
        * bool(answers.rows.dropna(subset="n")[x].isna().any()),
        _left_out(answers),
    )


def _reach(z: pd.Series) -> float:
    return float(np.fmax(z.abs().max(), 3.0))


def _is_smooth(answers: Answers, rows: pd.DataFrame, x: str, keys: Sequence[str]) -> bool:
    """Not if another number jumps about as x grows, as in a sweep over random points."""
    rows = rows.sort_values(x)
    tied = (rows[k].dropna() for k in answers.varied if k not in keys and answers.is_numeric(k))
    return all(each.is_monotonic_increasing or each.is_monotonic_decreasing for each in tied)


def _edges(values: Array, geometric: bool) -> Array:
    """Halfway between neighbours, and as far again beyond the ends."""
    if geometric:
        return np.asarray(np.exp(_edges(np.log(values), False)))
    padded = np.pad(values, 1, "reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


@styled
def heat_map(
    run: Run, name: str | None = None, x: str | None = None, y: str | None = None
) -> Figure:
    """An answer over two swept numbers, beside its error in standard errors."""
    answers = answers_to(run, name)
    rows, x = _scalars(answers), _column(answers, x)
    y = _column(answers, y, int(axes_of(answers)[0] == x))
    rows = rows.dropna(subset=[x, y])
    if not all(answers.is_numeric(key) and rows[key].nunique() > 1 for key in {x, y}) or x == y:
        raise Unsupported("a heat map needs two numbers that were swept together")
    others = answers.free(rows, [x, y])
    slices = answers.groups(rows, others)
    rows = max(slices, key=lambda each: (each["n"].notna().any(), len(each)))
    rows = rows.assign(z=_scores(rows))
    xs, ys = (np.unique(rows[key].to_numpy(float)) for key in (x, y))
    if min(len(xs), len(ys)) < 2 or rows["estimate"].isna().all():
        raise Unsupported("a heat map needs two numbers that were swept together")
    logs = [canvas.is_geometric(each) for each in (xs, ys)]
    scored = bool(rows["z"].notna().any())
    figure, axes = canvas.grid(1, 1 + scored, 2.9, canvas.WIDTH if scored else 4.2, sharey=True)
    steep, reach = canvas.is_geometric(rows["estimate"].to_numpy(), 500), _reach(rows["z"])
    layers: list[tuple[str, str, Style]] = [
        ("estimate", answers.title, {"cmap": "viridis", "norm": LogNorm() if steep else None}),
        ("z", "error / s.e.", {"cmap": "PuOr_r", "norm": Normalize(-reach, reach)}),
    ]
    for ax, (column, title, colours) in zip(axes[0], layers, strict=False):
        if len(xs) * len(ys) <= 3 * len(rows):
            values = np.full((len(ys), len(xs)), np.nan)
            values[ys.searchsorted(rows[y]), xs.searchsorted(rows[x])] = rows[column]
            marks = ax.pcolormesh(*map(_edges, (xs, ys), logs), values, rasterized=True, **colours)
        else:
            size = min(8000 / len(rows), 30)
            marks = ax.scatter(rows[x], rows[y], size, rows[column], rasterized=True, **colours)
        figure.colorbar(marks, ax=ax, pad=0.03).ax.set_frame_on(False)
        failed = rows[rows["verdict"] == "fail"]
        mark = _FAIL | {"markersize": min(150 / max(len(xs), len(ys)) + 1, 6), "mew": 0.6}
        ax.plot(failed[x], failed[y], **mark, rasterized=len(failed) > MANY)
        ax.set(title=text(title, 80, 36), xlabel=text(answers.short(x)), facecolor="#999999")
        for axis, values, log in zip((ax.xaxis, ax.yaxis), (xs, ys), logs, strict=True):
            canvas.logarithmic(ax, *[axis.axis_name] * log)
            if len(values) <= 7:
                axis.set_ticks(values, [f"{value:.3g}" for value in values])
            elif not log:
                canvas.whole(axis, values)
    axes[0, 0].set_ylabel(text(answers.short(y)))
    figure.key(_flags(failed))
    if where := answers.setting(rows.iloc[0], others):
        figure.suptitle(text(where, 100), size="medium")
    return figure.say(
        f"{answers.asked} over {answers.short(x)} and {answers.short(y)}.",
        "On the right, each error over its standard error, which should look like noise." * scored,
        "Grey has no finite value."
        * bool(rows[["estimate", "z"][: 1 + scored]].isna().any(axis=None)),
        _left_out(answers),
    )
