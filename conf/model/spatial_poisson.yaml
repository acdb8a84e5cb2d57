# @package _global_
# Points scattered over the plane, or over space of any dimension.
params: {lambda: 2, d: 2}
model:
  kind: spatial_poisson
  rate: lambda
  dimension: d
ask:
  in_cube: E(count(box([0, 2])))
  empty_ball: P(count(ball(1, 0.5)) == 0)
  nearest: E(nearest(0))
expect:
  in_cube: lambda * 2^d
  empty_ball: exp(-lambda * (pi / 4)^(d / 2) / gamma(d / 2 + 1))
  nearest: gamma(1 + 1 / d) * (gamma(d / 2 + 1) / lambda)^(1 / d) / sqrt(pi)
