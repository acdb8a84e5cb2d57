# @package _global_
# Neal's funnel, whose neck most samplers miss.
params: {sd: 3}
model:
  kind: funnel
  dimension: 2
  sd: sd
ask:
  mean: E(X[0])
  in_the_neck: P(X[0] < -sd)
expect:
  mean: 0
  in_the_neck: Phi(-1)
