# @package _global_
# A fair walk round a cycle of N vertices.
params: {N: 5, k: 2}
model:
  kind: finite_chain
  states: range(N)
  formula: ((j == (i + 1) % N) + (j == (i - 1) % N)) / 2
  start: k
ask:
  time_to_0: E(hit(X == 0))
  gap: spectral_gap
expect:
  time_to_0: k * (N - k)
  gap: 1 - cos(pi / N) if N % 2 == 1 else 0
