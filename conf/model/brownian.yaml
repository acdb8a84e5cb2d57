# @package _global_
# Brownian motion with drift.
model:
  kind: brownian
  drift: 0
  sigma: 1
  start: 0
ask:
  passes_1: P(max(X, until=1) > 1)
  exit_time: E(hit(X <= -1 or X >= 2))
