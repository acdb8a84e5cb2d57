# @package _global_
# Independent draws of 0, 1 or 2, seen as a chain with equal rows.
params: {a: 1/2, b: 1/3}
model:
  kind: finite_chain
  matrix: [[a, b, rest], [a, b, rest], [a, b, rest]]
  start: 0
ask:
  mean: E(X)
  wait_for_1: E(hit(X == 1))
  memory: Cov(X(3), X(4))
expect:
  mean: b + 2 * (1 - a - b)
  wait_for_1: 1 / b
  memory: 0
