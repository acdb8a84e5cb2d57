# The bus paradox: buses come every 10 minutes on average, yet your gap is 20 minutes long.
params: {gap: 10, now: 50}  # You reach the stop `now` minutes after the service began.
model: {kind: poisson, rate: 1 / gap}
ask:
  your_gap: E(next_jump(now) - last_jump(now))
  wait: E(next_jump(now) - now)  # The same, however long ago the last bus left.
expect:
  your_gap: gap * (2 - exp(-now / gap))
  wait: gap
sweep:
  - {estimator: exact, params.now: "range(0, 61, 2)"}
  - {estimator: monte_carlo, estimator.paths: 20000, params.now: "range(0, 61, 5)"}
