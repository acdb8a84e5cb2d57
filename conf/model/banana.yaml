# @package _global_
# A long normal law, bent into a parabola.
params: {curvature: 0.03, sd: 10}
model:
  kind: banana
  curvature: curvature
  sd: sd
ask:
  mean: E(X[1])
  second_moment: E(X[1]^2)
expect:
  mean: 0
  second_moment: 1 + 2 * curvature^2 * sd^4
