# @package _global_
# Spins on a grid that tend to agree, or with negative beta to differ.
params: {beta: 0.4}
model:
  kind: ising
  grid: [3, 3]
  beta: beta
ask:
  energy: E(energy)
  order: E(abs(magnetization))
