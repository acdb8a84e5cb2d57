# @package _global_
# Arrivals at a rate that is an expression in t.
model:
  kind: nhpp
  rate: 2 * (1 + cos(2 * pi * t / 12))
ask:
  count_by_3: E(X(3))
  tenth_arrival: E(hit(X >= 10))
