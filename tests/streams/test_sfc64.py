import numpy as np
import pytest
from scipy import stats

from sojourn.streams.sfc64 import Streams, stream_key


def test_each_stream_is_numpys_sfc64_bit_for_bit():
    streams = Streams.block(stream_key("test"), size=5)
    states, bits = streams.state.copy(), streams.bits(100)
    for path in range(5):
        generator = np.random.SFC64()
        generator.state = generator.state | {"state": {"state": states[:, path].copy()}}
        assert (generator.random_raw(100) == bits[:, path]).all()


def test_the_streams_are_seeded_by_numpys_seed_sequence():
    seeds = np.random.SeedSequence(key := stream_key("test"), spawn_key=(3,))
    expected = Streams(np.ones((4, 100), np.uint64))
    expected.state[:3] = seeds.generate_state(300, np.uint64).reshape(100, 3).T
    assert (expected.bits(13)[-1] == Streams.block(key, 3, 100).bits(1)[0]).all()


def test_a_stream_does_not_depend_on_its_neighbours():
    whole, few = Streams.block(7), Streams.block(7, size=10)
    few.keep(np.array([3, 9]))
    assert (whole.bits(20)[:, [3, 9]] == few.bits(20)).all()


def test_keys_and_blocks_give_different_streams():
    firsts = [Streams.block(key, index).bits(1)[0] for key in (0, 1) for index in (0, 1)]
    assert len(np.unique(firsts)) == 4 * 4096


@pytest.mark.parametrize(
    ("draw", "law"), [("uniform", "uniform"), ("exponential", "expon"), ("normal", "norm")]
)
def test_draws_follow_their_laws(draw, law):
    values = getattr(Streams.block(0), draw)(100).ravel()
    assert stats.kstest(values, law).pvalue > 1e-3
