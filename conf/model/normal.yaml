# @package _global_
# The standard normal law.
model:
  kind: normal
  mean: 0
  sd: 1
ask:
  mean: E(X)
  second_moment: E(X^2)
expect:
  mean: 0
  second_moment: 1
