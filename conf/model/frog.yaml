# @package _global_
# Two states, left with chances p and q.
params: {p: 0.1, q: 0.2, steps: 5}
model:
  kind: finite_chain
  matrix: [[1 - p, p], [q, 1 - q]]
  start: 0
ask:
  across: P(X(steps) == 1)
  first_hop: E(hit(X == 1))
  long_run: P(X == 1)
expect:
  across: >-
    0 if p == 0
    else -p / (p + q) * expm1(steps * log1p(-p - q)) if p + q < 1
    else p / (p + q) * (1 - (1 - p - q)^steps)
  first_hop: 1 / p
  long_run: p / (p + q) if p > 0 else 0
