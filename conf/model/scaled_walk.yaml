# @package _global_
# A walk with `steps` in a unit of time, tending to Brownian motion.
model:
  kind: scaled_walk
  steps: 100
ask:
  below_1: P(X(1) <= 1)
  passes_1: P(max(X, until=1) >= 1)
