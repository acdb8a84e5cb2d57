"""Inputs on which a plausible method gives a wrong number, crashes or hangs."""

import math
import warnings

import mpmath
import numpy as np
import pytest
from scipy import sparse
from support import assert_both, assert_near, assert_simulated, close, exact

import sojourn as sj

SHORT = [[0.33333] * 3 + [0], [0, 0.5, 0.25, 0.25], [0.2, 0, 0.3, 0.5], [0.6, 0.4, 0, 0]]
TWO_ENDS = [
    [0.2, 0.8, 0, 0, 0],
    [0.6, 0.4, 0, 0, 0],
    [0.1, 0, 0.5, 0.4, 0],
    [0, 0, 0, 0.9, 0.1],
    [0, 0, 0, 0.3, 0.7],
]


def ruin(p, size, start):
    ends = {"capacity": size, "absorbing": [0, size], "start": start}
    return sj.BirthDeath(birth=p, death=1 - p, time="discrete", **ends)


def log10_in(result):
    assert result.estimate is None
    return float(result.note.rpartition(" ")[2])


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_a_short_row_is_repaired_once_for_both_routes(store):
    chain = sj.FiniteChain(matrix=store(SHORT), states=[*"abcd"], start="a")
    with pytest.warns(UserWarning, match=r"rescaled.*a \(0.99999\)"):
        for state, share in zip("abcd", [23 / 93, 10 / 31, 65 / 279, 55 / 279], strict=True):
            assert_both(chain, f'P(X == "{state}")', share)
        assert sj.estimate(chain, 'P(X(1) == "d")', sj.MonteCarlo(paths=2e6)).estimate == 0


def test_rows_off_by_a_rounding_error_need_no_notice():
    matrix = [[0.7, 0.2, 0.1], [0.33, 0.56, 0.11], [0.06, 0.57, 0.37]]
    with warnings.catch_warnings(action="error"):
        assert_both(sj.FiniteChain(matrix=matrix), "P(X == 0)", 143 / 309)


def test_two_closed_classes_have_no_one_stationary_law():
    description = sj.describe(sj.FiniteChain(matrix=TWO_ENDS))
    assert description.stationary is None and "not unique" in description.notes["stationary"]
    first, second = description.stationary_by_class
    assert first.to_dict() == close({0: 3 / 7, 1: 4 / 7})
    assert second.to_dict() == close({3: 3 / 4, 4: 1 / 4})
    with pytest.raises(sj.InputError, match=r"set model\.start"):
        exact(sj.FiniteChain(matrix=TWO_ENDS), "law(X)")
    for state, share in enumerate([3 / 35, 4 / 35, 0, 3 / 5, 1 / 5]):
        assert_both(sj.FiniteChain(matrix=TWO_ENDS, start=2), f"P(X == {state})", share)


def test_a_row_is_the_state_that_is_left():
    matrix = np.array([[0.1, 0.6, 0.3], [0, 0.2, 0.8], [0.5, 0, 0.5]])
    assert_both(sj.FiniteChain(matrix=matrix), "P(X == 1)", 15 / 71)
    with pytest.raises(sj.InputError, match="its columns do, so transpose it"):
        sj.FiniteChain(matrix=matrix.T)


def test_tiny_leaks():
    matrix = [[0.25, 0.75, 2e-20, 0], [0.5, 0.5, 0, 7e-20], [0, 0, 1, 0], [0, 0, 0, 1]]
    chain = sj.FiniteChain(matrix=matrix, states=[*"uvAB"], start="u")
    assert sj.describe(chain).transient_states == ["u", "v"]
    assert exact(chain, 'P(hit(X == "A") < inf)') == close(0.16, 1e-13)
    assert exact(chain, 'E(hit(X in {"A", "B"}))') == close(2e19, 1e-13)
    result = sj.estimate(chain, 'E(hit(X in {"A", "B"}))', sj.MonteCarlo(max_steps=1000))
    assert result.estimate is None and result.censored == result.n


@pytest.mark.parametrize(
    ("start", "to_3", "to_0", "chance"),
    [(0, 7.5, 0, 1), (1, 5.5, math.inf, 1 / 3), (2, 2.5, math.inf, 0), (3, 0, math.inf, 0)],
)
def test_a_mean_is_infinite_exactly_when_the_target_may_be_missed(start, to_3, to_0, chance):
    matrix = [[0.5, 0.5, 0, 0], [0.25, 0.25, 0.5, 0], [0, 0, 0.6, 0.4], [0, 0, 0.1, 0.9]]
    chain = sj.FiniteChain(matrix=matrix, start=start)
    assert_both(chain, "E(hit(X == 3))", to_3)
    assert_both(chain, "E(hit(X == 0))", to_0)
    assert_both(chain, "P(hit(X == 0) < inf)", chance)


def test_a_state_with_no_exit_rate():
    chain = sj.BirthDeath(birth=[0, 1, 2, 0], death=[0, 2, 4, 6], time="continuous", start=2)
    jumps = [[1, 0, 0, 0], [2 / 3, 0, 1 / 3, 0], [0, 2 / 3, 0, 1 / 3], [0, 0, 1, 0]]
    assert np.allclose(sj.describe(chain).jump_chain, jumps)
    assert_both(chain, "E(hit(X == 0))", 1)
    for state, share in enumerate([0.62014553, 0.22686866, 0.10688656, 0.04609925]):
        assert_both(chain, f"P(X(1) == {state})", share, rel=2e-7)


def test_a_long_ruin_problem_neither_overflows_nor_cancels():
    assert exact(ruin(0.5, 100_000, 30_000), "E(hit(X in {0, 1e5}))") == close(21e8, 1e-12)
    odds = mpmath.mpf(1 - 0.4) / 0.4
    assert exact(ruin(0.4, 5000, 4000), "P(hit(X == 5000) < inf)") == close(
        float(odds**-1000), 1e-12
    )
    hopeless = sj.estimate(ruin(0.4, 5000, 1000), "P(hit(X == 5000) < inf)", sj.Exact())
    assert log10_in(hopeless) == close(float(mpmath.log10(odds**-4000)))
    # Given that it is won, the game goes as if the odds were reversed.
    won = "E(hit(X == 5000) | hit(X == 5000) < inf)"
    assert exact(ruin(0.4, 5000, 1000), won) == close(4000 / 0.2)


def test_a_finite_time_beyond_floating_point_is_null_with_its_logarithm():
    climb = sj.BirthDeath(birth=1, death=2, time="continuous", capacity=2000, start=0)
    mean, variance = (sj.estimate(climb, f"{s}(hit(X == 2000))", sj.Exact()) for s in ("E", "Var"))
    assert log10_in(mean) == close(2001 * math.log10(2))
    assert log10_in(variance) == close(4002 * math.log10(2))
    assert exact(climb, "P(hit(X == 2000) < inf)") == 1


def test_the_way_out_of_a_well_too_deep_for_floating_point():
    well = {"birth": "2 if n <= 2000 else 1", "death": "1 if n < 2000 else 2", "time": "continuous"}
    chain = sj.BirthDeath(**well, capacity=4000, absorbing=[0, 4000], start=2000)
    assert exact(chain, "P(X == 0)") == close(0.5, 1e-12)


def test_a_loss_system_with_thousands_of_servers():
    lost = mpmath.mpf(1)
    for servers in range(1, 5001):
        lost = 4500 * lost / (servers + 4500 * lost)
    system = sj.BirthDeath(birth=4500, death="n", time="continuous", capacity=5000)
    assert exact(system, "P(X == 5000)") == close(float(lost), 1e-12)
    empty = sj.estimate(system, "P(X == 0)", sj.Exact())
    assert log10_in(empty) == close(-4500 / math.log(10))


def test_a_tiny_spectral_gap_keeps_its_digits():
    matrix = [[0.5, 0.5, 0, 0], [0.5, 0.5, 1e-20, 0], [0, 1e-20, 0.5, 0.5], [0, 0, 0.5, 0.5]]
    chain = sj.FiniteChain(matrix=matrix)
    assert exact(chain, "spectral_gap") == close(1e-20)
    assert exact(chain, "mixing_time(0.25)") == close(math.log(2) * 1e20, 1e-9)


def test_a_drifting_walk_has_real_eigenvalues():
    """Its matrix is so far from normal that a general routine scatters them over the plane."""
    walk = sj.BirthDeath(birth=0.1, death=0.9, time="discrete", capacity=199)
    assert exact(walk, "spectral_gap") == close(1 - 0.6 * math.cos(math.pi / 200))
    assert np.isreal(sj.describe(walk).eigenvalues).all()


def test_a_discounted_total_needs_no_horizon():
    chain = sj.FiniteChain(
        matrix=[[0.9, 0.1], [0, 1]], start=0, observables={"cost": {0: 10, 1: 1}}
    )
    truth = 9 / (1 - 0.9 / 1.035) + 1 / (1 - 1 / 1.035)
    assert_both(chain, "E(total(cost / 1.035^t))", truth)
    rates = sj.FiniteChain(matrix=[[0, 2], [0, 0]], time="continuous", start=0)
    assert_both(rates, "E(total(X * exp(-t), until=3))", -math.expm1(-3) + math.expm1(-9) / 3)
    assert_both(rates, "E(exp(-3 * hit(X == 1)))", 2 / 5)


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ("P(total(X == 5) == 3)", 0.8**2 * 0.2),
        ("P(total(X == 5, until=3) == 2)", 0.5),
        ("quantile(total(X == 5, until=hit(X == 4)), 0.9)", 3),
        ("P(max(X, until=hit(X == 0)) >= 8)", 5 / 8),
        ("E(min(X, until=inf))", sum(1 - 5 / (10 - k) for k in range(5))),
        ("P(X(hit(X in {2, 7})) == 7)", 0.6),
        ("E(0.5^hit(X in {4, 7}))", 4 / 15 + 1 / 15),
    ],
)
def test_laws_of_totals_extremes_and_exits(question, truth):
    assert_both(ruin(0.5, 10, 5), question, truth)


def test_chains_and_cycles_agree_on_a_periodic_chain():
    flip = sj.FiniteChain(matrix=[[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]], start=0)
    assert_simulated(flip, "P(X == 0)", 0.25)
    assert_near(sj.estimate(flip, "P(X == 0)", sj.MCMC()), 0.25)


def test_a_total_whose_end_comes_before_its_start():
    chain = sj.FiniteChain(matrix=[[0, 1, 0], [0, 0, 1], [0, 0, 1]], start=0)
    assert_both(chain, "E(total(X, since=4, until=hit(X == 2)))", 0)


def test_eigenvalues_are_right_or_left_out():
    streak = sj.FiniteChain(
        formula="0.1 * (j == 0) + 0.9 * (j == min(i + 1, 99))", states=range(100)
    )
    assert sj.describe(streak).eigenvalues == [1] + [0] * 99
    assert exact(sj.Pattern(word="H" * 20), "spectral_gap") == 1
    stiff = sj.FiniteChain(
        matrix=[[0, 1e10, 0], [1e10, 0, 1e-10], [0, 1e-10, 0]], time="continuous"
    )
    description = sj.describe(stiff)
    assert description.eigenvalues is None and "rounding" in description.notes["eigenvalues"]
    assert description.spectral_gap == close(1.5e-10)


def test_a_hit_that_hardly_ever_fails_still_has_no_mean():
    chain = sj.FiniteChain(matrix=[[0.5, "rest", 1e-9], [0, 1, 0], [0, 0, 1]], start=0)
    assert sj.estimate(chain, "E(hit(X == 1))").estimate is None
    assert sj.estimate(chain, "E(hit(X == 1) | hit(X == 1) < inf)").stderr > 0
