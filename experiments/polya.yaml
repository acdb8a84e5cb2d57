# Polya's theorem by dimension: the fair walk surely comes home on the line and the plane alone.
params: {d: 3}
model: {kind: lattice_walk, dimension: d}
ask:
  within_200: P(return_time(X == 0) <= 200)
estimator: {kind: monte_carlo, paths: 20000}
sweep:
  - {params.d: [1, 2, 3, 4, 5, 6]}
  # No simulation can wait for ever, so this question is put to the exact estimator alone.
  - params.d: [1, 2, 3, 4, 5, 6]
    estimator: exact
    ask: {ever: P(return_time(X == 0) < inf)}
