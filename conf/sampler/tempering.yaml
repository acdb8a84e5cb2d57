# Metropolis at several temperatures, with swaps.
kind: tempering
replicas: 5
hottest: 50
