# Gibbs sampling slows as the correlation grows, and a random scan takes about twice the updates.
model: bivariate_normal  # A preset, with the param rho.
ask: {mean: "E(X[0])"}
estimator: {kind: mcmc, draws: 10000}
sampler: gibbs
seeds: {count: 20}
sweep:  # A systematic step updates both coordinates, and a random one just one.
  params.rho: [0, 0.5, 0.8, 0.95]
  sampler.scan: [systematic, random]
