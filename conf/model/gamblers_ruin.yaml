# @package _global_
# Unit bets won with chance p, from a fortune of k until it is 0 or N.
params: {p: 0.45, N: 20, k: 5}
model:
  kind: birth_death
  time: discrete
  birth: p
  death: 1 - p
  capacity: N
  absorbing: [0, N]
  start: k
ask:
  win: P(hit(X == N) < hit(X == 0))
  duration: E(hit(X in {0, N}))
expect:
  # Written in the odds that are under 1, so that no power overflows.
  win: >-
    k / N if p == 1/2
    else (1 - (1/p - 1)^k) / (1 - (1/p - 1)^N) if p > 1/2
    else (p / (1 - p))^(N - k) * (1 - (p / (1 - p))^k) / (1 - (p / (1 - p))^N)
  duration: >-
    k * (N - k) if p == 1/2
    else (N * (1 - (1/p - 1)^k) / (1 - (1/p - 1)^N) - k) / (2*p - 1) if p > 1/2
    else (N * (1 - (p / (1 - p))^(N - k)) / (1 - (p / (1 - p))^N) - (N - k)) / (1 - 2*p)
