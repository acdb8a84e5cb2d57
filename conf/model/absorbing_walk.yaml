# @package _global_
# A fair walk on 0 .. N, from k, that stops at either end.
params: {N: 4, k: 1}
model:
  kind: birth_death
  time: discrete
  birth: 1/2
  death: 1/2
  capacity: N
  absorbing: [0, N]
  start: k
ask:
  ends_high: P(X == N)
  visits: E(total(X == k))
  spread: Var(hit(X in {0, N}))
expect:
  ends_high: k / N
  visits: 2 * k * (N - k) / N if 0 < k < N else inf
  spread: k * (N - k) * (k^2 + (N - k)^2 - 2) / 3
