# Random-walk Metropolis on the standard normal does best with steps of about 2.4 sd.
model: normal
ask: {mean: E(X)}  # With no time, X has the law of the target.
estimator: {kind: mcmc, draws: 5000}  # Kept from each of four chains.
sampler: {kind: metropolis, proposal: normal}
seeds: {count: 40}  # `sojourn compare` measures the error over these.
sweep:
  sampler.step: [0.3, 0.6, 1.2, 2.4, 4.8, 9.6, 19.2]
