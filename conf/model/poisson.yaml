# @package _global_
# Arrivals at a constant rate.
model:
  kind: poisson
  rate: 2
ask:
  four_by_3: P(X(3) == 4)
  third_arrival: E(hit(X >= 3))
