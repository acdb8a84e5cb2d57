# A queue near saturation: as the load nears 1 the line grows as 1 / (1 - load).
params: {load: 0.9}
model:
  kind: birth_death
  time: continuous
  birth: load  # Arrivals, per mean service time.
  death: 1
  start: 0
ask:
  customers: E(X)  # With no time, X is the state in the long run.
  long_line: P(X >= 5)
expect:
  customers: load / (1 - load)
  long_line: load^5
sweep:
  - {estimator: exact, params.load: "linspace(0.5, 0.95, 46)"}
  # The long run is simulated in cycles, so many whatever the load: the intervals widen with it.
  - estimator: monte_carlo
    estimator.paths: 400000
    params.load: [0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95]
