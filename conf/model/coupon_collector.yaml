# @package _global_
# Draws from N kinds of coupon; X counts the kinds seen.
params: {N: 20}
model:
  kind: birth_death
  time: discrete
  birth: (N - n) / N
  death: 0
  capacity: N
  start: 0
ask:
  wait: E(hit(X == N))
  spread: Var(hit(X == N))
expect:
  wait: sum(N / k for k in range(1, N + 1))
  spread: sum(N * (N - k) / k^2 for k in range(1, N + 1))
