# @package _global_
# One server: arrivals at rate lambda, services at rate mu.
params: {lambda: 0.7, mu: 1}
model:
  kind: birth_death
  time: continuous
  birth: lambda
  death: mu
  start: 0
ask:
  idle: P(X == 0)
  customers: E(X)
  busy_cycle: E(return_time(X == 0))
expect:
  idle: 1 - lambda / mu
  customers: lambda / (mu - lambda)
  busy_cycle: 1 / lambda + 1 / (mu - lambda) if lambda < mu else inf
