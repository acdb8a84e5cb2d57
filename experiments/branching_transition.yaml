# The branching phase transition: a family can last only if it averages over one child.
params: {m: 1.2}
model:
  kind: branching
  offspring: {poisson: m}  # Or a list of the chances of 0, 1, 2, ... children.
ask:
  survives: P(hit(X == 0) == inf)
  lasts_20: P(X(20) > 0)  # The corner at m = 1 is still round after 20 generations.
sweep:
  - {estimator: exact, params.m: "linspace(0.5, 2, 61)"}
  # At m = 1 itself, some paths take longer to die out than any simulation can wait.
  - estimator: monte_carlo
    estimator.paths: 50000
    params.m: [0.9, 1.1, 1.2, 1.4, 1.6, 1.8, 2]
