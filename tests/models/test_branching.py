import math

import pytest
from scipy.special import lambertw
from support import assert_both, close, exact

import sojourn as sj

EXTINCTION = "P(hit(X == 0) < inf)"


@pytest.mark.parametrize(
    ("offspring", "start", "question", "truth"),
    [
        ([0.25, 0.25, 0.5], 1, EXTINCTION, 0.5),
        ([0.25, 0.25, 0.5], 3, EXTINCTION, 0.125),
        ({"geometric": 1.5}, 1, EXTINCTION, 2 / 3),
        ({"binomial": [2, 0.75]}, 1, EXTINCTION, 1 / 9),
        ({"poisson": 1.05}, 1, EXTINCTION, -lambertw(-1.05 * math.exp(-1.05)).real / 1.05),
        ({"geometric": 1}, 1, "P(X(9) == 0)", 0.9),
        ({"geometric": 1}, 1, "P(X(3) == 2)", 3 / 64),
        ({"negative_binomial": [1.2, 0.5]}, 2, "E(X(4))", 2 * 1.2**4),
        ({"poisson": 0.5}, 1, "E(total(X))", 2),
        ({"poisson": 0.5}, 1, "Var(X(2))", 0.5 * 0.5 * 1.5),
        ([0.5, 0.5], 1, "E(hit(X == 0))", 2),
        ([0, 1], 1, EXTINCTION, 0),
    ],
)
def test_textbook_answers(offspring, start, question, truth):
    assert_both(sj.Branching(offspring=offspring, start=start), question, truth)


def test_survival_keeps_its_digits_near_the_critical_mean():
    model = sj.Branching(offspring={"geometric": 1 + 1e-6})
    assert exact(model, "P(hit(X == 0) == inf)") == close(1e-6 / (1 + 1e-6), 1e-9)


def test_a_population_past_exact_integers_censors_only_questions_about_its_size():
    model, few = sj.Branching(offspring=[0.1, 0, 0, 0.9]), sj.MonteCarlo(paths=2000)
    assert sj.estimate(model, "E(X(80))", few).estimate is None
    assert sj.estimate(model, "P(X(80) > 0)", few).censored == 0


@pytest.mark.parametrize(
    ("offspring", "message"),
    [([0.5, 0.6], "sum to 1, not 1.1"), ({"poison": 1}, "did you mean poisson")],
)
def test_refusals(offspring, message):
    with pytest.raises(sj.InputError, match=message):
        sj.Branching(offspring=offspring)
