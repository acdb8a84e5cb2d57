# Metropolis on real variables, tuned during burn-in.
kind: adaptive
