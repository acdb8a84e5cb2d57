import numpy as np
import pytest
from support import assert_near, close, exact

import sojourn as sj

TARGET = sj.PowerLaw(exponent=1.5, size=10)
K = np.arange(1, 11)
MEAN = (K**-0.5).sum() / (K**-1.5).sum()


@pytest.mark.parametrize(("proposal", "step"), [("walk", 1), ("uniform", 3), ("normal", 2.5)])
def test_metropolis_finds_the_mean_and_its_own_acceptance_rate(proposal, step):
    sampler, long = sj.Metropolis(proposal=proposal, step=step), sj.MCMC(draws=50_000)
    result = sj.estimate(TARGET, "E(X)", long, sampler=sampler)
    assert_near(result, MEAN)
    assert result.rhat < 1.01
    assert 0.7 < result.ess / result.ess_exact < 1.4
    truth = exact(TARGET, "acceptance", sampler=sampler)
    assert_near(sj.estimate(TARGET, "acceptance", long, sampler=sampler), truth)


def test_the_true_ess_of_a_two_state_chain():
    chain = sj.FiniteChain(matrix=[[0.9, 0.1], [0.2, 0.8]], start="stationary")
    assert sj.estimate(chain, "E(X)", sj.MCMC()).ess_exact == close(40_000 * 0.3 / 1.7)


def test_burn_in_removes_the_bias_of_the_start():
    far = sj.PowerLaw(exponent=1.5, size=10, start=10)
    none, auto = (sj.estimate(far, "E(X)", sj.MCMC(draws=500, burn_in=b)) for b in (0, "auto"))
    assert none.bias_exact > 0.3
    assert 0 < auto.bias_exact <= 0.1 * np.sqrt(exact(far, "asymptotic_variance(X)") / 2000)


def test_a_heavy_tail_that_fools_the_draws_is_flagged():
    heavy = sj.PowerLaw(exponent=2.5, size=1000, start=1)
    result = sj.estimate(heavy, "E(X)", sj.MCMC(draws=50_000))
    assert result.ess_exact == pytest.approx(1.2, abs=0.05)
    assert "exact ESS" in result.note


def test_a_chain_with_two_ends_is_declined():
    chain = sj.FiniteChain(matrix=[[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]], start=1)
    with pytest.raises(sj.Unsupported, match="2 closed classes"):
        sj.estimate(chain, "E(X)", sj.MCMC())
