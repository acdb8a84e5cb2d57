# @package _global_
# The MCMC target with weights k^-exponent on 1 .. size.
model:
  kind: power_law
  exponent: 1.5
  size: 10
ask:
  mean: E(X)
  at_1: P(X == 1)
