# Six processes and a target, each with its own questions, by every estimator that applies to it.
sweep:  # A list is a union of cross products. `sojourn list` names the other options.
  - model: [finite_chain, birth_death, branching, poisson, nhpp, brownian, power_law]
    estimator: [exact, monte_carlo]
  - model: [finite_chain, birth_death, power_law]
    estimator: mcmc
    estimator.draws: 100000
