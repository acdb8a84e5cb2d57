"""Each sampler's draws against its own kernel, and each kernel against its target."""

import math

import numpy as np
import pytest
from scipy import integrate, stats
from support import assert_both, assert_near, assert_simulated, close, exact

import sojourn as sj

LINE = {"weights": [1, 5, 0, 2, 3, 8], "start": 3}
GRID = {"weights": [[1, 2, 3], [4, 0, 6], [2, 2, 1]], "start": [1, 2]}
LOPSIDED = np.triu(np.ones((6, 6)), -2) / np.triu(np.ones((6, 6)), -2).sum(axis=1, keepdims=True)
SPINS = sj.Ising(edges=[[0, 1], [1, 2], [2, 0]], beta=-0.6, field=0.3, start=[1, 1, -1])
KEYS = sj.Cipher(
    alphabet="abc", pairs=[[1, 7, 2], [2, 1, 7], [6, 3, 1]], ciphertext="cabcb", start="102"
)


@pytest.mark.parametrize(
    ("target", "sampler"),
    [
        (sj.Table(**LINE), sj.Metropolis(proposal="uniform", step=2)),
        (sj.Table(**LINE), sj.Metropolis(proposal="normal", step=1.7)),
        (sj.Table(**LINE), sj.Metropolis(proposal="flip")),
        (sj.Table(**LINE), sj.Metropolis(proposal="independent", weights=[3, 1, 1, 2, 5, 1])),
        (sj.Table(**LINE), sj.Metropolis(matrix=LOPSIDED)),
        (sj.Table(**LINE), sj.Tempering(proposal="uniform", step=2, replicas=3)),
        (sj.Table(**GRID), sj.Metropolis(proposal="walk")),
        (sj.Table(**GRID), sj.Metropolis(proposal="independent")),
        (sj.Table(**GRID), sj.Gibbs()),
        (SPINS, sj.Gibbs(scan="random")),
        (SPINS, sj.Gibbs()),
        (SPINS, sj.Metropolis()),
        (sj.Ising(grid=[2, 2], beta=0.4, field=0.3, start=1), sj.Checkerboard()),
        (KEYS, sj.Metropolis()),
        (KEYS, sj.Tempering(replicas=4, hottest=5)),
    ],
)
@pytest.mark.parametrize("steps", [1, 3])
def test_draws_follow_the_kernel_and_it_keeps_the_target(target, sampler, steps):
    state = " + ".join(f"{10**k} * X[{k}]@" for k in range(target.space.dimension))
    later = f"law({state.replace('@', f'({steps})')})"
    truth = exact(target, later, sampler=sampler)
    drawn = sj.estimate(target, later, sj.MonteCarlo(paths=40_000), sampler=sampler).estimate
    assert [*drawn.index] == [*truth.index]
    assert stats.chisquare(40_000 * drawn, 40_000 * truth).pvalue > 1e-4
    limit = exact(target, f"law({state.replace('@', '(5000)')})", sampler=sampler)
    np.testing.assert_allclose(limit, exact(target, f"law({state.replace('@', '')})"), rtol=1e-9)


@pytest.mark.parametrize(
    "sampler",
    [
        sj.Metropolis(step=2.4),
        sj.Metropolis(proposal="uniform", step=3),
        sj.Metropolis(proposal="independent", centre=1, step=2),
    ],
)
def test_a_real_metropolis_step_against_quadrature(sampler):
    target = sj.Density(
        log_density="2 * log(x) - x", variables={"x": {"start": 1, "above": 0}}, start="stationary"
    )
    assert_simulated(
        target, "E(x(0) * x(1))", exact(target, "E(x(0) * x(1))", sampler=sampler), sampler=sampler
    )
    accepted = sj.estimate(target, "acceptance", sj.MCMC(), sampler=sampler)
    assert_near(accepted, exact(target, "acceptance", sampler=sampler))


def test_the_acceptance_of_normal_steps_on_a_normal():
    sampler = sj.Metropolis(step=2.4)
    assert exact(sj.Normal(), "acceptance", sampler=sampler) == close(
        2 / math.pi * math.atan(2 / 2.4), 1e-9
    )


def test_a_slice_step_is_uniform_on_the_slice():
    """From x the slice is (-r, r), where r^2 is x^2 plus twice an exponential."""
    chance = integrate.quad(
        lambda e: math.exp(-e) * min(0.5 / math.sqrt(1 + 2 * e), 1), 0, math.inf
    )[0]
    for question, truth in (("P(abs(X(1)) < 0.5)", chance), ("E(X(1)^2)", 1), ("E(X(1))", 0)):
        assert_simulated(sj.Normal(start=1), question, truth, sampler=sj.Slice(width=0.3))


@pytest.mark.parametrize("scan", ["systematic", "random"])
def test_a_gibbs_step_on_a_normal(scan):
    target = sj.Normal(mean=[1, 2, 3], sd=[1, 2, 0.5], correlation=0.6, start=[4, 0, 0])
    for question in ("E(X[1](1))", "Var(X[2](2))", "Cov(X[0](1), X[1](3))"):
        assert_simulated(
            target,
            question,
            exact(target, question, sampler=sj.Gibbs(scan=scan)),
            sampler=sj.Gibbs(scan=scan),
        )


@pytest.mark.parametrize(
    "sampler", [sj.Adaptive(), sj.Slice(), sj.Gibbs(), sj.Metropolis(), sj.Tempering()]
)
def test_every_real_sampler_keeps_its_target(sampler):
    target = sj.Normal(sd=[1, 3], correlation=0.7)
    assert_near(sj.estimate(target, "E(X[0] * X[1])", sj.MCMC(draws=40_000), sampler=sampler), 2.1)


def test_adaptation_finds_awkward_scales_and_then_stops():
    target = sj.Normal(sd=[1e-3, 1e3], correlation=0.95)
    tuned, untuned = (sj.estimate(target, "E(X[1])", sj.MCMC(burn_in=b)) for b in (3000, 0))
    assert_near(tuned, 0)
    assert tuned.ess > 2000 and 0.2 < tuned.acceptance < 0.5
    assert untuned.acceptance < 0.01


def test_with_no_burn_in_the_adaptive_sampler_is_plain_metropolis():
    truth = exact(sj.Normal(start="stationary"), "E(X(0) * X(1))", sampler=sj.Metropolis(step=3))
    assert_simulated(
        sj.Normal(start="stationary"), "E(X(30) * X(31))", truth, sampler=sj.Adaptive(step=3)
    )


BETA = sj.Density(
    log_density="log(p) + 4 * log(1 - p)", variables={"p": {"start": 0.5, "above": 0, "below": 1}}
)


@pytest.mark.parametrize(
    ("target", "sampler", "question", "truth"),
    [
        (sj.Normal(mean=2, sd=3), sj.InverseCDF(), "P(X > 8)", stats.norm.sf(2)),
        (BETA, sj.InverseCDF(), "E(p)", 2 / 7),
        (BETA, sj.Rejection(), "Var(p)", 10 / 49 / 8),
        (sj.HardCore(grid=4), sj.Rejection(), "E(occupied)", 1.25),
        (sj.Normal(dimension=2), sj.BoxMuller(), "P(norm(X) <= 1)", 1 - math.exp(-0.5)),
        (sj.Normal(dimension=5, correlation=0.3), sj.Cholesky(), "Var(X[0] + X[4])", 2.6),
    ],
)
def test_direct_samplers(target, sampler, question, truth):
    assert_both(target, question, truth, rel=1e-9, sampler=sampler)


def test_hopeless_rejection_is_declined():
    with pytest.raises(sj.Unsupported, match=r"rejection keeps under.*mcmc"):
        sj.estimate(sj.HardCore(grid=100), "E(occupied)", sampler=sj.Rejection())


def test_the_full_cross_of_samplers_and_targets_runs():
    rows = sj.run(
        "model=table,cipher,banana",
        "sampler=glob(*)",
        "estimator=mcmc,monte_carlo",
        "estimator.paths=2000",
        "estimator.draws=500",
    )
    assert not rows.verdict.isin(["error", "fail"]).any()
    assert rows[rows.verdict == "unsupported"].note.notna().all()


def test_a_sweep_too_dense_to_list_still_has_a_true_ess():
    target = sj.Ising(grid=[4, 4], beta=0.3)
    result = sj.estimate(target, "E(energy)", sj.MCMC(draws=50_000))
    assert result.ess == pytest.approx(result.ess_exact, rel=0.1)
    assert 0 < exact(target, "spectral_gap") < 1


def test_a_million_states_along_a_line_have_a_true_ess():
    result = sj.estimate(sj.PowerLaw(exponent=4.5, size=10**6, start=1), "P(X == 1)", sj.MCMC())
    assert result.ess_exact > 1000 and result.bias_exact is not None


@pytest.mark.parametrize(
    ("target", "observable"),
    [
        (sj.Ising(grid=[4, 6], periodic=True, beta=0.3, field=0.1), "energy"),
        (sj.Ising(grid=[5, 130], beta=-0.35, field=0.4), "magnetization"),
        (sj.Ising(grid=[3, 7], beta=0.3), "energy"),
        (sj.HardCore(grid=[6, 9], fugacity=1.5), "occupied"),
        (sj.HardCore(grid=100), "occupied"),
    ],
)
def test_a_checkerboard_keeps_its_target(target, observable):
    result = sj.estimate(target, f"E({observable})", sj.MCMC(), sampler=sj.Checkerboard())
    assert_near(result, exact(target, f"E({observable})"))


def test_a_checkerboard_keeps_a_chance_finer_than_its_sixteen_bits():
    target = sj.HardCore(grid=[8, 200], fugacity=4e-6)
    result = sj.estimate(target, "E(occupied)", sj.MCMC(), sampler=sj.Checkerboard())
    assert_near(result, exact(target, "E(occupied)"))
