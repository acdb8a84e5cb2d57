# @package _global_
# A walk on the integers, up with chance p.
params: {p: 0.6, steps: 10}
model:
  kind: lattice_walk
  dimension: 1
  p: p
ask:
  home: P(X(steps) == 0)
  spread: Var(X(steps))
  returns: P(return_time(X == 0) < inf)
expect:
  home: binomial_pmf(steps / 2, steps, p)
  spread: 4 * p * (1 - p) * steps
  returns: 1 - abs(2*p - 1)
