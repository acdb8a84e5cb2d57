"""Floats with an exponent that cannot overflow, for chains whose weights span 1e-5000 to 1.

A number is m 2^(512 e), stored as the complex m + e j with m between 2^-256 and 2^256. Scaling by
a power of two is exact, so wide arithmetic rounds just as ordinary arithmetic does.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sojourn.arrays import Array, inline, kernel

_EDGE, _UP, _DOWN = 2.0**256, 2.0**512, 2.0**-512
NOTHING = complex(0.0, -1e15)


@inline
def _tidy(m: float, e: float) -> complex:
    if abs(m) >= _EDGE:
        return complex(m * _DOWN, e + 1.0)
    if abs(m) < 1 / _EDGE:
        return complex(m * _UP, e - 1.0) if m != 0.0 else NOTHING
    return complex(m, e)


@inline
def widen(x: float) -> complex:
    once = _tidy(x, 0.0)
    return _tidy(once.real, once.imag)


@inline
def times(a: complex, b: complex) -> complex:
    return _tidy(a.real * b.real, a.imag + b.imag)


@inline
def over(a: complex, b: complex) -> complex:
    return _tidy(a.real / b.real, a.imag - b.imag)


@inline
def plus(a: complex, b: complex) -> complex:
    if a.imag == b.imag:
        return _tidy(a.real + b.real, a.imag)
    if a.imag < b.imag:
        a, b = b, a
    return _tidy(a.real + b.real * _DOWN, a.imag) if a.imag - b.imag == 1.0 else a


@kernel
def _widen(x: Array, out: Array) -> None:
    for i in range(len(x)):
        out[i] = widen(x[i])


@kernel
def _combine(op: int, a: Array, b: Array) -> None:
    for i in range(len(a)):
        a[i] = plus(a[i], b[i]) if op == 0 else times(a[i], b[i]) if op == 1 else over(a[i], b[i])


@kernel
def _push(x: Array, rows: Array, columns: Array, entries: Array, out: Array) -> None:
    for k in range(len(rows)):
        out[columns[k]] = plus(out[columns[k]], times(x[rows[k]], widen(entries[k])))


@dataclass(frozen=True, eq=False)
class Wide:
    """An array of wide numbers. Arithmetic takes ordinary floats on its right."""

    data: Array

    @classmethod
    def of(cls, x: "Wide | Array | float") -> "Wide":
        if isinstance(x, Wide):
            return x
        _widen(np.array(x, float).ravel(), (data := np.empty(np.shape(x), complex)).reshape(-1))
        return cls(data)

    @classmethod
    def exp(cls, logs: Array) -> "Wide":
        """In proportion to e^logs."""
        logs = np.maximum(logs - logs.max(), -1e15)
        exponents = np.round(logs / math.log(_UP))
        possible: Array = logs > -1e15
        return Wide(np.exp(logs - exponents * math.log(_UP)) + 1j * exponents) * possible

    def shares(self) -> "Wide":
        return self / self.sum()

    @classmethod
    def joined(cls, parts: "list[Wide]") -> Self:
        return cls(np.concatenate([part.data for part in parts], axis=-1))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> "Wide":
        return Wide(np.asarray(self.data[index]))

    def placed(self, index: Array, size: int) -> "Wide":
        """These numbers at `index`, among zeros."""
        data = np.full(size, NOTHING)
        data[index] = self.data
        return Wide(data)

    def _with(self, op: int, other: "Wide | Array | float") -> "Wide":
        a, b = (x.copy() for x in np.broadcast_arrays(self.data, Wide.of(other).data))
        _combine(op, a.reshape(-1), b.reshape(-1))
        return Wide(a)

    def __add__(self, other: "Wide | Array | float") -> "Wide":
        return self._with(0, other)

    def __mul__(self, other: "Wide | Array | float") -> "Wide":
        return self._with(1, other)

    def __truediv__(self, other: "Wide | Array | float") -> "Wide":
        return self._with(2, other)

    def __sub__(self, other: "Wide | Array | float") -> "Wide":
        return self + Wide.of(other) * -1.0

    def __abs__(self) -> "Wide":
        return self._with(1, np.sign(self.data.real))

    def __matmul__(self, matrix: Any) -> "Wide":
        """This row vector times a sparse matrix."""
        coo, out = matrix.tocoo(), np.full(matrix.shape[1], NOTHING)
        rows, columns = coo.row.astype(int), coo.col.astype(int)
        _push(np.ascontiguousarray(self.data), rows, columns, coo.data.astype(float), out)
        return Wide(out)

    def sqrt(self) -> "Wide":
        half, odd = np.divmod(self.data.imag, 2)
        factor: Array = _EDGE**odd
        return Wide(np.asarray(np.sqrt(self.data.real) + 1j * half)) * factor

    def sum(self) -> "Wide":
        top = complex(1.0, self.data.imag.max(initial=NOTHING.imag))
        return Wide.of(float((self / Wide(np.array(top))).floats().sum())) * Wide(np.array(top))

    @property
    def nonzero(self) -> Array:
        return np.asarray(self.data.real != 0)

    @np.errstate(over="ignore")
    def floats(self) -> Array:
        """Rounded to 0 or to infinity where they must be."""
        exponents = 512 * np.clip(self.data.imag, -4, 4).astype(int)
        return np.asarray(np.ldexp(self.data.real, exponents))

    @property
    def fits(self) -> Array:
        """Whether a float can hold each number to full precision."""
        size = np.abs(self.floats())
        return np.asarray(~self.nonzero | ((size > 1e-305) & (size < math.inf)))

    def log10(self) -> float:
        """Of the size of a single number."""
        return math.log10(abs(self.data.real)) + 512 * math.log10(2) * float(self.data.imag)
