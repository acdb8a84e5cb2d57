# Metropolis with a walk, uniform or normal proposal.
kind: metropolis
proposal: walk
step: 1
