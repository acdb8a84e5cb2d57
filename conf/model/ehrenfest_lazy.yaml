# @package _global_
# N fleas on two dogs; at each step a random flea lands on a random dog.
params: {N: 6}
model:
  kind: birth_death
  time: discrete
  birth: (N - n) / (2 * N)
  death: n / (2 * N)
  capacity: N
  start: 0
ask:
  long_run: law(X)
  return_time: E(return_time(X == 0))
  gap: spectral_gap
expect:
  long_run: binomial_pmf(value, N, 1/2)
  return_time: 2^N
  gap: 1 / N
