import numpy as np
import pytest
from scipy import stats

from sojourn.streams.sfc64 import Streams
from sojourn.streams.variates import draw_binomial, draw_gamma, draw_poisson


@pytest.mark.parametrize(
    ("draw", "arguments", "law"),
    [
        (draw_gamma, (0.3,), stats.gamma(0.3)),
        (draw_gamma, (1e12,), stats.norm(1e12, 1e6)),
        (draw_poisson, (2.5,), stats.poisson(2.5)),
        (draw_poisson, (40.0,), stats.poisson(40)),
        (draw_poisson, (1e14,), stats.norm(1e14, 1e7)),
        (draw_binomial, (10.0, 0.3), stats.binom(10, 0.3)),
        (draw_binomial, (1e4, 0.999), stats.binom(10_000, 0.999)),
        (draw_binomial, (1e12, 3e-12), stats.poisson(3)),
    ],
)
def test_each_decile_holds_its_share(draw, arguments, law):
    state = Streams.block(1).state
    values = np.array([draw(state, i % 4096, *arguments) for i in range(40_000)])
    for x in law.ppf([0.001, *np.arange(1, 10) / 10, 0.999]):
        p = law.cdf(x)
        assert abs((values <= x).mean() - p) <= 4 * np.sqrt(p * (1 - p) / len(values))
