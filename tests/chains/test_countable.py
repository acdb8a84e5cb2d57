import math

import pytest
from support import assert_both, close, exact

import sojourn as sj


def chain(birth, death, start=0):
    return sj.BirthDeath(birth=birth, death=death, time="continuous", start=start)


@pytest.mark.parametrize(
    ("birth", "death", "kind"),
    [
        ("0.999 * n + 1", "n", "positive recurrent"),
        ("1.001 * n + 1", "n", "transient"),
        ("2.999", "min(n, 3)", "positive recurrent"),
        ("3", "min(n, 3)", "null recurrent"),
        ("n + 1", "n", "null recurrent"),
        ("n + 2", "n", "transient"),
        ("1", "1 + 1/n", "null recurrent"),
        ("1", "1 + 3/n", "positive recurrent"),
        ("(n + 1)^2", "(n + 1)^2", "positive recurrent"),
        ("sqrt(n + 1)", "sqrt(n + 1)", "null recurrent"),
        ("5", "log(n + 1)", "positive recurrent"),
        ("n + 1", "0", "transient"),
    ],
)
def test_recurrence(birth, death, kind):
    assert sj.describe(chain(birth, death)).recurrence == kind


def test_what_cannot_be_decided_is_said_to_be_so():
    model = chain(1, "1 + 1 / (n * log(n + 1))")
    description = sj.describe(model)
    assert description.recurrence is None and "undecided" in description.notes["recurrence"]
    with pytest.raises(sj.Unsupported, match="too near critical"):
        exact(model, "E(X)")
    with pytest.raises(sj.Unsupported, match="far out"):
        exact(chain(1, "1 + 1 / (n * log(n + 1))", 5), "P(hit(X == 0) < inf)")
    assert_both(model, "P(hit(X == 1) < 2)", -math.expm1(-2))


def test_a_truncated_answer_states_its_error():
    assert (
        "truncated, with a relative error under"
        in sj.estimate(chain(1, 2), "E(X)", sj.Exact()).note
    )


def test_a_stationary_law_with_a_power_tail():
    # Its weights are 6 / ((n + 1) (n + 2) (n + 3)).
    model = chain(1, "1 + 3/n")
    assert exact(model, "P(X == 0)") == close(2 / 3)
    assert exact(model, "Var(X)") == math.inf
    mean = sj.estimate(model, "E(X)", sj.Exact())
    assert abs(mean.estimate - 1) <= float(mean.note.rpartition(" ")[2]) < 1e-4


@pytest.mark.parametrize(
    ("model", "question", "truth"),
    [
        (chain("2 * n", "n", 3), "P(hit(X == 0) < inf)", 1 / 8),
        (chain("2 * n", "n", 1), "E(X(1.5))", math.exp(1.5)),
        (chain(2, 1, 4), "E(min(X, until=inf))", sum(1 - 0.5**k for k in range(1, 5))),
        (chain(2, 1), "E(total(X == 0))", 1),
        (chain(2, 0), "E(hit(X % 2 == 1, since=1))", 1 + (1 + math.exp(-4)) / 4),
        (chain(1, 2, 1), "E(max(X, until=hit(X == 0)))", sum(1 / (2**k - 1) for k in range(1, 60))),
    ],
)
def test_answers_do_not_feel_the_cut(model, question, truth):
    assert_both(model, question, truth)


@pytest.mark.parametrize(
    ("model", "question"),
    [
        (chain(1, 2), "E(max(X, until=inf))"),
        (chain(2, 1), "E(total(X > 3))"),
        (chain("n", "n", 1), "E(hit(X == 0))"),
        (chain("n", "n", 1), "E(total(X))"),
    ],
)
def test_infinite_means(model, question):
    assert exact(model, question) == math.inf


def test_a_fading_reward_on_an_escaping_chain_is_not_called_infinite():
    with pytest.raises(sj.Unsupported):
        exact(chain(2, 1), "E(total(1 / (1 + X)^2))")
