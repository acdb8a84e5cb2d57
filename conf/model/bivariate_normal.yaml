# @package _global_
# Two standard normals with correlation rho.
params: {rho: 0.8}
model:
  kind: normal
  dimension: 2
  correlation: rho
ask:
  mean: E(X[0])
  product: E(X[0] * X[1])
  both_positive: P(X[0] > 0 and X[1] > 0)
expect:
  mean: 0
  product: rho
