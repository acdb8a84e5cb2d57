import math

import pytest
from scipy import stats
from support import assert_both, assert_simulated, close, exact

import sojourn as sj


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ("P(X(1) == 2 and X(3) == 5)", stats.poisson.pmf(2, 2) * stats.poisson.pmf(3, 4)),
        ("P(X(1) == 1 | X(4) == 3)", stats.binom.pmf(1, 3, 0.25)),
        ("Var(X(2) + X(5))", 4 * 4 + 6),
        ("E(hit(X >= 3))", 1.5),
        ("quantile(hit(X >= 3), 0.9)", stats.gamma.ppf(0.9, 3, scale=0.5)),
        ("E(next_jump(3))", 3.5),
        ("E(total(X, until=3))", 9),
    ],
)
def test_constant_rate(question, truth):
    assert_both(sj.Poisson(rate=2), question, truth)


def test_the_gap_around_a_fixed_time_is_longer_than_most():
    assert_simulated(sj.Poisson(rate=2), "E(next_jump(9) - last_jump(9))", 1 - math.exp(-18) / 2)


def test_far_tails_keep_their_digits():
    assert exact(sj.Poisson(rate=1), "P(X(1) > 60)") == close(stats.poisson.sf(60, 1))


@pytest.mark.parametrize(
    ("rate", "question", "truth"),
    [
        ("2*t", "E(X(3))", 9),
        ("2*t", "E(hit(X >= 1))", math.sqrt(math.pi) / 2),
        ("exp(-t)", "P(hit(X >= 1) == inf)", math.exp(-1)),
        ("0.05 if t < 2 else 20 if t < 3 else 0", "Var(X(4))", 20.1),
        ("0.05 if t < 2 else 20 if t < 3 else 0", "P(hit(X >= 1) < 2)", -math.expm1(-0.1)),
        ("5e4 * exp(-((t - 617.3) / 1e-4)^2)", "E(X(1000))", 5 * math.sqrt(math.pi)),
    ],
)
def test_varying_rate(rate, question, truth):
    assert_both(sj.NHPP(rate=rate), question, truth, rel=1e-8)


def test_a_negative_rate_is_an_error():
    with pytest.raises(sj.InputError, match="cannot be negative"):
        sj.estimate(sj.NHPP(rate="sin(t)"), "E(X(10))")


def test_thinning_declines_a_rate_that_has_no_bound():
    with pytest.raises(sj.Unsupported, match="bounded rate"):
        sj.estimate(sj.NHPP(rate="t^-0.5"), "E(X(1))")
