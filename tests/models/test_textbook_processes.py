"""Every answer in the key for branching, Poisson and Brownian processes: exactly and simulated."""

import numpy as np
import pytest
from support import assert_near, exact, reference

import sojourn as sj

WAIVED = {"deterministic": "the doubling time of a differential equation, not of the process"}
# What only `exact` answers, and why no simulation does.
EXACT_ONLY = {
    "tv_distance": "it is a distance between laws, not a mean of draws",
    "count": "a normalizer is a fact about the target",
    "acceptance_probability": "a normalizer is a fact about the target",
}
# One path in a million has X(1) = 150, so what is simulated is what follows that first hour.
SIMULATED_AS = {
    "total_at_most_350": "P(150 + X(3) - X(1) <= 350)",
    "third_hour_over_350": "P(X(3) - X(2) > 350)",
}
SQUARES = "sum((X((k + 1) / 1000) - X(k / 1000))^2 for k in range(1000))"
A, B, MATCH, OVER = "hit(a >= 1)", "hit(b >= 1)", "hit(most >= 2)", "hit(infected == 0)"
DISC, SQUARE = "count(ball([2.5, 2.5], 1))", "count(box([0, 5], [0, 5]))"
QUESTIONS = {
    "branching": {
        "extinction_probability": "P(hit(X == 0) < inf)",
        "extinct_by": "P(X(n) == 0) for n in {1, 2, 5, 10}",
        "mean_z5": "E(X(5))",
        "variance_z5": "Var(X(5))",
        "law_of_z2": "law(X(2))",
        "transition_row_2": "law(X(2) | X(1) == 2)",
    },
    "yule_size": {
        "mean": "E(X(5))",
        "variance": "Var(X(5))",
        "pmf": "P(X(5) == k) for k in {1, 2, 3}",
    },
    "yule_doubling": {
        "mean": "E(hit(X == 20))",
        "variance": "Var(hit(X == 20))",
        "at_most_3": "P(hit(X == 20) <= 3)",
    },
    "reed_frost": {
        "mean_final_size": f"E(recovered({OVER}) - 1)",
        "all_infected": f"P(susceptible({OVER}) == 0)",
        "final_size_pmf": f"law(recovered({OVER}) - 1)",
        "mean_infected": "E(infected(k)) for k in {1, 2, 3}",
        "mean_duration": f"E({OVER})",
    },
    "box_muller": {
        "mean_r2": "E(norm(X)^2)",
        "r_at_most_1": "P(norm(X) <= 1)",
        "fourth_moment": "E(X[0]^4)",
        "joint": "P(X[0] <= 1 and X[1] <= 1)",
    },
    "rejection_sampling": {
        "count": "exp(log_normalizer)",
        "acceptance_probability": "exp(log_normalizer) / 2^100",
    },
    "text_messages": {"probability": "P(X(2) == 18 and X(7) == 70)"},
    "voters": {
        "total_at_most_350": "P(X(3) <= 350 | X(1) == 150)",
        "third_hour_over_350": "P(X(3) - X(2) > 350 | X(1) == 150)",
    },
    "hockey_fourth_goal": {
        "probability": "P(55 < hit(X >= 4) <= 60)",
        "mean": "E(hit(X >= 4))",
        "variance": "Var(hit(X >= 4))",
    },
    "hockey_third_goal": {"mean": "E(hit(X >= 3) | X(60) >= 3)"},
    "bus_memoryless": {
        "over_10": "P(hit(X >= 1) > 10)",
        "mean_remaining": "E(hit(X >= 1) - 10 | hit(X >= 1) > 10)",
        "further_15": "P(hit(X >= 1) > 25 | hit(X >= 1) > 10)",
    },
    "poisson_counts": {
        "probability": "P(X(3) == 4)",
        "mean": "E(X(3))",
        "variance": "Var(X(3))",
        "covariance": "Cov(X(1), X(3))",
    },
    "bernoulli_approximation": {
        "three": "P(X(1) == 3)",
        "tv_distance": "sum(abs(P(X(1) == k) - poisson_pmf(k, 2)) for k in range(25)) / 2",
    },
    "conditional_uniformity": {
        "probability": "P(X(0.2) == 1 and X(0.5) - X(0.2) == 2 | X(1) == 5)",
        "mean_times": "E(hit(X >= k) | X(1) == 5) for k in range(1, 6)",
        "variance_s2": "Var(hit(X >= 2) | X(1) == 5)",
    },
    "website_users": {
        "still_present": "E(X(10)) / 30",
        "mean": "E(X(10))",
        "variance": "Var(X(10))",
        "twelve": "P(X(10) == 12)",
        "long_run_mean": "E(X)",
    },
    "superposition": {
        "four": "P(X(1) == 4)",
        "first": f"P({A} < {B})",
        "two_before_three": "P(hit(a >= 2) < hit(b >= 3))",
    },
    "competing_risks": {
        "mean_min": f"E(min({A}, {B}))",
        "first": f"P({A} < {B})",
        "joint": f"P({A} < {B} and min({A}, {B}) > 4)",
        "mean_min_given_first": f"E(min({A}, {B}) | {A} < {B})",
        "ratio": f"P({A} / ({A} + 2 * {B}) <= 0.3)",
    },
    "thinning": {
        "means": ["E(kept(2))", "E(dropped(2))"],
        "covariance": "Cov(kept(2), dropped(2))",
        "joint": "P(kept(2) == 3 and dropped(2) == 5)",
    },
    "birthday": {
        "shared": f"P(X({MATCH}) <= n) for n in {{22, 23}}",
        "smallest_group": f"quantile(X({MATCH}), 1/2)",
        "mean": f"E(X({MATCH}))",
        "sd_people": f"SD(X({MATCH}))",
        "sd_time": f"SD({MATCH})",
        "over_25": f"P({MATCH} > 25)",
    },
    **{
        f"waiting_paradox_{t}": {
            "mean_wait": f"E(next_jump({t}) - {t})",
            "mean_age": f"E({t} - last_jump({t}))",
            "mean_gap": f"E(next_jump({t}) - last_jump({t}))",
        }
        for t in (50, 5)
    },
    "spatial_counts": {
        "mean": f"E({SQUARE})",
        "variance": f"Var({SQUARE})",
        "disc_empty": f"P({DISC} == 0)",
        "disc_five": f"P({DISC} == 5)",
    },
    "spatial_conditional": {"probability": f"P(count(box([0, 2], [0, 3])) == 4 | {SQUARE} == 20)"},
    "spatial_thin_and_merge": {
        "probability": "P(count(box([0, 1]), kept) + count(box([0, 1]), added) == 2)"
    },
    "nearest": {
        "over_half": "P(nearest(0) > 1/2)",
        "mean": "E(nearest(0))",
        "median": "quantile(nearest(0), 1/2)",
    },
    "seasonal": {
        "year": "E(X(365))",
        "second_quarter": "E(X(365/2) - X(365/4))",
        "joint": "P(X(365/4) == 150 and X(365/2) - X(365/4) == 30)",
        "quiet_spell": "P(X(200) == X(150))",
        "mean_time": "365/2 - E(total(X, until=365/2)) / E(X(365/2))",
        "over_30": "P(hit(X >= 1) > 30)",
        "mean": "E(hit(X >= 1))",
    },
    "seasonal_means": {"first_quarter": "E(X(365/4))"},
    "seasonal_conditional_times": {"first_quarter": "E(X(365/4) / X(365/2) | X(365/2) > 0)"},
    "brownian_sum": {"variance": "Var(X(2) + X(5))", "over_3": "P(X(2) + X(5) > 3)"},
    "brownian_conditional": {"probability": "P(X(5) <= 3 | X(2) == 1)"},
    "brownian_covariance": {
        "covariance": [f"Cov(X({s}), X({t}))" for s in (0.5, 2, 5) for t in (0.5, 2, 5)],
        "correlation": "Corr(X(2), X(5))",
        "both_positive": "P(X(2) > 0 and X(5) > 0)",
    },
    "brownian_drift": {"mean": "E(X(3))", "variance": "Var(X(3))", "at_most_0": "P(X(3) <= 0)"},
    "brownian_transformations": {
        "rescaled": "Cov(X(4 * 2) / 2, X(4 * 5) / 2)",
        "inverted": "Cov(2 * X(1/2), 5 * X(1/5))",
        "restarted": "Cov(X(3 + 2) - X(3), X(3 + 5) - X(3))",
        "restarted_with_past": "Cov(X(3 + 2) - X(3), X(3))",
    },
    "brownian_from_walk": {"probability": "P(X(1) <= 1)", "limit": "P(X(1) <= 1)"},
    "brownian_grid": {
        "variance_at_quarter": "Var(X(1/4))",
        "mean_abs_slope": "E(abs(X(1/1000)) * 1000)",
        "squares_mean": f"E({SQUARES})",
        "squares_variance": f"Var({SQUARES})",
    },
}


def reed_frost(susceptible, infected, z, **_):
    change = {
        "recovered": "recovered + infected",
        "infected": f"binomial(susceptible, 1 - (1 - {z})^infected)",
        "susceptible": "susceptible - infected",
    }
    return sj.Rules(
        time="discrete",
        variables={"susceptible": susceptible, "infected": infected, "recovered": 0},
        moves={"spread": {"when": "infected > 0", "probability": 1, "set": change}},
    )


def models(m, key):
    """The models whose answers, one after another, are the answer under `key`."""
    match m["kind"]:
        case "galton_watson":
            named = {"poisson": {"poisson": m.get("mean")}, "geometric": {"geometric": "3/2"}}
            yield sj.Branching(
                offspring=m.get("offspring_pmf") or named[m["offspring"]], start=m["ancestors"]
            )
        case "yule":
            yield sj.BirthDeath(
                birth=f"n * {m['rate']}", death=0, time="continuous", start=m["start"]
            )
        case "mm_infinity":
            yield sj.BirthDeath(
                birth=m["arrival_rate"],
                death=f"n * {m['departure_rate']}",
                time="continuous",
                start=0,
            )
        case "reed_frost":
            yield reed_frost(**m)
        case "box_muller":
            yield sj.Normal(dimension=2)
        case "no_adjacent_ones":
            yield sj.HardCore(grid=[1, m["d"]])
        case "poisson":
            kept = m.get("keep_probability")
            for method in ("gaps", "uniform")[: 1 + (key in ("probability", "mean_gap"))]:
                yield sj.Poisson(
                    rate=m["rate"], method=method, split=kept and {"kept": kept, "dropped": "rest"}
                )
        case "bernoulli_process":
            yield from (sj.Poisson(rate=m["rate"], method="bernoulli", slots=n) for n in m["slots"])
        case "superposition" | "independent_exponentials":
            yield sj.Poisson(rate=dict(zip("ab", m["rates"], strict=True)))
        case "birthday":
            yield sj.Poisson(rate=1, split=m["days"])
        case "spatial_poisson" if "keep_probability" in m:
            rate = {"thinned": m["intensity"], "added": m["merged_with_intensity"]}
            yield sj.SpatialPoisson(rate=rate, split={"thinned": {"kept": m["keep_probability"]}})
        case "spatial_poisson":
            yield sj.SpatialPoisson(rate=m["intensity"], dimension=m["dimension"])
        case "nhpp":
            for method in ("thinning", "inversion"):
                yield sj.NHPP(rate=f"{m['A']} * (1 + cos(2 * pi * t / 365))", method=method)
        case "scaled_walk":
            yield from (
                [sj.Brownian()] if key == "limit" else (sj.ScaledWalk(steps=n) for n in m["steps"])
            )
        case "brownian":
            yield sj.Brownian(
                drift=m["drift"], sigma=f"sqrt({m['variance_rate']})", start=m["start"]
            )


def assert_simulation_agrees(model, question, truths):
    """The keys hold some 250 numbers, so each is allowed 4.5 standard errors."""
    options = {"sampler": sj.BoxMuller()} if isinstance(model, sj.Normal) else {}
    paths = 1000 if "sum(" in question else 20_000
    rows = sj.estimate(model, question, sj.MonteCarlo(paths=paths), **options).to_frame()
    for row, truth in zip(rows.itertuples(), truths, strict=True):
        assert_near(row, truth, errors=4.5)


@pytest.mark.parametrize("case", reference("processes"))
def test_textbook(case):
    name = "branching" if case["model"]["kind"] == "galton_watson" else case["id"]
    asked = {
        k: q
        for start in sorted(QUESTIONS)
        if name.startswith(start)
        for k, q in QUESTIONS[start].items()
    }
    for key in case["answers"].keys() - WAIVED.keys():
        questions = [asked[key]] if isinstance(asked[key], str) else asked[key]
        expected = np.ravel(np.array(case["answers"][key], float))
        swept = "slots" in case["model"] or (name == "brownian_from_walk" and key != "limit")
        for k, model in enumerate(models(case["model"], key)):
            parts = np.split(expected[k : k + 1] if swept else expected, len(questions))
            for question, truths in zip(questions, parts, strict=True):
                assert np.ravel(exact(model, question)) == pytest.approx(
                    truths, rel=1e-10, abs=1e-14 * (not truths.all())
                ), question
                if key not in EXACT_ONLY:
                    assert_simulation_agrees(model, SIMULATED_AS.get(key, question), truths)
