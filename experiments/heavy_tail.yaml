# A power law whose tail the chains never reach. They look converged, and they are not.
# With steps of one the true ESS is 1.2; independent draws have no such trouble.
model: {kind: power_law, exponent: 2.5, size: 1000, start: 1}
ask: {mean: E(X)}
seeds: {count: 40}
sweep:  # A list is a union: a chain, and independent draws at the same cost.
  - {estimator: mcmc, estimator.draws: 50000, sampler: metropolis, sampler.proposal: walk}
  - {estimator: monte_carlo, estimator.paths: 200000}
