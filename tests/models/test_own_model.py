"""A model in plain NumPy, that knows nothing of questions, is asked every kind of them."""

import math

import numpy as np
import pytest
from support import assert_near, assert_simulated, exact

import sojourn as sj


class Streak(sj.Model):
    """The length of the current run of heads, counted up to `cap`."""

    p: float
    cap: int = 5

    @property
    def signature(self):
        return sj.Signature("discrete")

    def begin(self, streams):
        return {"t": np.zeros(len(streams)), "X": np.zeros(len(streams))}

    def advance(self, state, streams, steps, watched):
        x = [state["X"]]
        for u in streams.uniform(steps):
            x.append(np.where(u < self.p, np.minimum(x[-1] + 1, self.cap), 0.0))
        return {"t": state["t"] + np.arange(steps + 1)[:, None], "X": np.array(x)}

    def recurrence(self):
        return sj.Recurrence.at(0)


STREAK = Streak(p=0.6)
MATRIX = 0.6 * np.eye(6)[[1, 2, 3, 4, 5, 5]] + 0.4 * np.eye(6)[[0] * 6]
TWIN = sj.FiniteChain(matrix=MATRIX, start=0)


@pytest.mark.parametrize(
    "question",
    [
        "P(X(3) == 2 and X(7) > 0)",
        "E(X(4) | X(2) == 0)",
        "Var(X(6))",
        "SD(hit(X == 3))",
        "Cov(X(2), X(3))",
        "Corr(X(2), X(4))",
        "quantile(hit(X == 3), 0.7)",
        "E(return_time(X == 0))",
        "E(hit(X == 0, since=4))",
        "P(hit(X == 4) < return_time(X == 0))",
        "E(total(X / 1.1^t, until=20))",
        "E(total(X, until=hit(X == 3)))",
        "E(max(X, until=6))",
        "P(min(X, since=2, until=4) > 0)",
        "E(X(hit(X == 0, since=1)) + next_jump(2))",
        "E(X(5)) / SD(X(5))",
        "E(X)",
        "Var(X)",
        "P(X == 2 | X > 0)",
    ],
)
def test_it_agrees_with_the_same_chain_as_a_matrix(question):
    assert_simulated(STREAK, question, exact(TWIN, question))


def test_last_jump():
    # X changes at step 2 unless two tails came; at step 1 if that was a head.
    assert_simulated(STREAK, "E(last_jump(2))", 2 * (1 - 0.4**2))


@pytest.mark.parametrize("question", ["law(X(3))", "P(X(k) == 0) for k in range(1, 4)"])
def test_answers_of_several_rows(question):
    result, truth = sj.estimate(STREAK, question), exact(TWIN, question)
    assert len(result.estimate) == len(truth)
    assert (abs(result.estimate - truth) <= 4 * result.stderr).all()


def test_it_runs_under_mcmc():
    assert_near(sj.estimate(STREAK, "E(X)", sj.MCMC()), math.fsum(0.6**k for k in range(1, 6)))


def test_exact_declines_and_names_what_works():
    with pytest.raises(sj.Unsupported, match="estimator=monte_carlo"):
        exact(STREAK, "E(X(3))")


class Machine(sj.Model):
    """Down for a fixed time, and then up for an exponential one. It begins down."""

    repair: float

    @property
    def signature(self):
        return sj.Signature("continuous", observables=("X", "cost"), labels=("up", "down"))

    def begin(self, streams):
        return {
            "t": np.zeros(len(streams)),
            "X": np.ones(len(streams)),
            "cost": np.full(len(streams), 3.0),
        }

    def advance(self, state, streams, steps, watched):
        rows = [(state["t"], state["X"], state["cost"])]
        for wait in streams.exponential(steps):
            t, x, cost = rows[-1]
            rows.append((t + np.where(x, self.repair, wait), 1 - x, 3 - cost))
        return dict(zip(("t", "X", "cost"), map(np.array, zip(*rows, strict=True)), strict=True))

    def recurrence(self):
        return sj.Recurrence.at(0)


def test_a_state_may_be_more_than_x():
    machine = Machine(repair="1/2")
    assert_simulated(machine, "E(cost)", 1)
    law = sj.estimate(machine, "law(X)", sj.MonteCarlo(paths=20_000))
    assert abs(law.estimate["down"] - 1 / 3) < 4 * law.stderr["down"]


def test_a_long_run_law_needs_no_exact_one():
    law, truth = sj.estimate(STREAK, "law(X)"), exact(TWIN, "law(X)")
    assert (abs(law.estimate - truth) < 4 * law.stderr)[truth.index].all()
    assert sj.estimate(STREAK, "quantile(X, 0.7)").estimate == exact(TWIN, "quantile(X, 0.7)")
