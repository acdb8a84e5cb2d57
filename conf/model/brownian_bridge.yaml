# @package _global_
# Brownian motion that is pinned to 0 at time 1.
model:
  kind: brownian
  through: {1: 0}
ask:
  spread: Var(X(k / 4)) for k in range(1, 4)
  highest: E(max(X, until=1))
  kolmogorov: P(max(abs(X), until=1) <= 1)
expect:
  spread: k / 4 * (1 - k / 4)
  highest: sqrt(pi / 8)
  kolmogorov: 1 + 2 * sum((-1)^j * exp(-2 * j^2) for j in range(1, 6))
