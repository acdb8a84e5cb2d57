"""Numbers printed to the digits that their error supports."""

import math


def precise(value: float | None) -> str:
    return "" if value is None else f"{value:.10g}"


def count(value: float) -> str:
    """An estimated count, to three digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def rounded(value: float | None, error: float | None) -> str:
    """`value` down to the second significant digit of `error`."""
    if value is None or not math.isfinite(value) or error == 0:
        return precise(value)
    if error is None or not math.isfinite(error):
        return f"{value:.3g}"
    place = math.floor(math.log10(error)) - 1
    if value == 0 and place < -8:
        return "0"
    size = math.floor(math.log10(max(abs(value), error)))
    place = max(place, size - 11)
    if -5 < size < 8:
        return f"{round(value, -place) + 0.0:.{max(-place, 0)}f}"
    return f"{value:.{size - place}e}" if value else "0"
