name: weather
model: {kind: finite_chain, matrix: inputs/41f8e2286373-weather.csv, start: dry}
ask: {wet_soon: 'P(X(k) == "wet") for k in {1, 7}', dry_spell: E(hit(X == "wet")), spread: Var(hit(X ==
    "wet")), median: 'quantile(hit(X == "wet"), 0.5)', climate: law(X), wet: P(X == "wet")}
expect: {dry_spell: 10}
seeds: {count: 2, first: 0}
sweep:
- estimator:
  - {kind: exact}
- estimator:
  - {kind: monte_carlo, paths: 1e4, max_steps: 1000000}
- estimator:
  - {kind: mcmc, chains: 4, draws: 3000, burn_in: null}
