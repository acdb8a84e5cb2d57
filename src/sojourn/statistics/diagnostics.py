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


def _autocovariance(draws: Array) -> Array:
    """Of each chain about its own mean, averaged over the chains."""
    n = draws.shape[1]
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(draws - draws.mean(axis=1, keepdims=True), length)
    return np.asarray(fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), length)[:n] / n)


def autocorrelation(draws: Array, lags: int) -> list[float]:
    """At lags 1 to `lags`, or at none if no chain moves."""
    if not _usable(draws) or (draws == draws[:, :1]).all():
        return []
    covariances = _autocovariance(draws)
    return [*map(float, covariances[1 : lags + 1] / covariances[0])]


def ess(draws: Array) -> float | None:
    """The effective sample size of the mean."""
    return _ess(_split(draws)) if _usable(draws) else None


def ess_bulk(draws: Array) -> float | None:
    """That of the ranks, which exists even where the variance does not."""
    return _ess(_normal_scores(_split(draws))) if _usable(draws) else None


def ess_tail(draws: Array) -> float | None:
    """The smaller of those of the 5% and the 95% quantiles."""
    if not _usable(draws):
        return None
    sizes = [ess(1.0 * (draws <= end)) for end in np.quantile(draws, [0.05, 0.95])]
    # Where ties fill one tail it sets no limit but the number of draws, as in ArviZ.
    return min(size or _split(draws).size for size in sizes) if any(sizes) else None


def mcse_sd(draws: Array) -> float | None:
    """The standard error of the sd, by the delta method."""
    squares = (draws - draws.mean()) ** 2 if _usable(draws) else draws
    if (size := ess(squares)) is None:
        return None
    return math.sqrt(squares.var() / size / squares.mean() / 4)


def _ess(halves: Array) -> float | None:
    """By Geyer's initial monotone sequence."""
    if not halves.min() < halves.max():
        return None
    n, means, autocovariance = halves.shape[1], halves.mean(axis=1), _autocovariance(halves)
    within = autocovariance[0] * n / (n - 1)
    rho = 1 - (within - autocovariance) / (autocovariance[0] + means.var(ddof=1))
    rho[0] = 1.0
    pairs = rho[: 2 * max((n - 1) // 2, 1)].reshape(-1, 2).sum(axis=1)
    stop = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    last = rho[2 * stop] if pairs[stop] >= 0 else max(rho[2 * stop], 0.0)
    tau = -1 + 2 * np.minimum.accumulate(pairs[:stop]).sum() + last
    return float(halves.size / max(tau, 1 / math.log10(halves.size)))
