import math

import pytest
from scipy import stats
from support import assert_both, assert_simulated, exact

import sojourn as sj

STANDARD, DRIFTING = sj.Brownian(), sj.Brownian(drift=1.5, sigma=2)


@pytest.mark.parametrize(
    ("model", "question", "truth"),
    [
        (STANDARD, "P(max(X, until=1) > 1)", 2 * stats.norm.sf(1)),
        (STANDARD, "E(min(X, until=4))", -2 * math.sqrt(2 / math.pi)),
        (STANDARD, "P(hit(X == 2) < 3)", 2 * stats.norm.sf(2 / math.sqrt(3))),
        (STANDARD, "P(hit(X == 2) < hit(X == -1))", 1 / 3),
        (STANDARD, "E(hit(X in {-1, 2}))", 2),
        (STANDARD, "P(hit(abs(X) >= 1) > 1)", 0.3707774297995239),
        (STANDARD, "P(X(5) <= 3 | X(2) == 1)", stats.norm.cdf(2 / math.sqrt(3))),
        (STANDARD, "Var(X(1) | X(4) == 2)", 0.75),
        (STANDARD, "Corr(X(1), X(4))", 0.5),
        (DRIFTING, "Cov(X(0.2), X(3.5))", 0.8),
        (DRIFTING, "E(hit(X >= 3))", 2),
        (DRIFTING, "Var(hit(X >= 3))", 3 * 4 / 1.5**3),
        (DRIFTING, "P(hit(X <= -1) < inf)", math.exp(-0.75)),
        (sj.Brownian(sigma=0.3), "E(exp(X(2)))", math.exp(0.09)),
    ],
)
def test_no_grid_bias(model, question, truth):
    assert_both(model, question, truth, paths=100_000)


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ("E((max(X, until=1) - min(X, until=1))^2)", 4 * math.log(2)),
        ("P(max(abs(X), until=1) < 1)", 0.3707774297995239),
        ("E(max(X, until=hit(X in {-1, 2})))", math.log(3)),
        ("E(total(X^2, until=2))", 2),
    ],
)
def test_joint_extremes_and_integrals(question, truth):
    assert_simulated(STANDARD, question, truth)


def test_a_passage_time_without_drift_has_no_mean():
    assert exact(STANDARD, "E(hit(X == 1))") == math.inf
    assert sj.estimate(STANDARD, "E(hit(X == 1))", sj.MonteCarlo(paths=1000)).estimate is None
