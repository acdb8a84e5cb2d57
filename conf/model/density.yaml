# @package _global_
# The posterior of a Poisson rate under an exponential prior.
data:
  counts: [2, 4, 3, 0, 5, 3]
model:
  kind: density
  variables:
    rate: {start: 1, above: 0}
  log_density: sum(k * log(rate) - rate for k in counts) - rate
ask:
  mean: E(rate)
  upper_limit: quantile(rate, 0.95)
expect:
  mean: (1 + sum(k for k in counts)) / (1 + sum(1 for k in counts))
