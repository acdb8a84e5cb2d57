# @package _global_
# Two normal modes, far enough apart to trap a sampler.
params: {separation: 10, weight: 0.3}
model:
  kind: mixture
  separation: separation
  weight: weight
ask:
  mean: E(X)
expect:
  mean: separation * (weight - 1/2)
