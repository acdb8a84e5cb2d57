"""What a set of draws says: estimates, intervals, tests and convergence diagnostics."""
