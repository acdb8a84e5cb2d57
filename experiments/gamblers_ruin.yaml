# Gambler's ruin across p: a slight edge in each bet decides the whole game.
params: {p: 0.5, N: 20, k: 5}  # The chance of winning a bet; the goal; the first fortune.
model:
  kind: birth_death
  time: discrete
  birth: p
  death: 1 - p
  capacity: N
  absorbing: [0, N]
  start: k
ask:
  win: P(hit(X == N) < hit(X == 0))  # hit(c) is the first time at which c holds.
  duration: E(hit(X in {0, N}))
expect:  # The textbook's formula, which is tested too.
  win: k / N if p == 1/2 else (1 - (1/p - 1)^k) / (1 - (1/p - 1)^N)
sweep:  # A list is a union: a fine exact curve, and a few simulated points on it.
  - {estimator: exact, params.p: "linspace(0.44, 0.7, 53)"}
  - {estimator: monte_carlo, params.p: "linspace(0.44, 0.7, 14)"}
