# @package _global_
# Two independent streams, merged: X counts both.
params: {lambda: 2, mu: 3}
model:
  kind: poisson
  rate: {a: lambda, b: mu}
ask:
  four_in_all: P(X(1) == 4)
  a_first: P(hit(a >= 1) < hit(b >= 1))
  a_before_first_b: E(a(hit(b >= 1)))
expect:
  four_in_all: poisson_pmf(4, lambda + mu)
  a_first: lambda / (lambda + mu)
  a_before_first_b: lambda / mu
