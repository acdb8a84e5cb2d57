# @package _global_
# Endless servers: arrivals at rate lambda, each stay at rate mu.
params: {lambda: 3, mu: 1, horizon: 2}
model:
  kind: birth_death
  time: continuous
  birth: lambda
  death: mu * n
  start: 0
ask:
  at_horizon: E(X(horizon))
  long_run: law(X)
expect:
  at_horizon: -lambda / mu * expm1(-mu * horizon) if mu > 0 else lambda * horizon
  long_run: poisson_pmf(value, lambda / mu)
