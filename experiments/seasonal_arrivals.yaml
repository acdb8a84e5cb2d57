# Seasonal arrivals: a Poisson process whose rate rises and falls through the year.
params: {mean: 4, swing: 0.9}  # Arrivals in a month; the share by which the rate varies.
model:
  kind: nhpp
  rate: mean * (1 + swing * cos(2 * pi * t / 12))
ask:
  monthly: E(X(month) - X(month - 1)) for month in range(1, 13)
  wait: E(next_jump(month) - month) for month in range(0, 13)
  quiet_season: law(X(8) - X(4))
expect:  # The integral of the rate.
  monthly: mean * (1 + swing * 6 / pi * (sin(pi * month / 6) - sin(pi * (month - 1) / 6)))
estimator: {kind: monte_carlo, paths: 20000}
sweep:
  params.swing: [0.3, 0.9]
