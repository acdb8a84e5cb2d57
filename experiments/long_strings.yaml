# The number of ones in a uniform string of 100 bits with no two together.
# Only one string in 1.4e9 is allowed, so rejection is hopeless, but a chain finds the mean at once.
model: hard_core
params: {length: 100}
estimator: {kind: mcmc, draws: 30000}
seeds: {count: 10}
sweep:  # The first two change one site in a step; the last sweeps them all.
  - {sampler: metropolis, sampler.proposal: flip}
  - {sampler: gibbs, sampler.scan: random}
  - {sampler: gibbs, estimator.draws: 1000}
