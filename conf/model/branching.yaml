# @package _global_
# A Galton-Watson population, generation by generation.
model:
  kind: branching
  offspring: {poisson: 1.2}
  start: 1
ask:
  extinction: P(hit(X == 0) < inf)
  size_at_5: E(X(5))
