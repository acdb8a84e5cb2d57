# @package _global_
# The fair walk on Z^d, which from d = 3 on may never come home.
params: {d: 3, steps: 20}
model:
  kind: lattice_walk
  dimension: d
ask:
  ever_returns: P(return_time(norm(X) == 0) < inf)
  returns_soon: P(return_time(norm(X) == 0) <= steps)
  squared_distance: E(norm(X(steps))^2)
expect:
  squared_distance: steps
