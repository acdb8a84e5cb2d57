# Two modes twelve sd apart. Plain Metropolis stays in the one that it starts in; tempering does not.
model: mixture
params: {separation: 12}
estimator: {kind: mcmc, draws: 20000}
seeds: {count: 20}
sweep:  # Tempering has five replicas, so Metropolis gets five times the draws.
  - {sampler: metropolis, sampler.step: 1, estimator.draws: 100000}
  - {sampler: tempering, sampler.step: 2.4}
