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
  # In the odds that are under 1, so that no power overflows; and by a series where p is near 1/2.
  win: >-
    k / N if p == 1/2 or k in {0, N}
    else expm1(k * log1p((1 - 2*p) / p)) / expm1(N * log1p((1 - 2*p) / p)) if p > 1/2
    else (p / (1 - p))^(N - k)
    * expm1(k * log1p((2*p - 1) / (1 - p))) / expm1(N * log1p((2*p - 1) / (1 - p)))
  duration: >-
    k * (N - k) * (1 + (2*p - 1) * (N - 2*k) / 3) if N * abs(2*p - 1) < 2e-5 or k in {0, N}
    else (N * expm1(k * log1p((1 - 2*p) / p)) / expm1(N * log1p((1 - 2*p) / p)) - k)
    / (2*p - 1) if p > 1/2
    else (N * expm1((N - k) * log1p((2*p - 1) / (1 - p))) / expm1(N * log1p((2*p - 1) / (1 - p)))
    - (N - k)) / (1 - 2*p)
