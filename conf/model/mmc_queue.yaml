# @package _global_
# c servers: arrivals at rate lambda, each service at rate mu.
params: {lambda: 2.4, mu: 1, c: 3}
model:
  kind: birth_death
  time: continuous
  birth: lambda
  death: mu * min(n, c)
  start: 0
ask:
  waits: P(X >= c)
  busy: E(X if X < c else c)
expect:
  waits: >-
    1 / (1 + (1 - lambda / (c * mu))
    * sum(poisson_pmf(k, lambda / mu) for k in range(c)) / poisson_pmf(c, lambda / mu))
  busy: lambda / mu
