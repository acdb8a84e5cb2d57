"""A block of SFC64 generators side by side, each equal bit for bit to NumPy's.

Because each path owns its generator, a path does not depend on when its neighbours stop.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sojourn.arrays import Array, inline, kernel
from sojourn.streams.elementary import cos_pi, log

BLOCK = 4096
SCHEME = 1  # Part of every key: raise it when any kernel's use of its stream changes.


def digest(content: object) -> str:
    """The SHA-256 of `content` as canonical JSON."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def stream_key(*content: object) -> int:
    """The key of the streams that belong to `content`."""
    return int(digest([SCHEME, *content]), 16)


@inline
def _step(a: Any, b: Any, c: Any, counter: Any) -> tuple[Any, Any, Any, Any, Any]:
    out = a + b + counter
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    return (
        out,
        b ^ (b >> np.uint64(11)),
        c + (c << np.uint64(3)),
        rotated + out,
        counter + np.uint64(1),
    )


@inline
def to_unit(bits: Any) -> float:
    """The midpoint of one of 2^52 equal parts of (0, 1), so never 0 or 1."""
    one_to_two = np.uint64((bits >> np.uint64(12)) | np.uint64(0x3FF << 52)).view(np.float64)
    return float(one_to_two - (1.0 - 2.0**-53))


@inline
def _to_normal(u: float, v: float) -> float:
    """Box and Muller's transform."""
    return float(np.sqrt(-2.0 * log(u)) * cos_pi(v))


@inline
def draw_uniform(s: Array, i: int) -> float:
    """The next uniform of stream `i`, for kernels that need an uneven number of draws."""
    out, s[0, i], s[1, i], s[2, i], s[3, i] = _step(s[0, i], s[1, i], s[2, i], s[3, i])
    return to_unit(out)


@kernel
def draw_normal(s: Array, i: int) -> float:
    u = draw_uniform(s, i)
    return _to_normal(u, draw_uniform(s, i))


@kernel
def _fill(a: Array, b: Array, c: Array, counter: Array, out: Array) -> None:
    for k in range(out.shape[0]):
        row = out[k]
        for i in range(len(row)):
            row[i], a[i], b[i], c[i], counter[i] = _step(a[i], b[i], c[i], counter[i])


@kernel
def _uniforms(bits: Array, out: Array) -> None:
    for i in range(len(bits)):
        out[i] = to_unit(bits[i])


@kernel
def _exponentials(u: Array) -> None:
    for i in range(len(u)):
        u[i] = -log(u[i])


@kernel
def _normals(u: Array, out: Array) -> None:
    for k in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[k, i] = _to_normal(u[2 * k, i], u[2 * k + 1, i])


@kernel
def _expand(pool: Array, out: Array) -> None:
    """What `SeedSequence.generate_state` gives, which takes longer than a short path does."""
    multiplier = np.uint32(0x8B51F9DD)
    for k in range(len(out)):
        word = pool[k % 4] ^ multiplier
        multiplier = np.uint32(multiplier * 0x58F38DED)
        word = np.uint32(word * multiplier)
        out[k] = word ^ (word >> 16)


@dataclass
class Streams:
    """One stream per path. Every draw has a row per step and a column per path."""

    state: Array

    @classmethod
    def block(cls, key: int, index: int = 0, size: int = BLOCK) -> Self:
        """The first `size` streams of block `index` under `key`."""
        words, state = np.empty(6 * size, np.uint32), np.ones((4, size), np.uint64)
        _expand(np.random.SeedSequence(key, spawn_key=(index,)).pool, words)
        state[:3] = words.view(np.uint64).reshape(size, 3).T
        streams = cls(state)
        streams.bits(12)  # The generator's own warm-up.
        return streams

    def __len__(self) -> int:
        return int(self.state.shape[1])

    def keep(self, paths: Array) -> None:
        """Drop every stream but those at the indices `paths`."""
        self.state = self.state.take(paths, axis=1)

    def bits(self, steps: int) -> Array:
        out = np.empty((steps, len(self)), np.uint64)
        a, b, c, counter = self.state
        _fill(a, b, c, counter, out)
        return out

    def uniform(self, steps: int) -> Array:
        """Uniform on the open interval (0, 1)."""
        out = np.empty((steps, len(self)))
        _uniforms(self.bits(steps).ravel(), out.ravel())
        return out

    def exponential(self, steps: int) -> Array:
        out = self.uniform(steps)
        _exponentials(out.ravel())
        return out

    def normal(self, steps: int) -> Array:
        out = np.empty((steps, len(self)))
        _normals(self.uniform(2 * steps), out)
        return out

    def choice(self, probabilities: Array) -> Array:
        """One index per path, by inverting the distribution function."""
        cumulative = np.cumsum(probabilities)
        return np.asarray(np.searchsorted(cumulative, self.uniform(1)[0] * cumulative[-1]))
