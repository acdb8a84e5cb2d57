# Independent draws of a correlated normal.
kind: cholesky
