"""log, exp and cos from additions, products and quotients alone.

The C library's versions differ in the last bit between machines and stop loops from vectorising.
These are series on a reduced argument, good to a few units in the last place.
"""

import math

import numpy as np

from sojourn.arrays import inline

# ln 2 in two parts, so that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

_ATANH = tuple(1 / k for k in range(21, 0, -2))
_EXP = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_SIN = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(21, 0, -2))


@inline
def _horner(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inline
def log(x: float) -> float:
    """The logarithm of a positive normal float: x = 2^e m, and log m = 2 atanh((m-1)/(m+1))."""
    bits = np.float64(x).view(np.int64)
    e = (bits - _SQRT_HALF_BITS) >> 52
    m = np.float64(np.int64(bits - (e << 52)).view(np.float64))
    s = (m - 1.0) / (m + 1.0)
    return float(e * _LN2_HIGH + (2.0 * s * _horner(_ATANH, s * s) + e * _LN2_LOW))


@inline
def exp(x: float) -> float:
    """e^x for x < 709; 0 below -708."""
    e = np.floor(max(x, -708.0) / math.log(2.0) + 0.5)
    r = (x - e * _LN2_HIGH) - e * _LN2_LOW
    power_of_two = np.int64((np.int64(e) + 1023) << 52).view(np.float64)
    return float(_horner(_EXP, r) * power_of_two) if x > -708.0 else 0.0


@inline
def cos_pi(u: float) -> float:
    """cos(pi u) for u in [0, 1]."""
    x = math.pi * (0.5 - u)
    return x * _horner(_SIN, x * x)
