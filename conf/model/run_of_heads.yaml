# @package _global_
# Flips of a coin until k heads come in a row.
params: {p: 0.5, k: 4}
model:
  kind: finite_chain
  states: range(k + 1)
  formula: p * (j == i + 1) + (1 - p) * (j == 0)
  absorbing: [k]
  start: 0
ask:
  wait: E(hit(X == k))
  spread: Var(hit(X == k))
expect:
  wait: sum(p^-j for j in range(1, k + 1))
  spread: >-
    0 if p == 1 else (1 - (2*k + 1) * (1 - p) * p^k - p^(2*k + 1)) / ((1 - p) * p^k)^2
