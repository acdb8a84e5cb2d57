# @package _global_
# A queue in discrete time: arrivals with chance p, services with q.
params: {p: 0.3, q: 0.5}
model:
  kind: birth_death
  time: discrete
  birth: p if n == 0 else p * (1 - q)
  death: q * (1 - p)
  start: 0
ask:
  idle: P(X == 0)
  customers: E(X)
expect:
  idle: 1 - p / q
  customers: p * (1 - p) / (q - p) if q < 1 else p
