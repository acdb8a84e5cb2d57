"""Walker's alias method: a step from any row of a sparse matrix with one word of random bits.

A row is padded to a power of two. The top bits of the word pick a slot and the others are compared
with its threshold, so that even a rare transition keeps its probability to within 2^-64.
"""

from typing import Any

import numpy as np

from sojourn.arrays import Array, kernel


@kernel
def _build(
    starts: Array, targets: Array, weights: Array, offsets: Array, thresholds: Array, choices: Array
) -> None:
    for state in range(len(starts) - 1):
        first, count = starts[state], starts[state + 1] - starts[state]
        base, size = offsets[state], offsets[state + 1] - offsets[state]
        share, target = np.zeros(size), np.full(size, state)
        total = 0.0
        for k in range(count):
            total += weights[first + k]
        for k in range(count):
            share[k], target[k] = weights[first + k] / total * size, targets[first + k]
        # Slots with too little are stacked from the left, those with too much from the right.
        stack, small, large = np.empty(size, np.int64), 0, size
        for k in range(size):
            choices[base + k, 0] = choices[base + k, 1] = target[k]
            if share[k] < 1.0:
                stack[small], small = k, small + 1
            else:
                stack[large - 1], large = k, large - 1
        while small > 0 and large < size:
            low, high = stack[small - 1], stack[large]
            thresholds[base + low] = np.uint64(share[low] * 2.0**64)
            choices[base + low, 1] = target[high]
            share[high] -= 1.0 - share[low]
            small -= 1
            if share[high] < 1.0:
                stack[small], small, large = high, small + 1, large + 1


@kernel
def _walk(
    offsets: Array, widths: Array, thresholds: Array, choices: Array, bits: Array, index: Array
) -> None:
    for k in range(len(bits)):
        for i in range(bits.shape[1]):
            state, word = np.uint64(index[k, i]), bits[k, i]
            slot = np.uint64(offsets[state]) + (word >> (np.uint64(64) - widths[state]))
            index[k + 1, i] = choices[slot, np.uint64((word << widths[state]) >= thresholds[slot])]


class AliasTable:
    """Draws in proportion to the entries of each row. A state with an empty row stays put."""

    def __init__(self, matrix: Any) -> None:
        self.widths = np.ceil(np.log2(np.maximum(np.diff(matrix.indptr), 2))).astype(np.uint64)
        self.offsets = np.append(0, np.cumsum(2 ** self.widths.astype(int)))
        self.thresholds = np.zeros(self.offsets[-1], np.uint64)
        self.choices = np.empty((self.offsets[-1], 2), np.int32)
        starts, targets = matrix.indptr.astype(int), matrix.indices.astype(int)
        _build(starts, targets, matrix.data, self.offsets, self.thresholds, self.choices)

    def walk(self, bits: Array, index: Array) -> None:
        """Fill the rows of `index` after the first, using a row of `bits` for each."""
        _walk(self.offsets, self.widths, self.thresholds, self.choices, bits, index)
