# Each coordinate redrawn given the others.
kind: gibbs
scan: systematic
