# @package _global_
# A walk on 0, 1, 2, ... whose steps down from 0 are stays.
params: {p: 1/3}
model:
  kind: birth_death
  time: discrete
  birth: p
  death: 1 - p
  start: 0
ask:
  returns: P(return_time(X == 0) < inf)
  return_time: E(return_time(X == 0))
  height: E(X)
expect:
  returns: min(1, 2 * (1 - p))
  return_time: (1 - p) / (1 - 2*p) if p < 1/2 else inf
  height: p / (1 - 2*p)
