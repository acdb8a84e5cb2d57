# Random-walk Metropolis on the standard normal does best with steps of about 2.4 sd.
model: normal
ask: {mean: E(X)}
estimator: {kind: mcmc, draws: 5000}
sampler: {kind: metropolis, proposal: normal}
seeds: {count: 40}
sweep:
  sampler.step: [0.3, 0.6, 1.2, 2.4, 4.8, 9.6, 19.2]
