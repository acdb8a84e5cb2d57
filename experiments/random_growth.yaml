# Random against deterministic growth: the mean size is exp(t), yet a size is reached late.
model:
  kind: birth_death
  time: continuous
  birth: n  # Each of the n splits at rate 1.
  death: 0
  start: 1
ask:  # A trailing `for` gives a row for each index.
  size: E(X(s / 2)) for s in range(1, 9)
  # The equation x' = x reaches 2^k at time k log 2. The lag tends to Euler's constant, 0.5772.
  lag: E(hit(X >= 2^k)) - k * log(2) for k in range(1, 9)
  size_at_2: law(X(2))
expect:
  size: exp(s / 2)
  size_at_2: exp(-2) * (1 - exp(-2))^(value - 1)
estimator: {kind: monte_carlo, paths: 50000}
