# @package _global_
# A target given by a table of weights in two variables.
model:
  kind: table
  variables: [x, y]
  weights: [[4, 1], [2, 3]]
ask:
  both: P(x == 1 and y == 1)
  correlation: Corr(x, y)
expect:
  both: 3/10
  correlation: 1 / sqrt(6)
