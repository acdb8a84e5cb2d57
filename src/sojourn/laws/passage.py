"""Extremes and passage times of standard Brownian motion from 0 with a drift."""

import math
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.language.tree import Expr
from sojourn.laws.continuous import Continuous, knots_around
from sojourn.laws.law import Law


def reach(distance: float, drift: float) -> tuple[float, float]:
    """The chances of ever reaching a level `distance` above, and of never doing so."""
    exponent = 2 * min(drift, 0.0) * distance
    return math.exp(exponent), -math.expm1(exponent)


def exit_above(up: float, down: float, drift: float) -> float:
    """The chance of reaching `up` before -`down`."""
    if drift == 0:
        return down / (up + down)
    rate = -2 * abs(drift)
    return reach(up, drift)[0] * math.expm1(rate * down) / math.expm1(rate * (up + down))


def maximum(variable: Expr, drift: float, until: float) -> Law:
    """By the reflection principle; over all time, with a drift downward, it is exponential."""
    depth = 1 / abs(2 * drift) if drift else 1.0
    if until == math.inf:
        return Continuous(
            variable, lambda x: np.exp(-x / depth) / depth, lambda: knots_around(0, depth), 0.0
        )
    sd, shift = math.sqrt(until), drift * until

    def density(x: Array) -> Array:
        direct = np.exp(-(((x - shift) / sd) ** 2) / 2) * 2 / (sd * math.sqrt(math.tau))
        return np.asarray(
            direct - 2 * drift * np.exp(2 * drift * x + special.log_ndtr(-(x + shift) / sd))
        )

    knots = np.append(knots_around(max(shift, 0), sd), knots_around(0, min(depth, sd)))
    return Continuous(variable, density, lambda: knots[knots < max(shift, 0) + 64 * sd], 0.0)


def _passage_knots(distance: float, drift: float) -> Array:
    knots = knots_around(distance**2, distance**2)
    if drift:
        mean = distance / abs(drift)
        knots = np.append(knots, knots_around(mean, math.sqrt(mean) / abs(drift)))
    return knots[knots > 0]


def first_passage(variable: Expr, distance: float, drift: float) -> Law:
    """The inverse Gaussian law; defective against the drift, and Levy's law with none."""

    def density(t: Array) -> Array:
        return np.asarray(
            distance / np.sqrt(math.tau * t**3) * np.exp(-((distance - drift * t) ** 2) / (2 * t))
        )

    moments = (distance / drift, distance / drift**3) if drift > 0 else (math.inf, math.inf)
    return Continuous(
        variable,
        density,
        lambda: _passage_knots(distance, drift),
        least=0.0,
        never=lambda: reach(distance, drift)[1],
        moments=moments if drift >= 0 else None,
        order=math.inf if drift else 0.5,
    )


def exit_time(variable: Expr, up: float, down: float, drift: float) -> Law:
    """The time of reaching `up`, given that this comes before -`down`.

    That law is the same for a drift and its opposite. Images converge fast at short times, and
    the eigenfunction series at long ones.
    """
    width, drift = up + down, abs(drift)
    images, modes = up + 2 * width * np.arange(-5, 6), math.pi / width * np.arange(1, 9)

    def density(t: Array) -> Array:
        s = t[..., None]
        tilt = drift * up - drift**2 * s / 2
        short = images / np.sqrt(math.tau * s**3) * np.exp(tilt - images**2 / (2 * s))
        long = modes / width * np.sin(modes * up) * np.exp(tilt - modes**2 * s / 2)
        chance = exit_above(up, down, drift)
        return np.asarray(
            np.where(t < width**2 / 2, short.sum(axis=-1), long.sum(axis=-1)) / chance
        )

    return Continuous(variable, density, lambda: _passage_knots(up, drift), least=0.0)


def bridge_maximum(variable: Expr, end: float, until: float) -> Law:
    """Of a path that is at `end` at the time `until`."""
    least, sd = max(end, 0.0), math.sqrt(until)

    def exponent(x: Any) -> Any:
        return -2 * x * (x - end) / until

    return Continuous(
        variable,
        lambda x: 2 * (2 * x - end) / until * np.exp(exponent(x)),
        lambda: knots_around(least, min(sd, until / (abs(end) + 1e-300))),
        least,
        tails=lambda x: (-math.expm1(exponent(x)), math.exp(exponent(x))),
    )


@np.errstate(all="ignore")
def corridor(low: float, high: float, end: Array, variance: float) -> tuple[Array, Array]:
    """The chances that a bridge from 0 to `end` leaves (low, high), and that it stays within."""
    inside, width = (low < 0 < high) & (low < end) & (end < high), high - low
    if width == math.inf:
        level = high if high < math.inf else low
        exponent = -2 * level * (level - end) / variance
        leaves, stays = np.exp(exponent), -np.expm1(exponent)
    elif variance < width**2 / 2:
        shifts, x = width * np.arange(-6, 7), end[..., None]
        odd = np.exp(-2 * (high + shifts) * (high + shifts - x) / variance)
        even = np.exp(-2 * shifts * (shifts - x) / variance) * (shifts != 0)
        leaves = (odd - even).sum(axis=-1)
        stays = 1 - leaves
    else:
        modes = math.pi / width * np.arange(1, 9)
        waves = np.sin(-modes * low) * np.sin(modes * (end[..., None] - low))
        density = 2 / width * (waves * np.exp(-(modes**2) * variance / 2)).sum(axis=-1)
        stays = density * math.sqrt(math.tau * variance) * np.exp(end**2 / (2 * variance))
        leaves = 1 - stays
    return np.where(inside, leaves, 1.0), np.where(inside, stays, 0.0)
