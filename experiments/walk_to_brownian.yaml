# The random walk becoming Brownian: the gap to the limit closes as 1 / sqrt(steps).
params: {steps: 100}
model: {kind: scaled_walk, steps: steps}  # So many in a unit of time, each of 1 / sqrt(steps).
ask:  # Each less its value for Brownian motion, so that it tends to 0.
  peak: E(max(X, until=1)) - sqrt(2 / pi)
  below_1: P(X(1) <= 1) - Phi(1)
estimator: {kind: monte_carlo, paths: 100000}
sweep:
  params.steps: [4, 9, 16, 36, 64, 100]
