import numpy as np
import pytest
from support import streams_beginning

from sojourn.streams.alias import AliasTable, step_one, walk

WEIGHTS = np.array([0.5, 1e-15, 0.3, 3e-9, 0.2 - 3e-9 - 1e-15])


def side_by_side(table, words):
    index = np.zeros((2, len(words)), int)
    walk(table, streams_beginning(words).state, index, np.empty(0), np.empty((0, 0)))
    return index[1]


def one_by_one(table, words):
    return np.array([step_one(table, 0, word) for word in words])


@pytest.mark.parametrize("step", [side_by_side, one_by_one])
@pytest.mark.parametrize(("size", "others"), [(5, 0), (1024, 0), (100_000, 20)])
def test_each_target_gets_its_share_of_all_the_words(step, size, others):
    """Within each of the eight slots, bisection finds the word at which the target changes."""
    targets = np.linspace(0, size - 1, 5).astype(int)
    table = AliasTable.of(np.array([0, *[5] * (1 + others)]), targets, WEIGHTS, size)
    first = np.arange(8, dtype=np.uint64) << 61
    own, other = step(table, first), step(table, first + (2**61 - 1))
    last = first
    for bit in range(60, -1, -1):
        last = np.where(step(table, last + 2**bit) == own, last + 2**bit, last)
    kept = last - first + 1
    shares = (np.bincount(own, kept, size) + np.bincount(other, 2**61 - kept, size)) / 2.0**64
    assert list(shares[targets]) == pytest.approx(WEIGHTS, rel=1e-14, abs=2.0**-64)
