# @package _global_
# A population in which each splits in two at rate lambda.
params: {lambda: 1, horizon: 1.5}
model:
  kind: birth_death
  time: continuous
  birth: lambda * n
  death: 0
  start: 1
ask:
  size: law(X(horizon))
  time_to_10: E(hit(X >= 10))
expect:
  size: exp(-lambda * horizon) * (1 - exp(-lambda * horizon))^(value - 1)
  time_to_10: sum(1 / (lambda * k) for k in range(1, 10))
