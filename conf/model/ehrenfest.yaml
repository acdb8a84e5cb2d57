# @package _global_
# N fleas on two dogs; at each step a random flea changes dog.
params: {N: 6}
model:
  kind: birth_death
  time: discrete
  birth: (N - n) / N
  death: n / N
  capacity: N
  start: 0
ask:
  long_run: law(X)
  return_time: E(return_time(X == 0))
  period: period
expect:
  long_run: binomial_pmf(value, N, 1/2)
  return_time: 2^N
  period: 2
