"""Each rule raises no more false alarms than it claims, and catches what it should."""

import numpy as np
import pytest
from scipy import stats

from sojourn.statistics.counts import Count
from sojourn.statistics.evidence import Evidence, Truth
from sojourn.statistics.means import Mean
from sojourn.statistics.moments import Moments
from sojourn.statistics.verdicts import joint_test, verdict


def mean_of(draws):
    return Mean.of(Moments.of(draws[None]))


def test_moments_merge_without_losing_digits():
    draws = 1e9 + np.random.default_rng(0).exponential(size=(2, 1000))
    merged, whole = Moments.of(draws[:, :300]) + Moments.of(draws[:, 300:]), draws - 1e9
    deviations = whole - whole.mean(axis=1, keepdims=True)
    assert merged.m2 == pytest.approx(deviations @ deviations.T, rel=1e-5)
    assert merged.m3[0, 0, 0] == pytest.approx((deviations[0] ** 3).sum(), rel=1e-5)


@pytest.mark.parametrize(("hits", "n"), [(0, 50), (3, 1000), (500, 1000), (20, 20)])
def test_a_probability_has_the_clopper_pearson_interval(hits, n):
    assert Count(hits, n).interval(0.05) == pytest.approx(stats.binomtest(hits, n).proportion_ci())


def test_one_hit_on_a_rare_event_is_no_alarm():
    assert not Count(1, 100_000).test(Truth(1e-6), 1e-7).rejected


def test_undecided_draws_widen_a_probability_and_withhold_its_estimate():
    summary = Count(400, 1000, censored=200).summary()
    assert summary.estimate is None
    assert summary.low < 0.4 and summary.high > 0.6


@pytest.mark.parametrize("sd", [None, np.sqrt((np.e - 1) * np.e)])
def test_skewed_means_raise_few_false_alarms(sd):
    rows = np.random.default_rng(0).lognormal(size=(2000, 2000))
    tests = [mean_of(row).test(Truth(np.exp(0.5), sd=sd), 0.01) for row in rows]
    assert sum(test.rejected for test in tests) <= stats.binom.isf(1e-4, len(rows), 0.01)
    assert sum(not test.invalid for test in tests) > len(rows) / 2


def test_a_law_catches_a_shift_too_slight_for_any_one_row():
    p = np.full(200, 1 / 200)
    counts = np.round(1e6 * p * np.repeat([1.015, 0.985], 100)).astype(int)
    rows = [(Count(int(k), 10**6), Truth(1 / 200)) for k in counts]
    assert not any(count.test(truth, 1e-3).rejected for count, truth in rows)
    assert joint_test(rows, 1e-3).rejected


def test_a_wide_interval_cannot_pass():
    assert verdict(Count(5, 10).test(Truth(0.5), 1e-3), 0.2).word == "inconclusive"
    assert verdict(Count(5000, 10_000).test(Truth(0.5), 1e-3), 0.2).word == "pass"


def test_evidence_survives_being_stored():
    mean = mean_of(np.random.default_rng(0).normal(size=10))
    assert Evidence.from_json(mean.to_json()) == mean
