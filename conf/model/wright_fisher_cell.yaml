# @package _global_
# A cell doubles its N genes, k of one type, and keeps a random half.
params: {N: 10, k: 3, generations: 5}
model:
  kind: finite_chain
  states: range(N + 1)
  formula: hypergeometric_pmf(j, 2 * i, 2 * (N - i), N)
  start: k
ask:
  fixation: P(hit(X == N) < inf)
  duration: E(hit(X in {0, N}))
  diversity: E(X(generations) * (N - X(generations)))
expect:
  fixation: k / N
  diversity: k * (N - k) * (1 - 1 / (2*N - 1))^generations
