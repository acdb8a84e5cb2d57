"""Convergence diagnostics, after Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021).

Draws have a row per chain. A diagnostic that the draws do not define is None.
"""

import math

import numpy as np
from scipy import fft, special

from sojourn.arrays import Array


def _split(draws: Array) -> Array:
    half = draws.shape[1] // 2
    return np.vstack([draws[:, :half], draws[:, draws.shape[1] - half :]])


def _usable(draws: Array) -> bool:
    return draws.shape[1] >= 4 and bool(np.isfinite(draws).all() and draws.min() < draws.max())


def _normal_scores(draws: Array) -> Array:
    _, inverse, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    scores: Array = special.ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))
    return scores[inverse].reshape(draws.shape)


def _scale_reduction(draws: Array) -> float:
    n = draws.shape[1]
    if (draws == draws[:, :1]).all():
        return math.inf if draws.min() < draws.max() else math.nan
    within = draws.var(axis=1, ddof=1).mean()
    return math.sqrt((n - 1) / n + draws.mean(axis=1).var(ddof=1) / within)


def rhat(draws: Array) -> float | None:
    """Rank-normalised split R-hat: the larger of that of the draws and of their spread."""
    if not _usable(draws) or not _usable(halves := _split(draws)):
        return None
    folded = np.abs(halves - np.median(halves))
    bulk, tail = (_scale_reduction(_normal_scores(x)) for x in (halves, folded))
    return float(np.fmax(bulk, tail))


def ess(draws: Array) -> float | None:
    """The effective sample size of the mean, by Geyer's initial monotone sequence."""
    if not _usable(draws) or not _usable(halves := _split(draws)):
        return None
    n = halves.shape[1]
    means = halves.mean(axis=1)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(halves - means[:, None], length)
    autocovariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), length)[:n] / n
    within = autocovariance[0] * n / (n - 1)
    rho = 1 - (within - autocovariance) / (autocovariance[0] + means.var(ddof=1))
    rho[0] = 1.0
    pairs = rho[: 2 * max((n - 1) // 2, 1)].reshape(-1, 2).sum(axis=1)
    stop = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    last = rho[2 * stop] if pairs[stop] >= 0 else max(rho[2 * stop], 0.0)
    tau = -1 + 2 * np.minimum.accumulate(pairs[:stop]).sum() + last
    return float(halves.size / max(tau, 1 / math.log10(halves.size)))
