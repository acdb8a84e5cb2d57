# @package _global_
# N genes, each generation drawn from the last with replacement.
params: {N: 10, k: 3, generations: 5}
model:
  kind: finite_chain
  states: range(N + 1)
  formula: binomial_pmf(j, N, i / N)
  start: k
ask:
  fixation: P(hit(X == N) < inf)
  duration: E(hit(X in {0, N}))
  diversity: E(X(generations) * (N - X(generations)))
expect:
  fixation: k / N
  diversity: k * (N - k) * (1 - 1 / N)^generations
