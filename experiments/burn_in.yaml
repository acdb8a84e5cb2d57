# A chain that starts in the far tail: how much should it discard?
model: {kind: power_law, exponent: 2, size: 10, start: 10}
ask: {mean: E(X)}
estimator: {kind: mcmc, chains: 16, draws: 2000}
seeds: {count: 30}  # Enough to tell a bias from noise.
sweep:  # `auto` works the least safe burn-in out from the kernel.
  estimator.burn_in: [0, 10, 30, auto, 500]
