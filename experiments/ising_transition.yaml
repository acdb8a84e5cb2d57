# An 8 x 8 torus across the critical beta of 0.4407: order sets in, and sampling slows down.
params: {beta: 0.44}
model: {kind: ising, grid: [8, 8], periodic: true, beta: beta}  # Also takes a `field`.
ask: {order: E(abs(magnetization))}
estimator: {kind: mcmc, draws: 10000}  # Sweeps of the grid, in each of four chains.
seeds: {count: 3}
sweep:
  params.beta: [0.1, 0.2, 0.3, 0.4, 0.44, 0.5, 0.6, 0.8]
