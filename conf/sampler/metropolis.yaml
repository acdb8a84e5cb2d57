# Metropolis-Hastings; by default with the proposal that suits the target.
kind: metropolis
step: 1
